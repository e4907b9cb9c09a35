// Multiplications of bytes, and the rounding that comes before them.

// The outputs of a panel of packed weights. Inputs are padded to a multiple of this too.
constexpr int64_t PANEL = 64;

// A value is `scale * (byte - zero)`.
struct Quantised {
  float scale, zero;
};

// libtorch multiplies bytes only with AVX-512 VNNI. Elsewhere `multiply_bytes` does.
INLINE bool uses_vnni(const Packed& packed) { return LANES == 16 && packed.has_vnni; }

// Rounds a row of inputs to bytes from 0 to 254.
Quantised quantise_inputs(const Window rows, int64_t row, uint8_t* to, int64_t width) {
  Floats low = {}, high = {}, poison = {};
  for (int64_t at = 0; at < width; at += LANES) {
    const Floats x = rows.at(row, at);
    low = smaller(low, x), high = larger(high, x), poison += x * 0.f;
  }
  const float below = largest_of(-low), step = (below + largest_of(high)) / 253;
  const float inverse = step > 1e-30f ? 1 / step : 0;
  const int32_t zero = __builtin_ceilf(below * inverse - 0.25f);
  for (int64_t at = 0; at < width; at += LANES) {
    narrow(to + at, rounded(rows.at(row, at) * inverse) + zero);
  }
  // Bytes cannot hold a NaN, so the scale passes it on.
  return {step + sum_of(poison), float(zero)};
}

// Rounds a row of weights to signed bytes, and returns their scale.
//
// `multiply_bytes` sums four products in 16 bits: those at 0, 1, 4 and 5 of each eight, and the
// others. With `is_bounded`, the weights of one sign in such a group add up to at most 129, so no
// sum passes 254 · 129 = 32,766. That costs about one bit.
float quantise_weights(const Window rows, int64_t row, bool is_bounded, uint8_t* to, int64_t width) {
  const auto summed = [is_bounded](Floats x) {
    x = larger(x, Floats{});
    if (is_bounded) x += permute(x, lane_numbers() ^ 1), x += permute(x, lane_numbers() ^ 4);
    return x;
  };
  Floats peak = {}, poison = {};
  for (int64_t at = 0; at < width; at += LANES) {
    const Floats x = rows.at(row, at);
    peak = larger(peak, larger(summed(x), summed(-x))), poison += x * 0.f;
  }
  const float step = largest_of(peak) / 127, inverse = step > 1e-30f ? 1 / step : 0;
  for (int64_t at = 0; at < width; at += LANES) narrow(to + at, rounded(rows.at(row, at) * inverse));
  return step + sum_of(poison);
}

typedef int32_t Sums __attribute__((vector_size(32)));

// Adds to each of eight sums the products of eight inputs. The compiler would interleave many of
// these steps, and run out of registers.
INLINE void add_products(Sums& sums, __m256i first, __m256i second, const __m256i& weights,
                         const __m256i& next_weights) {
  __m256i fours, pairs;
  asm("vpmaddubsw %5, %3, %1; vpmaddubsw %6, %4, %2; vpaddw %2, %1, %1;"
      "vpmaddwd %7, %1, %1; vpaddd %1, %0, %0"
      : "+x"(sums), "=&x"(fours), "=&x"(pairs)
      : "x"(first), "x"(second), "x"(weights), "m"(next_weights), "x"(_mm256_set1_epi16(1)));
}

// `ROWS` rows against `8 * VECTORS` outputs of a panel `[width / 4, PANEL, 4]`.
template <int ROWS, int VECTORS>
INLINE void multiply_byte_tile(const uint8_t* inputs, int64_t stride, int64_t width,
                               const __m256i* weights, __m256i* products) {
  constexpr int ACROSS = PANEL / 8;
  Sums sums[ROWS * VECTORS];
#pragma GCC unroll 16
  for (int at = 0; at < ROWS * VECTORS; ++at) sums[at] = Sums{};
  for (const uint8_t* end = inputs + width; inputs < end; inputs += 8, weights += 2 * ACROSS) {
#pragma GCC unroll 8
    for (int row = 0; row < ROWS; ++row) {
      const int32_t* words = (const int32_t*)(inputs + row * stride);
      const __m256i first = _mm256_set1_epi32(words[0]), second = _mm256_set1_epi32(words[1]);
#pragma GCC unroll 8
      for (int at = 0; at < VECTORS; ++at) {
        add_products(sums[row * VECTORS + at], first, second, weights[at], weights[ACROSS + at]);
      }
    }
  }
#pragma GCC unroll 16
  for (int at = 0; at < ROWS * VECTORS; ++at) {
    products[at / VECTORS * ACROSS + at % VECTORS] = (__m256i)sums[at];
  }
}

// Like `host::multiply` for one panel of bounded weights, with AVX2 alone.
void multiply_bytes(const host::Shape shape, const uint8_t* inputs, const void* panel, void* tile) {
  const __m256i* weights = (const __m256i*)panel;
  for (int64_t row = 0; row < shape.m;) {
    const uint8_t* rows = inputs + row * shape.a_stride;
    __m256i* products = (__m256i*)tile + row * PANEL / 8;
    if (shape.m - row < 4) {
      multiply_byte_tile<1, 8>(rows, shape.a_stride, shape.k, weights, products), row += 1;
      continue;
    }
    for (int at = 0; at < PANEL / 8; at += 2) {
      multiply_byte_tile<4, 2>(rows, shape.a_stride, shape.k, weights + at, products + at);
    }
    row += 4;
  }
}
