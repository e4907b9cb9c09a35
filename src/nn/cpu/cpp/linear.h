// A linear layer on packed weights. Each tile of the product is finished while it is in the cache.

// The most rows that a thread takes through the weights at once, and the most bytes that they have.
constexpr int64_t BLOCK_ROWS = 256, BLOCK_BYTES = 800 << 10;

template <typename T>
void pack_panel(const PackCall& call, int64_t panel) {
  const Packed& packed = call.packed;
  const int64_t width = round_up(packed.inputs, PANEL), first = panel * PANEL;
  const Window weights{call.weight, first, packed.outputs - first, 0, packed.inputs};
  T* rows;
  allocate([&](Arena& arena) { arena.take(rows, PANEL * width); });
  if constexpr (FORMAT<T> == Format::Int8) {
    for (int64_t row = 0; row < PANEL; ++row) {
      packed.scales[first + row] =
          quantise_weights(weights, row, !uses_vnni(packed), rows + row * width, width);
      int32_t sum = 0;
      for (int64_t at = 0; at < width; ++at) sum += int8_t(rows[row * width + at]);
      packed.sums[first + row] = sum;
    }
  } else {
    weights.copy(rows, PANEL, width, width);
  }
  const int64_t words = width * sizeof(T) / 4;
  transpose(rows, PANEL, words, words, (T*)packed.panels + first * width, PANEL);
}

void pack(const PackCall* call) {
  in_parallel(divide_up(call->packed.outputs, PANEL), [call](int64_t panel) {
    const Format format = call->packed.is_narrow ? Format::Bf16 : call->packed.format;
    if (format == Format::Fp32) pack_panel<float>(*call, panel);
    if (format == Format::Bf16) pack_panel<Bf16>(*call, panel);
    if (format == Format::Int8) pack_panel<uint8_t>(*call, panel);
  });
}

// Up to this many rows are multiplied with a narrow panel as it is.
constexpr int64_t FEW_ROWS = 4;

// Calls `use(input, lane, even, odd)` with the fp32 weights of inputs `input` and `input + 1`.
template <typename Use>
INLINE void for_pairs(const char* panel, int64_t width, Use use) {
  for (int64_t input = 0; input < width; input += 2, panel += 4 * PANEL) {
#pragma GCC unroll 8
    for (int64_t lane = 0; lane < PANEL; lane += LANES) {
      if (lane % 16 == 0) __builtin_prefetch(panel + 4 * lane + 4096);
      const Words pairs = (Words)load((const float*)panel + lane);
      use(input, lane, (Floats)(pairs << 16), (Floats)(pairs & 0xffff0000u));
    }
  }
}

void multiply_narrow(const float* row, const char* panel, int64_t width, float* products) {
  Floats sums[PANEL / LANES] = {};
  for_pairs(panel, width, [&](int64_t input, int64_t lane, Floats even, Floats odd) {
    sums[lane / LANES] += row[input] * even + row[input + 1] * odd;
  });
  __builtin_memcpy(products, sums, sizeof sums);
}

void widen_panel(const char* panel, int64_t width, float* wide) {
  for_pairs(panel, width, [wide](int64_t input, int64_t lane, Floats even, Floats odd) {
    store_rows(wide, PANEL, input, lane, even, odd);
  });
}

// Memory that the next tiles will read, which is fetched a little with each finished row.
struct Lookahead {
  const char *next, *end;
  int64_t lines_per_row;

  INLINE void advance() {
    for (int64_t line = 0; line < lines_per_row && next < end; ++line, next += 64) {
      __builtin_prefetch(next, 0, 2);
    }
  }
};

// Applies all that follows the multiplication, except the norm, to `tile` `[rows, PANEL]`.
template <typename T, Activation ACTIVATION>
void finish_tile(const LinearCall& call, const float* tile, const Quantised* steps, Range rows,
                 int64_t first, Lookahead& shared_lookahead) {
  // Copies, since the compiler must assume that any store changes the originals.
  const Table factor = call.factor, residual = call.residual, output = call.output;
  const Packed packed = call.packed;
  Lookahead lookahead = shared_lookahead;
  for (int64_t row = rows.start; row < rows.end; ++row, tile += PANEL, ++steps) {
    lookahead.advance();
#pragma GCC unroll 4
    for (int64_t lane = 0; lane < PANEL; lane += LANES) {
      const int64_t column = first + lane, count = packed.outputs - column;
      Floats x = load(tile + lane);
      if constexpr (FORMAT<T> == Format::Int8) {
        x = __builtin_convertvector((Ints)x, Floats) - steps->zero * load(packed.sums + column);
        x *= steps->scale * load(packed.scales + column);
      }
      x = activate<ACTIVATION>(x + load(packed.bias + column));
      if (factor.data) x *= load(factor, row, column, count);
      if (residual.data) x += load(residual, row, column, count);
      store(output, row, column, x, count);
    }
  }
  shared_lookahead = lookahead;
}

template <typename T>
void linear_block(const LinearCall& call, Range rows, Range panels) {
  // The rows of one multiplication, in whole blocks of registers or of AMX's tiles.
  constexpr int64_t TILE_ROWS = sizeof(T) == 4 ? 48 : 32;
  constexpr decltype(&finish_tile<T, Activation::None>) FINISH[] = {
      finish_tile<T, Activation::None>, finish_tile<T, Activation::Relu>,
      finish_tile<T, Activation::Gelu>, finish_tile<T, Activation::GeluTanh>,
      finish_tile<T, Activation::Silu>};
  const int64_t count = rows.end - rows.start, height = count <= 8 ? count : round_up(count, 16);
  // A stride that is a power of two would put a column into one set of the cache.
  const int64_t width = round_up(call.packed.inputs, PANEL), stride = width + 64 / sizeof(T);
  // The inputs of one multiplication. Processors without AVX-512 have too small a cache for a panel.
  const int64_t depth = FORMAT<T> == Format::Fp32 && LANES == 8 && count > 8 ? 128 : width;
  T* block;
  const bool is_narrow = call.packed.is_narrow, widens = is_narrow && count > FEW_ROWS;
  float *tiles, *wide;
  Quantised* steps;
  allocate([&](Arena& arena) {
    arena.take(block, height * stride), arena.take(tiles, height * PANEL);
    arena.take(steps, height), arena.take(wide, widens * width * PANEL);
  });
  const Window input{call.input, rows.start, count, 0, call.packed.inputs};
  if constexpr (FORMAT<T> == Format::Int8) {
    for (int64_t row = 0; row < height; ++row) {
      steps[row] = quantise_inputs(input, row, block + row * stride, width);
    }
  } else {
    input.copy(block, height, width, stride);
  }

  const int64_t panel_bytes = width * PANEL * (is_narrow ? sizeof(Bf16) : sizeof(T));
  for (int64_t panel = panels.start; panel < panels.end; ++panel) {
    const char* weights = (const char*)call.packed.panels + panel * panel_bytes;
    const char* next = weights + panel_bytes;
    const bool looks_ahead = panel + 1 < panels.end && count > TILE_ROWS;
    Lookahead lookahead{next, next + looks_ahead * panel_bytes, divide_up(panel_bytes / 64, count)};
    if (widens) widen_panel(weights, width, wide), weights = (const char*)wide;
    for (int64_t at = 0; at < width; at += depth) {
      for (int64_t row = 0; row < count; row += TILE_ROWS) {
        const int64_t m = smaller(TILE_ROWS, height - row), k = smaller(depth, width - at);
        const host::Shape shape{m, PANEL, k, stride, PANEL, PANEL};
        const T *left = block + row * stride + at, *right = (const T*)weights + at * PANEL;
        float* tile = tiles + (depth < width ? row * PANEL : 0);
        if (FORMAT<T> == Format::Int8 && !uses_vnni(call.packed)) {
          multiply_bytes(shape, (const uint8_t*)left, right, tile);
        } else if (is_narrow && !widens) {
          for (int64_t own = 0; own < m; ++own) {
            multiply_narrow((const float*)left + own * stride, weights, width, tile + own * PANEL);
          }
        } else {
          host::multiply(FORMAT<T>, shape, at > 0, left, right, tile);
        }
        if (at + k < width) continue;
        const Range done{rows.start + row, smaller(rows.end, rows.start + row + TILE_ROWS)};
        FINISH[int(call.activation)](call, tile, steps + row, done, panel * PANEL, lookahead);
      }
    }
  }
}

template <typename T>
void linear_in(const LinearCall& call) {
  const int64_t threads = host::threads(), outputs = call.packed.outputs;
  const int64_t fitting = BLOCK_BYTES / (round_up(call.packed.inputs, PANEL) * sizeof(T));
  int64_t blocks = divide_up(call.rows, larger<int64_t>(64, smaller(BLOCK_ROWS, fitting)));
  if (blocks > threads) blocks = round_up(blocks, threads);
  const int64_t units = divide_up(call.rows, 16), panels = divide_up(outputs, PANEL);
  blocks = smaller(blocks, units);
  // With fewer blocks than threads, the threads divide the weights too.
  const bool is_small = call.packed.inputs * outputs * units < 2 * VALUES_PER_TASK;
  const int64_t shares = is_small ? 1 : smaller(panels, divide_up(threads, blocks));
  in_parallel(blocks * shares, [&](int64_t task) {
    const int64_t block = task / shares, share = task % shares;
    const Range rows{units * block / blocks * 16, smaller(call.rows, units * (block + 1) / blocks * 16)};
    linear_block<T>(call, rows, {panels * share / shares, panels * (share + 1) / shares});
    for (int64_t row = rows.start; call.norm.weight && shares == 1 && row < rows.end; ++row) {
      normalise_row(call.output, call.output, call.norm, row, outputs);
    }
  });
  if (call.norm.weight && shares > 1) {
    const NormCall rest{call.output, call.output, call.norm, call.rows, outputs};
    norm(&rest);
  }
}

void linear(const LinearCall* call) {
  if (call->packed.format == Format::Fp32) linear_in<float>(*call);
  if (call->packed.format == Format::Bf16) linear_in<Bf16>(*call);
  if (call->packed.format == Format::Int8) linear_in<uint8_t>(*call);
}
