// Moving values between tensors and the layouts that the micro-kernels take.

INLINE Floats load(const Table& table, int64_t row, int64_t column, int64_t count) {
  const int64_t place = row * table.stride + column;
  return table.format == Format::Bf16 ? load((const Bf16*)table.data + place, count)
                                      : load((const float*)table.data + place, count);
}

INLINE void store(const Table& table, int64_t row, int64_t column, Floats x, int64_t count) {
  const int64_t place = row * table.stride + column;
  table.format == Format::Bf16 ? store((Bf16*)table.data + place, x, count)
                               : store((float*)table.data + place, x, count);
}

template <typename T>
constexpr Format FORMAT = sizeof(T) == 4 ? Format::Fp32 : sizeof(T) == 2 ? Format::Bf16 : Format::Int8;

// A rectangle of a table. It reads as zero past its rows and columns.
struct Window {
  Table table;
  int64_t row, rows, column, columns;

  INLINE Floats at(int64_t down, int64_t across) const {
    return load(table, row + down, column + across, down < rows ? columns - across : 0);
  }

  // Asks for a row that is read soon. A head's rows lie too far apart for the processor to foresee.
  INLINE void fetch(int64_t down) const {
    const int64_t size = table.format == Format::Bf16 ? 2 : 4;
    const char* from = (const char*)table.data + ((row + down) * table.stride + column) * size;
    for (int64_t at = 0; down < rows && at < smaller<int64_t>(256, columns * size); at += 64) {
      __builtin_prefetch(from + at);
    }
  }

  // Fills `[height, width]` at `to`, row by row.
  template <typename T>
  void copy(T* to, int64_t height, int64_t width, int64_t stride) const {
    for (int64_t down = 0; down < height; ++down, to += stride) {
      int64_t across = 0;
      fetch(down + 12);
      if (table.format == FORMAT<T> && down < rows) {
        const T* from = (const T*)table.data + (row + down) * table.stride + column;
        for (constexpr int STEP = 64 / sizeof(T); across + STEP <= columns; across += STEP) {
          __builtin_memcpy(to + across, from + across, 64);
        }
      }
      for (; across < width; across += LANES) store(to + across, at(down, across));
    }
  }

  // Fills `[height, width]` at `to` as a multiplication's right operand.
  template <typename T>
  void interleave(T* to, int64_t height, int64_t width) const {
    for (int64_t down = 0; down < height; down += 2) {
      fetch(down + 12), fetch(down + 13);
      for (int64_t across = 0; across < width; across += LANES) {
        store_rows(to, width, down, across, at(down, across), at(down + 1, across));
      }
    }
  }
};

// Transposes 32-bit words, of which `rows` and `columns` are multiples of 8. With narrower values,
// it turns a left operand into its transpose as a right operand, and the other way round.
void transpose(const void* source, int64_t rows, int64_t columns, int64_t source_stride,
               void* target, int64_t target_stride) {
  for (int64_t row = 0; row < rows; row += 8) {
    for (int64_t column = 0; column < columns; column += 4) {
      const float* from = (const float*)source + row * source_stride + column;
      float* to = (float*)target + column * target_stride + row;
      __m256 x[4];
      for (int i = 0; i < 4; ++i) {
        const __m256 low = _mm256_castps128_ps256(_mm_loadu_ps(from + i * source_stride));
        x[i] = _mm256_insertf128_ps(low, _mm_loadu_ps(from + (i + 4) * source_stride), 1);
      }
      const __m256 a = _mm256_unpacklo_ps(x[0], x[1]), b = _mm256_unpacklo_ps(x[2], x[3]);
      const __m256 c = _mm256_unpackhi_ps(x[0], x[1]), d = _mm256_unpackhi_ps(x[2], x[3]);
      _mm256_storeu_ps(to, _mm256_shuffle_ps(a, b, 0x44));
      _mm256_storeu_ps(to + target_stride, _mm256_shuffle_ps(a, b, 0xee));
      _mm256_storeu_ps(to + 2 * target_stride, _mm256_shuffle_ps(c, d, 0x44));
      _mm256_storeu_ps(to + 3 * target_stride, _mm256_shuffle_ps(c, d, 0xee));
    }
  }
}

// Hands out pieces of the thread's scratch memory.
struct Arena {
  uintptr_t next;

  template <typename T>
  void take(T*& piece, int64_t count) {
    piece = (T*)next;
    next += round_up(count * sizeof(T), 64);
  }
};

// Calls `divide(arena)` twice: to learn the size, and then with that much memory.
template <typename Divide>
INLINE void allocate(Divide divide) {
  Arena arena{0};
  divide(arena);
  arena = {(uintptr_t)host::scratch(arena.next)};
  divide(arena);
}

template <typename Work>
void in_parallel(int64_t count, const Work& work) {
  host::parallel(count, [](const void* own, int64_t index) { (*(const Work*)own)(index); }, &work);
}
