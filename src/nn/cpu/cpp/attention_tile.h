// How attention divides a part into tiles, and what it does to a tile's scores in both directions.
//
// Scores are `[keys, queries]`, so a vector holds one key's scores for consecutive queries, and a
// softmax needs no sum across lanes.

// The most queries and keys of a tile. Both numbers, and the head size, are padded to `GRAIN`.
constexpr int64_t TILE_QUERIES = 64, TILE_KEYS = 128, GRAIN = 32;

// Keys that follow each other in the packed copy, all near or all shared.
struct Chunk {
  int64_t start, count;
  bool is_shared;
};

// One head of one part. Its near keys are packed first, and its shared keys after them.
struct Head {
  const AttentionCall& call;
  const Part& part;
  int64_t head, size, shared_start, keys;

  Head(const AttentionCall& call, const Part& part, int64_t head)
      : call(call), part(part), head(head), size(round_up(call.head_size, GRAIN)),
        shared_start(round_up(part.near.end - part.near.start, GRAIN)),
        keys(shared_start + round_up(part.shared.end - part.shared.start, GRAIN)) {}

  Window window(const Table& table, int64_t start, int64_t end) const {
    return {table, start, end - start, head * call.head_size, call.head_size};
  }

  Window window(const Table& table, Chunk chunk) const {
    if (!chunk.is_shared) return window(table, part.near.start + chunk.start, part.near.end);
    return window(table, part.shared.start + chunk.start - shared_start, part.shared.end);
  }

  // The chunks that any of `queries` sees. None crosses a multiple of `TILE_KEYS`.
  template <typename Visit>
  INLINE void for_chunks(Range queries, Visit visit) const {
    const int64_t first = larger<int64_t>(0, queries.start - call.before - part.near.start);
    const int64_t last = smaller(part.near.end, queries.end + call.after) - part.near.start;
    const Range runs[] = {{first / GRAIN * GRAIN, round_up(last, GRAIN)}, {shared_start, keys}};
    for (int run = 0; run < 2; ++run) {
      for (int64_t start = runs[run].start, end; start < runs[run].end; start = end) {
        end = smaller(runs[run].end, round_up(start + 1, TILE_KEYS));
        visit(Chunk{start, end - start, run == 1});
      }
    }
  }

  // Fills `[keys, size]`.
  template <typename T>
  void pack_rows(const Table& table, T* to) const {
    for_chunks(part.queries, [&](Chunk chunk) {
      window(table, chunk).copy(to + chunk.start * size, chunk.count, size, size);
    });
  }

  // Fills a panel `[size, TILE_KEYS]` for each `TILE_KEYS` keys.
  template <typename T>
  void pack_columns(const Table& table, T* to, T* spare) const {
    constexpr int64_t PER_WORD = 4 / sizeof(T);
    for_chunks(part.queries, [&](Chunk chunk) {
      window(table, chunk).interleave(spare, chunk.count, size);
      transpose(spare, chunk.count / PER_WORD, size, size, columns(to, chunk), TILE_KEYS / PER_WORD);
    });
  }

  template <typename T>
  T* columns(T* panels, Chunk chunk) const {
    return panels + chunk.start / TILE_KEYS * TILE_KEYS * size + chunk.start % TILE_KEYS;
  }

  // Fills `[size, TILE_QUERIES]`, as a right operand, with the transpose of `width` of `rows`.
  template <typename T>
  void pack_queries(const Window rows, int64_t width, T* to, T* spare) const {
    const int64_t words = size * sizeof(T) / 4;
    rows.copy(spare, width, size, size);
    transpose(spare, width, words, words, to, TILE_QUERIES);
  }

  // Writes the transpose of `from` `[size, TILE_QUERIES]` to `rows`, each times its factor.
  void unpack_queries(const float* from, const Window rows, const float* factors, float* spare) const {
    transpose(from, size, round_up(rows.rows, 8), TILE_QUERIES, spare, size);
    for (int64_t row = 0; row < rows.rows; ++row) {
      for (int64_t at = 0; at < rows.columns; at += LANES) {
        const Floats x = load(spare + row * size + at) * (factors ? factors[row] : 1.f);
        store(rows.table, rows.row + row, rows.column + at, x, rows.columns - at);
      }
    }
  }
};

// A vector of queries against the keys of a chunk, which are numbered from 0.
struct Column {
  float scale;
  // Each query sees the keys from `first` to before `end`, and all see `common`.
  Ints first, end;
  Range common;
  // The first query's bias for key 0. That for the next key comes before it.
  const float* bias = nullptr;
  int64_t bias_place = 0;
  // For shared keys, each query's position after the first query's.
  Ints positions = {};
  bool is_shared;
  Mask mask;
  Words streams = {};
  uint32_t pair;

  INLINE Column(const Head& own, Chunk chunk, int64_t query)
      : scale(own.call.scale * LOG2_E), is_shared(chunk.is_shared), mask(own.call.dropout),
        pair(chunk.start / 2) {
    const AttentionCall& call = own.call;
    const Part& part = own.part;
    const Bias& table = is_shared ? call.shared_bias : call.near_bias;
    int64_t distance = query - (part.near.start + chunk.start);
    if (is_shared) {
      const int64_t count = part.shared.end - part.shared.start, done = chunk.start - own.shared_start;
      first = Ints{}, end = first + int32_t(count - done);
      if (table.data) {
        const Ints places = lane_numbers() + int32_t(query - part.segment_start);
        positions = smaller(places / int32_t(call.queries_per_shared), Ints{} + int32_t(count - 1));
        distance = positions[0] - done;
        positions -= positions[0];
      }
    } else {
      const int32_t count = part.near.end - part.near.start - chunk.start;
      first = lane_numbers() + int32_t(distance - call.before);
      end = smaller(lane_numbers() + int32_t(distance + call.after + 1), Ints{} + count);
    }
    common = {first[LANES - 1], end[0]};
    if (table.data) {
      bias_place = own.head * (2 * table.reach + 1) + table.reach + distance;
      bias = table.data + bias_place;
    }
    if (drops()) {
      const int64_t row = own.head * call.outputs + part.output_row + query - part.queries.start;
      streams = mask.streams((Words)lane_numbers() + uint32_t(row));
    }
  }

  INLINE bool drops() const { return mask.threshold > 0; }

  // From the products with `key` to base-2 logits.
  INLINE Floats logits(Floats products, int32_t key) const {
    Floats x = products * scale;
    if (bias) x += (is_shared ? permute(load(bias - key), positions) : load(bias - key)) * LOG2_E;
    if (key >= common.start && key < common.end) return x;
    x = first <= key ? x : all(-INFINITE);
    return end > key ? x : all(-INFINITE);
  }

  // Dropout's factors for the even `key` and the next.
  INLINE void factors(int32_t key, Floats& one, Floats& other) const {
    mask.factors(streams, pair + key / 2, one, other);
  }

  // Adds the gradient of the scores for `key` to that of the bias `[heads, 2 * reach + 1]`.
  INLINE void add_to_bias(float* table, int32_t key, Floats gradient) const {
    float* place = table + bias_place - key;
    if (!is_shared) return store(place, load(place) + gradient);
    for (int32_t position = 0; position <= positions[LANES - 1]; ++position) {
      place[position] += sum_of(positions == position ? gradient : Floats{});
    }
  }
};
