// Vectors as wide as the instruction set's, and functions of them.

#define INLINE inline __attribute__((always_inline))

#ifdef __AVX512F__
constexpr int LANES = 16;
#else
constexpr int LANES = 8;
#endif

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t Words __attribute__((vector_size(4 * LANES)));
typedef uint16_t Bf16;

constexpr float LOG2_E = 1.44269504f, INFINITE = __builtin_inff();

template <typename T>
INLINE T smaller(T one, T other) {
  return one < other ? one : other;
}

// Like `smaller`, it returns `other` if either is NaN.
template <typename T>
INLINE T larger(T one, T other) {
  return one > other ? one : other;
}

constexpr int64_t divide_up(int64_t value, int64_t by) { return (value + by - 1) / by; }
constexpr int64_t round_up(int64_t value, int64_t to) { return divide_up(value, to) * to; }

INLINE Floats all(float value) { return value - Floats{}; }
INLINE Floats magnitude(Floats x) { return (Floats)((Words)x & 0x7fffffffu); }

INLINE Ints lane_numbers() {
  Ints numbers = {};
  for (int lane = 0; lane < LANES; ++lane) numbers[lane] = lane;
  return numbers;
}

#ifdef __AVX512F__
INLINE Floats permute(Floats x, Ints from) { return _mm512_permutexvar_ps((__m512i)from, x); }
INLINE float sum_of(Floats x) { return _mm512_reduce_add_ps(x); }
INLINE Ints rounded(Floats x) { return (Ints)_mm512_cvtps_epi32(x); }
INLINE Words widen(const Bf16* from) {
  return (Words)_mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i*)from));
}
INLINE void narrow(Bf16* to, Words x) {
  _mm256_storeu_si256((__m256i*)to, _mm512_cvtepi32_epi16((__m512i)x));
}
INLINE void narrow(uint8_t* to, Ints x) {
  _mm_storeu_si128((__m128i*)to, _mm512_cvtepi32_epi8((__m512i)x));
}
#else
INLINE Floats permute(Floats x, Ints from) { return _mm256_permutevar8x32_ps(x, (__m256i)from); }
INLINE float sum_of(Floats x) {
  const __m128 half = _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1);
  return (half[0] + half[2]) + (half[1] + half[3]);
}
INLINE Ints rounded(Floats x) { return (Ints)_mm256_cvtps_epi32(x); }
INLINE Words widen(const Bf16* from) {
  return (Words)_mm256_cvtepu16_epi32(_mm_loadu_si128((const __m128i*)from));
}
INLINE void narrow(Bf16* to, Words x) {
  const __m128i high = _mm256_extracti128_si256((__m256i)x, 1);
  _mm_storeu_si128((__m128i*)to, _mm_packus_epi32(_mm256_castsi256_si128((__m256i)x), high));
}
INLINE void narrow(uint8_t* to, Ints x) {
  const __m256i low = (__m256i)(x & 0xff);
  const __m128i words = _mm_packus_epi32(_mm256_castsi256_si128(low), _mm256_extracti128_si256(low, 1));
  _mm_storel_epi64((__m128i*)to, _mm_packus_epi16(words, words));
}
#endif

INLINE float largest_of(Floats x) {
  for (int step = LANES / 2; step > 0; step /= 2) x = larger(x, permute(x, lane_numbers() ^ step));
  return x[0];
}

INLINE Floats load(const float* from) {
  Floats x;
  __builtin_memcpy(&x, from, sizeof x);
  return x;
}
INLINE Floats load(const Bf16* from) { return (Floats)(widen(from) << 16); }
INLINE void store(float* to, Floats x) { __builtin_memcpy(to, &x, sizeof x); }

// Rounds to the nearest value, and ties to even.
INLINE void store(Bf16* to, Floats x) {
  narrow(to, ((Words)x + 0x7fffu + ((Words)x >> 16 & 1u)) >> 16);
}

// The first `count` lanes, which may be none or more than all. The others are zero.
template <typename T>
INLINE Floats load(const T* from, int64_t count) {
  if (count >= LANES) return load(from);
  T padded[LANES] = {};
  if (count > 0) __builtin_memcpy(padded, from, count * sizeof(T));
  return load(padded);
}

template <typename T>
INLINE void store(T* to, Floats x, int64_t count) {
  if (count >= LANES) return store(to, x);
  T padded[LANES];
  store(padded, x);
  if (count > 0) __builtin_memcpy(to, padded, count * sizeof(T));
}

// Writes rows `row` and `row + 1` of a multiplication's right operand, from `column` on.
INLINE void store_rows(float* to, int64_t stride, int64_t row, int64_t column, Floats first,
                       Floats second) {
  store(to + row * stride + column, first);
  store(to + (row + 1) * stride + column, second);
}
INLINE void store_rows(Bf16* to, int64_t stride, int64_t row, int64_t column, Floats first,
                       Floats second) {
  const Words pairs = ((Words)first + 0x8000u) >> 16 | (((Words)second + 0x8000u) & 0xffff0000u);
  __builtin_memcpy(to + row * stride + 2 * column, &pairs, sizeof pairs);
}

// 2ˣ for x up to 126, as exact as `T` needs. Below 2⁻⁸⁰ it gives 0, as denormal products are slow.
template <typename T = float>
INLINE Floats power_of_2(Floats x) {
  // Adding 1.5 · 2²³ leaves the nearest integer in the low bits.
  const Floats shifted = x + 12582912.f, rest = x - (shifted - 12582912.f);
  constexpr float L = 0.69314718f, L2 = L * L, L3 = L2 * L;
  Floats series = all(L2 * L2 / 24);
  if (sizeof(T) == 4) series += rest * (L3 * L2 / 120 + rest * (L3 * L3 / 720));
  series = 1.f + rest * (L + rest * (L2 / 2 + rest * (L3 / 6 + rest * series)));
  const Floats power = series * (Floats)(((Words)shifted << 23) + 0x3f800000u);
  return x < -80.f ? Floats{} : power;
}

// x · sigmoid(gate)
INLINE Floats gated(Floats x, Floats gate) {
  return x / (1.f + power_of_2(smaller(all(80.f), gate * -LOG2_E)));
}

template <Activation ACTIVATION>
INLINE Floats activate(Floats x) {
  if (ACTIVATION == Activation::Relu) return larger(Floats{}, x);
  if (ACTIVATION == Activation::Silu) return gated(x, x);
  if (ACTIVATION == Activation::GeluTanh) return gated(x, x * (1.59576912f + 0.07135482f * x * x));
  if (ACTIVATION == Activation::Gelu) {
    // The normal distribution's tail within 1e-7, by Abramowitz and Stegun's formula 26.2.17.
    const Floats size = magnitude(x), t = 1.f / (1.f + 0.2316419f * size);
    const Floats high = 1.781477937f + t * (-1.821255978f + t * 1.330274429f);
    const Floats series = t * (0.319381530f + t * (-0.356563782f + t * high));
    return larger(Floats{}, x) - size * series * power_of_2(x * x * (-LOG2_E / 2) - 1.32574806f);
  }
  return x;
}

// A bijection of 32-bit words in which each bit changes about half of the others.
template <typename T>
INLINE T scramble(T x) {
  x = (x ^ x >> 16) * 0x85ebca6bu;
  x = (x ^ x >> 13) * 0xc2b2ae35u;
  return x ^ x >> 16;
}

// Dropout's factors for two vectors, from a hash of their place, so that no mask is stored.
struct Mask {
  uint32_t low, high;
  int32_t threshold;
  float kept;

  explicit Mask(const Dropout& draw)
      : low(draw.seed), high(draw.seed >> 32), threshold(draw.rate * 65536.f + 0.5f),
        kept(1.f / (1.f - draw.rate)) {}

  INLINE Words streams(Words numbers) const { return scramble(scramble(numbers ^ low) + high); }

  INLINE void factors(Words streams, uint32_t place, Floats& first, Floats& second) const {
    const Words bits = scramble(streams + place * 0x9e3779b9u);
    first = (Ints)(bits & 0xffffu) < threshold ? Floats{} : all(kept);
    second = (Ints)(bits >> 16) < threshold ? Floats{} : all(kept);
  }
};
