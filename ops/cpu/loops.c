/* A loop for each scalar function. */

/* Threading would copy a formula's library calls into branches, where they do not vectorise. */
#ifndef __clang__
#pragma GCC optimize("no-thread-jumps")
#endif

#include "cpu/isa.h"

#include <tgmath.h>

/* glibc declares its vector functions only under -ffast-math, which would cost us NaN. */
#if defined(USE_LIBMVEC) && __has_attribute(simd)
#define VECTORISED(name, ...)                                             \
  __attribute__((simd("notinbranch"))) double(name)(__VA_ARGS__(double)); \
  __attribute__((simd("notinbranch"))) float(name##f)(__VA_ARGS__(float));
#define ONE(T) T
#define TWO(T) T, T
VECTORISED(exp, ONE)
VECTORISED(log, ONE)
VECTORISED(log1p, ONE)
VECTORISED(sin, ONE)
VECTORISED(cos, ONE)
VECTORISED(tanh, ONE)
VECTORISED(exp2, ONE)
VECTORISED(expm1, ONE)
VECTORISED(log2, ONE)
VECTORISED(log10, ONE)
VECTORISED(tan, ONE)
VECTORISED(asin, ONE)
VECTORISED(acos, ONE)
VECTORISED(atan, ONE)
VECTORISED(sinh, ONE)
VECTORISED(cosh, ONE)
VECTORISED(asinh, ONE)
VECTORISED(acosh, ONE)
VECTORISED(atanh, ONE)
VECTORISED(erf, ONE)
VECTORISED(erfc, ONE)
VECTORISED(pow, TWO)
VECTORISED(atan2, TWO)
VECTORISED(hypot, TWO)
#endif

#define SCALAR_FN INLINED
#include "core/scalar_math.h"

enum { LANES = 16 };

/* The compiler does not find the one instruction that Philox needs, and is 2.5 times slower. */
#ifdef __AVX2__
#ifdef __AVX512F__
typedef u64 Words __attribute__((vector_size(64), aligned(8)));
#define MULTIPLY_LOW(a, b) ((Words)_mm512_mul_epu32((__m512i)(a), _mm512_set1_epi64(b)))
#else
typedef u64 Words __attribute__((vector_size(32), aligned(8)));
#define MULTIPLY_LOW(a, b) ((Words)_mm256_mul_epu32((__m256i)(a), _mm256_set1_epi64x(b)))
#endif
#else
typedef u64 Words;
#define MULTIPLY_LOW multiply_low
#endif
DEFINE_PHILOX(philox_words, Words, MULTIPLY_LOW)

/* `n` is a multiple of LANES. */
static void philox_span(Words *out, const Words *a, const Words *b, const Words *c, int64_t n) {
  /* One round waits for the last, so two counters go through them together. */
  for (size_t i = 0; i < (size_t)n * sizeof(u64) / sizeof(Words); i += 2) {
    Words first = philox_words(a[i], b[i], c[i]);
    out[i + 1] = philox_words(a[i + 1], b[i + 1], c[i + 1]);
    out[i] = first;
  }
}

DEFINE_FLOOR_DIVISION(small, f32, small_fmod)

/* Without the library call that a huge quotient needs, these vectorise. */
static bool divide_if_small(Fn fn, f32 *out, const f32 *a, const f32 *b, int64_t n) {
  int all_small = 1;
  for (int64_t i = 0; i < n; i++) all_small &= has_small_quotient(a[i], b[i]);
  if (!all_small) return false;
  if (fn == FN_REMAINDER)
    SIMD for (int64_t i = 0; i < n; i++) out[i] = floor_remainder_small(a[i], b[i]);
  else
    SIMD for (int64_t i = 0; i < n; i++) out[i] = floor_ratio_small(a[i], b[i]);
  return true;
}

/* No processor divides vectors of integers, but float64 divides those of 32 bits exactly enough. */
#define DEFINE_SMALL_FLOOR_DIV(T, U)                                                          \
  static bool floor_div_if_small_##T(T *out, const T *a, const T *b, int64_t n) {             \
    U large = 0;                                                                              \
    for (int64_t i = 0; i < n; i++) large |= ((U)a[i] + (1U << 30)) | ((U)b[i] + (1U << 30)); \
    if (large >> 31) return false;                                                            \
    SIMD for (int64_t i = 0; i < n; i++) {                                                    \
      i32 above = b[i] ? (i32)a[i] : 0, below = b[i] ? (i32)b[i] : 1;                         \
      out[i] = (i32)floor((f64)above / below);                                                \
    }                                                                                         \
    return true;                                                                              \
  }
DEFINE_SMALL_FLOOR_DIV(i32, u32)
DEFINE_SMALL_FLOOR_DIV(i64, u64)

/* Where every result is a normal number, the same bits take half the steps. */
static bool exp_if_moderate(f32 *out, const f32 *x, int64_t n) {
  i32 largest = 0;
  for (int64_t i = 0; i < n; i++) {
    i32 size = (i32)bits_from_f32(fabs(x[i]));
    largest = size > largest ? size : largest;
  }
  if (largest > (i32)bits_from_f32(86)) return false;
  SIMD for (int64_t i = 0; i < n; i++) {
    u32 power, bits = bits_from_f32(1 + exp_excess(x[i], &power));
    out[i] = f32_from_bits(bits + (power << 23));
  }
  return true;
}

typedef f64 Reals __attribute__((vector_size(sizeof(Words))));
DEFINE_ZETA(zeta_of_reals, Reals)

/* The order is the same everywhere, so only a negative element needs a path of its own. */
#define DEFINE_POLYGAMMA_SPAN(T)                                                               \
  static void polygamma_span_##T(T *out, const T *x, int order, int64_t n) {                   \
    enum { WIDTH = sizeof(Reals) / sizeof(f64) };                                              \
    typedef T Given __attribute__((vector_size(WIDTH * sizeof(T)), aligned(sizeof(T))));       \
    f64 factor = polygamma_factor(order);                                                      \
    for (int64_t at = 0; at < n; at += WIDTH) {                                                \
      Given given = *(const Given *)(x + at);                                                  \
      Reals sums = zeta_of_reals(__builtin_convertvector(given, Reals), order, ZETA_REACH(T)); \
      *(Given *)(out + at) = __builtin_convertvector(sums * factor, Given);                    \
      for (int i = 0; i < WIDTH; i++)                                                          \
        if (given[i] < 0) out[at + i] = (T)polygamma(given[i], order, ZETA_REACH(T));          \
    }                                                                                          \
  }
DEFINE_POLYGAMMA_SPAN(f32)
DEFINE_POLYGAMMA_SPAN(f64)

/* The processor converts float16 itself, though the compiler does not find that. */
INLINED bool convert_halves(bool widens, void *out, const void *in, int64_t n) {
#ifdef __F16C__
  f16 *halves = widens ? (f16 *)in : out;
  f32 *floats = widens ? out : (f32 *)in;
  int64_t i = 0;
  for (; widens && i + 8 <= n; i += 8)
    _mm256_storeu_ps(floats + i, _mm256_cvtph_ps(_mm_loadu_si128((__m128i *)(halves + i))));
  for (; widens && i < n; i++) floats[i] = _cvtsh_ss(halves[i]);
  for (; i + 8 <= n; i += 8)
    _mm_storeu_si128((__m128i *)(halves + i), _mm256_cvtps_ph(_mm256_loadu_ps(floats + i), 0));
  for (; i < n; i++) halves[i] = _cvtss_sh(floats[i], 0);
  return true;
#else
  return false;
#endif
}

/* The type alone does not tell it from bfloat16. */
#define IS_HALF(name) (strcmp(#name, "f16") == 0)

/* Does a span in a faster way than its formula's own, and returns true, if there is one. */
SCALAR_FN bool take_short_cut(Fn fn, size_t size, void *out, const void *a, const void *b,
                              const void *c, int64_t n) {
  if (fn == FN_PHILOX) philox_span(out, a, b, c, n);
  if (fn == FN_POLYGAMMA && size == 4) polygamma_span_f32(out, a, (int)*(const f32 *)b, n);
  if (fn == FN_POLYGAMMA && size == 8) polygamma_span_f64(out, a, (int)*(const f64 *)b, n);
  if (fn == FN_PHILOX || fn == FN_POLYGAMMA) return true;
  if (fn == FN_FLOOR_DIV)
    return size == 4 ? floor_div_if_small_i32(out, a, b, n) : floor_div_if_small_i64(out, a, b, n);
  if (size != sizeof(f32)) return false;
  if (fn == FN_EXP) return exp_if_moderate(out, a, n);
  return (fn == FN_REMAINDER || fn == FN_FLOOR_RATIO) && divide_if_small(fn, out, a, b, n);
}

/* A library's vector and scalar forms round differently. So that an element's result does not
 * depend on where a tile ends, a costly function handles the tail as a padded block. */
#define SCALAR_INSTANCE(name, Result, First, Other, Twin, arity, cost, formula)                    \
  SCALAR_FN void span_##name##_##Result##_##Other(Result *out, const First *pa, const Other *pb,   \
                                                  const Other *pc, int64_t n) {                    \
    typedef Other T [[maybe_unused]];                                                              \
    typedef Twin U [[maybe_unused]];                                                               \
    if ((IS_HALF(Result) || IS_HALF(Other)) && convert_halves(IS_HALF(Other), out, pa, n)) return; \
    if (take_short_cut(FN_##name, sizeof(Other), out, pa, pb, pc, n)) return;                      \
    SIMD for (int64_t i = 0; i < n; i++) {                                                         \
      First a = pa[i];                                                                             \
      Other b [[maybe_unused]] = ((arity) > 1 ? pb : (const Other *)pa)[i];                        \
      Other c [[maybe_unused]] = ((arity) > 2 ? pc : (const Other *)pa)[i];                        \
      out[i] = formula;                                                                            \
    }                                                                                              \
  }                                                                                                \
  static void map_##name##_##Result##_##Other(void *out, const void *a, const void *b,             \
                                              const void *c, int64_t n) {                          \
    bool pads = (cost) > 2;                                                                        \
    int64_t whole = pads ? n / LANES * LANES : n;                                                  \
    span_##name##_##Result##_##Other(out, a, b, c, whole);                                         \
    if (whole == n) return;                                                                        \
    First pa[LANES];                                                                               \
    Other pb[LANES], pc[LANES];                                                                    \
    Result results[LANES];                                                                         \
    for (int i = 0; i < LANES; i++) {                                                              \
      int64_t at = whole + i < n ? whole + i : whole;                                              \
      pa[i] = ((const First *)a)[at];                                                              \
      if ((arity) > 1) pb[i] = ((const Other *)b)[at];                                             \
      if ((arity) > 2) pc[i] = ((const Other *)c)[at];                                             \
    }                                                                                              \
    span_##name##_##Result##_##Other(results, pa, pb, pc, LANES);                                  \
    for (int64_t i = whole; i < n; i++) ((Result *)out)[i] = results[i - whole];                   \
  }
SCALAR_INSTANCES
#undef SCALAR_INSTANCE

#define SCALAR_INSTANCE(name, Result, First, Other, ...) map_##name##_##Result##_##Other,
static const MapLoop maps[] = {SCALAR_INSTANCES};

const Loops FOR_ISA(loops) = {maps, &FOR_ISA(folds), FOR_ISA(products), &FOR_ISA(moves),
                              &FOR_ISA(pairs)};
