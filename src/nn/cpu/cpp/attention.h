// Attention with a running softmax, after Dao et al.'s FlashAttention. No scores are stored: the
// backward pass computes them again from each softmax's denominator.

// Finite, so that a query that has seen no key yet gives no NaN.
constexpr float LOWEST_LOGIT = -1e30f;

template <typename T>
void attend_part(const Head own) {
  const AttentionCall& call = own.call;
  const Part& part = own.part;
  const int64_t size = own.size, W = TILE_QUERIES;
  T *keys, *values, *queries, *shares;
  float *scores, *mixed, *spare;
  allocate([&](Arena& arena) {
    arena.take(keys, own.keys * size), arena.take(values, round_up(own.keys, TILE_KEYS) * size);
    arena.take(queries, size * W), arena.take(mixed, size * W), arena.take(spare, TILE_KEYS * size);
    arena.take(scores, TILE_KEYS * W), arena.take(shares, TILE_KEYS * W);
  });
  if constexpr (FORMAT<T> == Format::Fp32) shares = scores;
  own.pack_rows(call.keys, keys);
  own.pack_columns(call.values, values, (T*)spare);

  for (int64_t start = part.queries.start; start < part.queries.end; start += W) {
    const int64_t count = smaller(W, part.queries.end - start), width = round_up(count, 16);
    own.pack_queries(own.window(call.queries, start, start + count), width, queries, (T*)spare);
    float peaks[TILE_QUERIES], sums[TILE_QUERIES];
    for (int64_t query = 0; query < W; ++query) peaks[query] = LOWEST_LOGIT, sums[query] = 0;
    bool has_mixed = false;
    own.for_chunks({start, start + count}, [&](Chunk chunk) {
      const T* rows = keys + chunk.start * size;
      host::multiply(FORMAT<T>, {chunk.count, width, size, size, W, W}, false, rows, queries, scores);
      for (int64_t lane = 0; lane < width; lane += LANES) {
        const Column column(own, chunk, start + lane);
        float* const logits = scores + lane;
        T* const target = shares;
        const Floats before = load(peaks + lane);
        Floats peak = before, sum = {};
        for (int32_t key = 0; key < chunk.count; key += 2) {
          const Floats one = column.logits(load(logits + key * W), key);
          const Floats other = column.logits(load(logits + (key + 1) * W), key + 1);
          store_rows(logits, W, key, 0, one, other);
          peak = larger(peak, larger(one, other));
        }
        for (int32_t key = 0; key < chunk.count; key += 2) {
          Floats one = power_of_2<T>(load(logits + key * W) - peak);
          Floats other = power_of_2<T>(load(logits + (key + 1) * W) - peak);
          sum += one + other;
          if (column.drops()) {
            Floats first, second;
            column.factors(key, first, second);
            one *= first, other *= second;
          }
          store_rows(target, W, key, lane, one, other);
        }
        const Floats decay = power_of_2(before - peak);
        store(peaks + lane, peak), store(sums + lane, load(sums + lane) * decay + sum);
        for (float *row = mixed + lane, *end = row + has_mixed * size * W; row < end; row += W) {
          store(row, load(row) * decay);
        }
      }
      const host::Shape shape{size, width, chunk.count, TILE_KEYS, W, W};
      host::multiply(FORMAT<T>, shape, has_mixed, own.columns(values, chunk), shares, mixed);
      has_mixed = true;
    });

    const int64_t row = part.output_row + start - part.queries.start;
    for (int64_t query = 0; query < count; ++query) {
      // A bias may hide every key. The output is then zero, as in libtorch.
      const float sum = sums[query] == 0 ? INFINITE : sums[query];
      if (call.log_sums) {
        call.log_sums[own.head * call.outputs + row + query] = peaks[query] + __builtin_log2f(sum);
      }
      sums[query] = 1 / sum;
    }
    own.unpack_queries(mixed, own.window(call.output, row, row + count), sums, spare);
  }
}

void attend(const AttentionCall* call) {
  // Two bf16 heads can share a cache line, so a thread takes neighbouring heads of short parts.
  const int64_t rows = call->outputs / call->part_count;
  const bool has_plenty = call->part_count * call->heads >= 32 * host::threads();
  const int64_t together = has_plenty && rows < 512 ? 4 : 1, runs = divide_up(call->heads, together);
  in_parallel(call->part_count * runs, [=](int64_t task) {
    const int64_t first = task % runs * together;
    for (int64_t head = first; head < smaller(call->heads, first + together); ++head) {
      const Head own(*call, call->parts[task / runs], head);
      call->format == Format::Bf16 ? attend_part<Bf16>(own) : attend_part<float>(own);
    }
  });
}

template <typename T>
void part_gradients(const AttentionGradientCall& back, const Head own, int64_t group) {
  const AttentionCall& call = own.call;
  const Part& part = own.part;
  const int64_t size = own.size, W = TILE_QUERIES;
  T *keys, *values, *key_columns, *queries, *query_rows, *upstream, *upstream_rows;
  T *shares, *of_scores, *of_scores_right;
  float *scores, *of_shares, *of_queries, *of_keys, *of_values, *spare;
  allocate([&](Arena& arena) {
    arena.take(keys, own.keys * size), arena.take(values, own.keys * size);
    arena.take(key_columns, round_up(own.keys, TILE_KEYS) * size);
    arena.take(of_keys, own.keys * size), arena.take(of_values, own.keys * size);
    arena.take(queries, size * W), arena.take(query_rows, W * size);
    arena.take(upstream, size * W), arena.take(upstream_rows, W * size);
    arena.take(of_queries, size * W), arena.take(spare, TILE_KEYS * size);
    arena.take(scores, TILE_KEYS * W), arena.take(of_shares, TILE_KEYS * W);
    arena.take(shares, TILE_KEYS * W), arena.take(of_scores, TILE_KEYS * W);
    arena.take(of_scores_right, TILE_KEYS * W);
  });
  if constexpr (FORMAT<T> == Format::Fp32) shares = scores, of_scores = of_scores_right = of_shares;
  own.pack_rows(call.keys, keys), own.pack_rows(call.values, values);
  own.pack_columns(call.keys, key_columns, (T*)spare);
  __builtin_memset(of_keys, 0, own.keys * size * sizeof(float));
  __builtin_memset(of_values, 0, own.keys * size * sizeof(float));

  for (int64_t start = part.queries.start; start < part.queries.end; start += W) {
    const int64_t count = smaller(W, part.queries.end - start), width = round_up(count, GRAIN);
    const int64_t row = part.output_row + start - part.queries.start;
    const Window asked = own.window(call.queries, start, start + count);
    const Window given = own.window(call.output, row, row + count);
    const Window sent = own.window(back.of_output, row, row + count);
    own.pack_queries(asked, width, queries, (T*)spare), asked.interleave(query_rows, width, size);
    own.pack_queries(sent, width, upstream, (T*)spare), sent.interleave(upstream_rows, width, size);
    // `means` are those of the shares' gradients, weighted by the shares.
    float log_sums[TILE_QUERIES], means[TILE_QUERIES];
    for (int64_t query = 0; query < width; ++query) {
      Floats sum = {};
      for (int64_t at = 0; at < size; at += LANES) sum += given.at(query, at) * sent.at(query, at);
      means[query] = sum_of(sum);
      log_sums[query] = query < count ? call.log_sums[own.head * call.outputs + row + query] : INFINITE;
    }

    bool has_begun = false;
    own.for_chunks({start, start + count}, [&](Chunk chunk) {
      const int64_t place = chunk.start * size;
      const host::Shape to_scores{chunk.count, width, size, size, W, W};
      host::multiply(FORMAT<T>, to_scores, false, keys + place, queries, scores);
      host::multiply(FORMAT<T>, to_scores, false, values + place, upstream, of_shares);
      float* of_bias = chunk.is_shared ? back.of_shared_bias : back.of_near_bias;
      const int64_t reach = (chunk.is_shared ? call.shared_bias : call.near_bias).reach;
      if (of_bias) of_bias += group * call.heads * (2 * reach + 1);
      for (int64_t lane = 0; lane < width; lane += LANES) {
        const Column column(own, chunk, start + lane);
        const Floats log_sum = load(log_sums + lane), mean = load(means + lane);
        const float scale = call.scale;
        for (int32_t even = 0; even < chunk.count; even += 2) {
          Floats kept[2] = {all(1), all(1)}, gradients[2];
          if (column.drops()) column.factors(even, kept[0], kept[1]);
          for (int32_t odd = 0; odd < 2; ++odd) {
            const int32_t key = even + odd, at = key * W + lane;
            const Floats share = power_of_2<T>(column.logits(load(scores + at), key) - log_sum);
            const Floats gradient = share * (load(of_shares + at) * kept[odd] - mean);
            if (of_bias) column.add_to_bias(of_bias, key, gradient);
            gradients[odd] = gradient * scale;
            store(shares + at, share * kept[odd]), store(of_scores + at, gradients[odd]);
          }
          if constexpr (FORMAT<T> == Format::Bf16) {
            store_rows(of_scores_right, W, even, lane, gradients[0], gradients[1]);
          }
        }
      }
      const host::Shape to_keys{chunk.count, size, width, W, size, size};
      host::multiply(FORMAT<T>, to_keys, true, shares, upstream_rows, of_values + place);
      host::multiply(FORMAT<T>, to_keys, true, of_scores, query_rows, of_keys + place);
      host::multiply(FORMAT<T>, {size, width, chunk.count, TILE_KEYS, W, W}, has_begun,
                     own.columns(key_columns, chunk), of_scores_right, of_queries);
      has_begun = true;
    });
    own.unpack_queries(of_queries, own.window(back.of_queries, start, start + count), nullptr, spare);
  }

  own.for_chunks(part.queries, [&](Chunk chunk) {
    const auto add = [&](const float* sums, const Window rows) {
      for (int64_t key = 0; key < smaller(chunk.count, rows.rows); ++key) {
        for (int64_t at = 0; at < rows.columns; at += LANES) {
          const Floats x = rows.at(key, at) + load(sums + (chunk.start + key) * size + at);
          store(rows.table, rows.row + key, rows.column + at, x, rows.columns - at);
        }
      }
    };
    add(of_keys, own.window(back.of_keys, chunk)), add(of_values, own.window(back.of_values, chunk));
  });
}

// A thread takes a group's parts in order, so sums are the same with any number of threads.
void attention_gradients(const AttentionGradientCall* back) {
  const AttentionCall& call = back->forward;
  in_parallel(back->group_count * call.heads, [&](int64_t task) {
    const int64_t group = task / call.heads;
    for (int64_t part = back->groups[group].start; part < back->groups[group].end; ++part) {
      const Head own(call, call.parts[part], task % call.heads);
      call.format == Format::Bf16 ? part_gradients<Bf16>(*back, own, group)
                                  : part_gradients<float>(*back, own, group);
    }
  });
}
