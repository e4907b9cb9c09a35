// Norms and dropout, each in one pass over memory.

// A thread takes about this many values at a time.
constexpr int64_t VALUES_PER_TASK = 1 << 15;

void normalise_row(const Table input, const Table output, const Norm norm, int64_t row,
                   int64_t width) {
  Floats sum = {}, squares = {};
  for (int64_t at = 0; norm.bias && at < width; at += LANES) sum += load(input, row, at, width - at);
  const float mean = sum_of(sum) / width;
  for (int64_t at = 0; at < width; at += LANES) {
    Floats centred = load(input, row, at, width - at) - mean;
    centred = lane_numbers() < int32_t(width - at) ? centred : Floats{};
    squares += centred * centred;
  }
  const float scale = 1.f / __builtin_sqrtf(sum_of(squares) / width + norm.epsilon);
  for (int64_t at = 0; at < width; at += LANES) {
    const int64_t count = width - at;
    Floats x = (load(input, row, at, count) - mean) * scale * load(norm.weight + at, count);
    if (norm.bias) x += load(norm.bias + at, count);
    store(output, row, at, x, count);
  }
}

void norm(const NormCall* call) {
  const int64_t step = divide_up(VALUES_PER_TASK, call->width);
  in_parallel(divide_up(call->rows, step), [&](int64_t task) {
    for (int64_t row = task * step; row < smaller(call->rows, (task + 1) * step); ++row) {
      normalise_row(call->input, call->output, call->norm, row, call->width);
    }
  });
}

// Values go in runs of 32, whose halves share their hashes. The mask is the same at any `LANES`.
void dropout(const DropoutCall* call) {
  in_parallel(divide_up(call->count, VALUES_PER_TASK), [call](int64_t task) {
    const Table input = call->input, output = call->output;
    const Mask mask(call->dropout);
    const int64_t start = task * VALUES_PER_TASK, end = smaller(call->count, start + VALUES_PER_TASK);
    for (int lane = 0; lane < 16; lane += LANES) {
      const Words streams = mask.streams((Words)lane_numbers() + uint32_t(16 * task + lane));
      for (int64_t at = start + lane; at < end; at += 32) {
        Floats first, second;
        mask.factors(streams, (at - start) / 32, first, second);
        store(output, 0, at, load(input, 0, at, end - at) * first, end - at);
        store(output, 0, at + 16, load(input, 0, at + 16, end - at - 16) * second, end - at - 16);
      }
    }
  });
}
