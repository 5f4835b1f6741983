/* Element types, and the scalar formulas that no library supplies. Both the host's C compiler and
 * NVRTC read this file, so it includes nothing. Formulas select in place of branching, so that
 * the host compiler can vectorise them. The includer defines SCALAR_FN and UNROLLED. */
#ifndef RZ_SCALAR_MATH_H
#define RZ_SCALAR_MATH_H

typedef unsigned char b8, u8;
typedef signed char i8;
typedef short i16;
typedef unsigned short f16, bf16;
typedef int i32;
typedef unsigned u32;
typedef long long i64;
typedef unsigned long long u64;
typedef float f32;
typedef double f64;
typedef struct {
  f32 re, im;
} c64;
typedef struct {
  f64 re, im;
} c128;

/* Calls name_f32 or name_f64, as the first argument is wide. */
#define FIRST_OF(first, ...) first
#define BY_WIDTH(name, ...) \
  (sizeof(FIRST_OF(__VA_ARGS__, 0)) == 4 ? name##_f32(__VA_ARGS__) : name##_f64(__VA_ARGS__))

#define DEFINE_REINTERPRET(name, To, From) \
  SCALAR_FN To name(From from) {           \
    To to;                                 \
    memcpy(&to, &from, sizeof to);         \
    return to;                             \
  }
DEFINE_REINTERPRET(bits_from_f32, u32, f32)
DEFINE_REINTERPRET(f32_from_bits, f32, u32)
DEFINE_REINTERPRET(bits_from_f64, u64, f64)
DEFINE_REINTERPRET(f64_from_bits, f64, u64)

/* A negative float's bits grow as it falls. This turns them around, and back. */
SCALAR_FN i32 mirrored_i32(i32 bits) { return bits < 0 ? bits ^ 2147483647 : bits; }
SCALAR_FN i64 mirrored_i64(i64 bits) { return bits < 0 ? bits ^ 9223372036854775807 : bits; }

SCALAR_FN c64 c64_from_parts(f32 re, f32 im) {
  c64 z = {re, im};
  return z;
}

SCALAR_FN c128 c128_from_parts(f64 re, f64 im) {
  c128 z = {re, im};
  return z;
}

#ifdef __CUDA_ARCH__

SCALAR_FN f32 f32_from_f16(f16 h) {
  f32 x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h));
  return x;
}

SCALAR_FN f16 f16_from_f32(f32 x) {
  f16 h;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x));
  return h;
}

SCALAR_FN f32 exp_f32(f32 x) { return expf(x); }
SCALAR_FN f32 expm1_f32(f32 x) { return expm1f(x); }
SCALAR_FN f32 erf_f32(f32 x) { return erff(x); }
SCALAR_FN f32 tanh_f32(f32 x) { return tanhf(x); }
SCALAR_FN f32 fmod_f32(f32 a, f32 b) { return fmod(a, b); }

#else

SCALAR_FN f32 f32_from_f16(f16 h) {
  u32 size = h & 0x7fffU, sign = (u32)(h & 0x8000U) << 16;
  u32 normal = (size << 13) + (size >= 0x7c00 ? 224U << 23 : 112U << 23);
  u32 subnormal = bits_from_f32((f32)(i32)size * 0x1p-24f);
  return f32_from_bits(sign | (size < 0x400 ? subnormal : normal));
}

SCALAR_FN f16 f16_from_f32(f32 x) {
  u32 bits = bits_from_f32(x), size = bits & 0x7fffffff;
  u32 normal = (size - (112U << 23) + 0xfff + (size >> 13 & 1)) >> 13;
  /* Beside 0.5 a float counts in steps of 2^-24, as a subnormal half does. */
  u32 subnormal = bits_from_f32(f32_from_bits(size) + 0.5f) - bits_from_f32(0.5f);
  u32 finite = size < 113U << 23 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
  return (f16)((bits >> 16 & 0x8000) | (size > 0x7f800000 ? 0x7e00 : finite));
}

/* e^x / 2^n - 1, by a minimax fit, for the integer n that is nearest to x / log(2). The low bits of
 * *power are then n. */
SCALAR_FN f32 exp_excess(f32 x, u32 *power) {
  f32 shifted = x * 1.44269504f + 0x1.8p23f, n = shifted - 0x1.8p23f;
  f32 r = x - n * 0.693359375f + n * 2.12194440e-4f;
  f32 p = ((1.38145173e-3f * r + 8.36875662e-3f) * r + 4.16683927e-2f) * r + 0.166665196f;
  *power = bits_from_f32(shifted);
  return (p * r + 0.49999994f) * (r * r) + r;
}

/* Unlike libmvec's it has no scalar path, which every masked score of a softmax would take. */
SCALAR_FN f32 exp_f32(f32 x) {
  /* A selection here would have the compiler make two copies of all that follows. */
  u32 counts = (u32)(x < -104) - 1, power, one = bits_from_f32(1);
  f32 fraction = 1 + exp_excess(f32_from_bits(bits_from_f32(x) & counts), &power);
  /* The power is applied in halves, since it can overflow or be subnormal. */
  u32 half = power >> 1 << 23;
  f32 y =
      fraction * f32_from_bits(one + half) * f32_from_bits(((power << 23) - half + one) & counts);
  return x > 89 ? f32_from_bits(0x7f800000) : y;
}

/* It works at half of the scale, where the last power of 2 does not overflow. */
SCALAR_FN f32 expm1_f32(f32 x) {
  u32 power;
  f32 excess = exp_excess(x, &power), scale = f32_from_bits((power << 23) + bits_from_f32(0.5f));
  f32 y = 2 * (excess * scale + (scale - 0.5f));
  return x < -20 ? -1 : x > 89 ? f32_from_bits(0x7f800000) : fabs(x) < 0x1p-24f ? x : y;
}

/* A minimax rational fit on [0, 3.8], within 4e-7 of the true value, relatively. */
SCALAR_FN f32 erf_f32(f32 x) {
  f32 t = x * x;
  f32 p = (((2.28763922e-4f * t + 3.34818196e-3f) * t + 5.07687442e-2f) * t + 0.183614284f) * t +
          1.12837911f;
  f32 q = ((-1.20164927e-7f * t + 2.37116346e-5f) * t + 1.00582477e-3f) * t + 1.39468685e-2f;
  f32 size = fabs(x) * p / (((q * t + 0.110348143f) * t + 0.496056646f) * t + 1);
  return copysign(((t > 14.44f) | (size > 1)) ? 1 : size, x);
}

/* A minimax rational fit on [0, 9], within 4e-7 of the true value, relatively. It is three times
 * as fast as libmvec's. */
SCALAR_FN f32 tanh_f32(f32 x) {
  f32 t = x * x;
  f32 p = (((1.33841453e-8f * t + 2.06357181e-5f) * t + 3.49745131e-3f) * t + 0.133826822f) * t + 1;
  f32 q = (((7.7901899e-7f * t + 3.288507e-4f) * t + 2.58843377e-2f) * t + 0.467160046f) * t + 1;
  /* Past 8 the quotient can round above 1, and the true value is within the bound of 1. */
  return t > 64 ? copysign(1.0f, x) : x * p / q;
}

/* While the quotient is small, float64 finds it and its product exactly. */
SCALAR_FN int has_small_quotient(f32 a, f32 b) {
  return (fabs(a) < fabs(b) * 0x1p24f) & (b * 0 == 0);
}

SCALAR_FN f32 small_fmod(f32 a, f32 b) { return copysign((f32)(a - trunc((f64)a / b) * b), a); }
SCALAR_FN f32 fmod_f32(f32 a, f32 b) {
  return has_small_quotient(a, b) ? small_fmod(a, b) : fmod(a, b);
}

#endif

SCALAR_FN f64 exp_f64(f64 x) { return exp(x); }
SCALAR_FN f64 expm1_f64(f64 x) { return expm1(x); }
SCALAR_FN f64 erf_f64(f64 x) { return erf(x); }
SCALAR_FN f64 tanh_f64(f64 x) { return tanh(x); }
SCALAR_FN f64 fmod_f64(f64 a, f64 b) { return fmod(a, b); }

SCALAR_FN f32 f32_from_bf16(bf16 x) { return f32_from_bits((u32)x << 16); }

SCALAR_FN bf16 bf16_from_f32(f32 x) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  bf16 h;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(h) : "f"(x));
  return h;
#else
  u32 bits = bits_from_f32(x);
  return (bf16)((x != x ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
}

/* Never traps: the builder reports a zero divisor, and the one overflow wraps. */
SCALAR_FN i64 floor_divide_i64(i64 a, i64 b) {
  if (b == 0) return 0;
  if (b == -1) return (i64)(0 - (u64)a);
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

/* The remainder has the sign of the divisor. The ratio goes through the exact remainder, since the
 * rounded quotient can reach an integer that the true one is just below, as in 1 // 0.1. */
#define DEFINE_FLOOR_DIVISION(suffix, T, truncated)                                 \
  SCALAR_FN T floor_ratio_##suffix(T a, T b) {                                      \
    T rest = truncated(a, b), is_over = (T)((rest != 0) & ((rest < 0) != (b < 0))); \
    T whole = rint((a - rest) / b) - is_over;                                       \
    return b == 0 ? a / b : whole;                                                  \
  }                                                                                 \
  SCALAR_FN T floor_remainder_##suffix(T a, T b) {                                  \
    T rest = truncated(a, b);                                                       \
    return ((rest != 0) & ((rest < 0) != (b < 0))) ? rest + b : rest;               \
  }
DEFINE_FLOOR_DIVISION(f32, f32, fmod_f32)
DEFINE_FLOOR_DIVISION(f64, f64, fmod_f64)

#define DEFINE_NEXT_AFTER(T, Bits)                                                  \
  SCALAR_FN T next_after_##T(T a, T b) {                                            \
    T next = T##_from_bits(bits_from_##T(a) + ((a < b) == (a > 0) ? 1 : ~(Bits)0)); \
    T from_zero = copysign(T##_from_bits(1), b);                                    \
    return ((a != a) | (b != b)) ? a + b : a == b ? b : a == 0 ? from_zero : next;  \
  }
DEFINE_NEXT_AFTER(f32, u32)
DEFINE_NEXT_AFTER(f64, u64)

SCALAR_FN i64 gcd_i64(i64 a, i64 b) {
  u64 divisor = a < 0 ? 0 - (u64)a : (u64)a, rest = b < 0 ? 0 - (u64)b : (u64)b;
  while (rest) {
    /* Many processors divide several times faster in 32 bits. */
    u64 next = (divisor | rest) >> 32 ? divisor % rest : (u32)divisor % (u32)rest;
    divisor = rest;
    rest = next;
  }
  return (i64)divisor;
}

/* The top half of the 128-bit product. */
SCALAR_FN u64 multiply_high(u64 a, u64 b) {
  u64 middle = (a >> 32) * (u32)b + ((u64)(u32)a * (u32)b >> 32);
  return (a >> 32) * (b >> 32) + (middle >> 32) + (((u32)a * (b >> 32) + (u32)middle) >> 32);
}

#define DEFINE_LOG_ADD_EXP(T)                                           \
  SCALAR_FN T log_add_exp_##T(T a, T b) {                               \
    return (a > b ? a : b) + log1p(exp_##T(a == b ? 0 : -fabs(a - b))); \
  }
DEFINE_LOG_ADD_EXP(f32)
DEFINE_LOG_ADD_EXP(f64)

/* A negative exponent truncates towards zero. */
SCALAR_FN i64 power_i64(i64 base, i64 exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  u64 result = 1, square = (u64)base;
  for (u64 rest = (u64)exponent; rest; rest >>= 1, square *= square)
    if (rest & 1) result *= square;
  return (i64)result;
}

/* The modified Bessel function of the first kind, of order 0 or 1, times exp(-|x|) if `scaled`:
 * the power series up to `split`, and Hankel's expansion beyond it. */
#define DEFINE_BESSEL(T, split, series_terms, hankel_terms)                                       \
  SCALAR_FN T bessel_##T(T x, int order, int scaled) {                                            \
    T size = fabs(x), quarter = x * x / 4, inverse = 1 / size, series = 1, hankel = 1;            \
    UNROLLED for (int k = series_terms; k > 0; k--) {                                             \
      series = 1 + series * (quarter * (T)(1.0 / (k * (k + order))));                             \
    }                                                                                             \
    UNROLLED for (int k = hankel_terms; k > 0; k--) {                                             \
      hankel = 1 + hankel * (inverse * (T)(((2 * k - 1) * (2 * k - 1) - 4 * order) / (8.0 * k))); \
    }                                                                                             \
    if (order) series *= size / 2;                                                                \
    hankel *= sqrt(inverse * (T)0.15915494309189533577);                                          \
    /* exp(x) overflows before the function does, so it is applied in halves. */                  \
    T factor = exp_##T(scaled ? -size : size / 2);                                                \
    T near = scaled ? series * factor : series;                                                   \
    T far = scaled ? hankel : inverse == 0 ? size : hankel * factor * factor;                     \
    T value = size <= split ? near : far;                                                         \
    return order ? copysign(value, x) : value;                                                    \
  }
DEFINE_BESSEL(f32, 9, 16, 10)
DEFINE_BESSEL(f64, 20, 36, 26)

/* erfinv(x) / x, for w = -log(1 - x^2): Chebyshev fits on w in [0, 6] and sqrt(w) in [2.4, 6]. */
SCALAR_FN f32 inverse_erf_ratio(f32 w) {
  const f32 centre_terms[] = {7.0794195e-10f,  -5.43665869e-09f, -2.01650975e-08f, 4.47690289e-07f,
                              -1.7616682e-06f, -1.27040252e-05f, 0.000195083113f,  -0.000836204258f,
                              -0.00573814499f, 0.241630415f,     1.62354201f};
  const f32 tail_terms[] = {1.07203385e-07f,  -6.0782615e-07f, 5.36835328e-07f,  3.45530899e-06f,
                            -1.14410576e-05f, 1.86529784e-05f, -2.9052099e-05f,  5.52194044e-05f,
                            -0.000120318184f, 0.000321304429f, -0.000868217294f, 0.00125977247f,
                            1.00949318f,      3.8397838f};
  f32 centre = 0, tail = 0, root = sqrt(fabs(w));
  UNROLLED for (int k = 0; k < 11; k++) centre = centre * (w - 3) + centre_terms[k];
  UNROLLED for (int k = 0; k < 14; k++) tail = tail * (root - 4) + tail_terms[k];
  return w < 6 ? centre : w > 40 ? w : tail;
}

SCALAR_FN f32 inverse_erf_f32(f32 x) { return x * inverse_erf_ratio(-log((1 - x) * (1 + x))); }

/* One step of Halley's method doubles the fit's digits, and more. */
SCALAR_FN f64 inverse_erf_f64(f64 x) {
  f64 size = fabs(x), y = size * inverse_erf_ratio((f32)-log((1 - x) * (1 + x)));
  f64 near = erf(y) - size, far = 1 - size - erfc(y);
  f64 step = (size < 0.5 ? near : far) * 0.88622692545275801365 * exp(y * y);
  return copysign(size == 1 ? y : y - step / (1 + y * step), x);
}

#define PI 3.14159265358979323846

/* Stirling's series at x + 8, and reflection below 0. Working in float64 absorbs the cancellation
 * around the zeros. Unlike the library's, it vectorises. */
SCALAR_FN f32 log_gamma_f32(f32 x) {
  f64 z = x > 0 ? x : 1 - (f64)x, product = 1, shifted = z < 8 ? z + 8 : z, t = 1 / shifted;
  UNROLLED for (int k = 0; k < 8; k++) product *= z + k;
  f64 u = t * t,
      series = t * (1.0 / 12 - u * (1.0 / 360 - u * (1.0 / 1260 - u * (1.0 / 1680 - u / 1188))));
  f64 stirling = (shifted - 0.5) * log(shifted) - shifted + 0.91893853320467274178 + series;
  f64 sine = fabs(sin(PI * (x - rint(x)))) / PI;
  f64 value = stirling - log((z < 8 ? product : 1) / (x > 0 ? 1 : sine));
  return ((x == 1) | (x == 2)) ? 0 : x * 0 != 0 ? fabs(x) : (f32)(x > 0 ? value : -value);
}

SCALAR_FN f64 log_gamma_f64(f64 x) { return lgamma(x); }

/* The Bernoulli number B(2k), for k from 1 to 8. */
SCALAR_FN f64 bernoulli_number(int k) {
  const f64 numbers[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                         5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
  return numbers[k - 1];
}

/* The asymptotic series at x + shift, and reflection below 0. The terms 1 / (x + k) that undo the
 * shift are summed as one fraction. */
#define DEFINE_DIGAMMA(T, shift, terms)                                        \
  SCALAR_FN T digamma_##T(T x) {                                               \
    T z = x < 0 ? 1 - x : x, above = 1, below = z, series = 0;                 \
    UNROLLED for (int k = 1; k < shift; k++) {                                 \
      above = above * (z + k) + below;                                         \
      below *= z + k;                                                          \
    }                                                                          \
    T shifted = z < shift ? z + shift : z, t = 1 / shifted;                    \
    UNROLLED for (int k = terms; k > 0; k--) {                                 \
      series = (series + (T)(bernoulli_number(k) / (2 * k))) * (t * t);        \
    }                                                                          \
    T value = log(shifted) - t / 2 - series - (z < shift ? above / below : 0); \
    T turn = x - rint(x), reflected = value - (T)PI / tan((T)PI * turn);       \
    return x < 0 ? (turn == 0 ? turn / turn : reflected) : value;              \
  }
DEFINE_DIGAMMA(f32, 5, 4)
DEFINE_DIGAMMA(f64, 10, 8)

/* The sum of (q + k)^-(n + 1) over k >= 0, for q >= 0, ended by the Euler-Maclaurin formula after
 * reach + n terms. `Real` is f64 or a vector of them. */
#define DEFINE_ZETA(name, Real)                                                       \
  SCALAR_FN Real name##_power(Real base, int exponent) {                              \
    for (; !(exponent & 1); exponent >>= 1) base *= base;                             \
    Real result = base;                                                               \
    while (exponent >>= 1) {                                                          \
      base *= base;                                                                   \
      if (exponent & 1) result *= base;                                               \
    }                                                                                 \
    return result;                                                                    \
  }                                                                                   \
  SCALAR_FN Real name(Real q, int n, int reach) {                                     \
    Real sum = name##_power(1 / q, n + 1);                                            \
    for (int k = 1; k < reach + n; k++) sum += name##_power(1 / (q + (f64)k), n + 1); \
    Real t = 1 / (q + (f64)(reach + n)), rest = 1.0 / n + t / 2, power = t * t;       \
    f64 factor = (n + 1) / 2.0;                                                       \
    UNROLLED for (int k = 1; k <= 8; k++, power *= t * t) {                           \
      rest += bernoulli_number(k) * factor * power;                                   \
      factor *= (n + 2 * k) * (n + 2 * k + 1) * (1.0 / ((2 * k + 1) * (2 * k + 2)));  \
    }                                                                                 \
    return sum + name##_power(t, n) * rest;                                           \
  }
DEFINE_ZETA(hurwitz_zeta, f64)

#define ZETA_REACH(T) (sizeof(T) == 4 ? 2 : 9)

/* What turns that sum into the nth derivative of digamma. */
SCALAR_FN f64 polygamma_factor(int n) {
  f64 factor = n & 1 ? 1 : -1;
  for (int k = 2; k <= n; k++) factor *= k;
  return factor;
}

/* For n of 1 or more. Below 0, the terms with a negative base are a difference of two sums. */
SCALAR_FN f64 polygamma(f64 x, int n, int reach) {
  if (n < 1) return 0; /* a lane past the end of the tensor */
  f64 part = x < 0 ? x - floor(x) : x, sum = hurwitz_zeta(part, n, reach), sign = n & 1 ? 1 : -1;
  if (x < 0)
    sum +=
        sign * (hurwitz_zeta(ceil(x) - x + (part == 0), n, reach) - hurwitz_zeta(1 - x, n, reach));
  return sum * polygamma_factor(n);
}

/* 64 random bits: the first half of Philox4x32-10 (Salmon et al., 2011) on the counter
 * (index, draw) under the key `seed`. `Words` is u64 or a vector of them. Only the low half of
 * each counts, and `multiply` reads no more. */
#define DEFINE_PHILOX(name, Words, multiply)                                                    \
  SCALAR_FN Words name(Words index, Words draw, Words seed) {                                   \
    Words c0 = index, c1 = index >> 32, c2 = draw, c3 = draw >> 32, k0 = seed, k1 = seed >> 32; \
    UNROLLED for (int round = 0; round < 10; round++) {                                         \
      Words p0 = multiply(c0, 0xD2511F53U), p1 = multiply(c2, 0xCD9E8D57U);                     \
      c0 = p1 >> 32 ^ c1 ^ k0;                                                                  \
      c1 = p1;                                                                                  \
      c2 = p0 >> 32 ^ c3 ^ k1;                                                                  \
      c3 = p0;                                                                                  \
      k0 += 0x9E3779B9U;                                                                        \
      k1 += 0xBB67AE85U;                                                                        \
    }                                                                                           \
    return c1 << 32 | (c0 & 0xffffffffU);                                                       \
  }
SCALAR_FN u64 multiply_low(u64 a, u32 b) { return (u64)(u32)a * b; }
DEFINE_PHILOX(philox, u64, multiply_low)

SCALAR_FN f64 open_fraction(u64 bits) { return ((f64)(bits >> 12) + 0.5) * 0x1p-52; }

/* A Poisson variate from 64 random bits: by inversion for a small rate, and otherwise by
 * transformed rejection (Hormann, 1993), for which the bits key a stream of their own. */
SCALAR_FN f64 poisson(f64 rate, u64 bits) {
  if (!(rate > 0)) return 0;
  if (rate * 0 != 0) return rate;
  if (rate < 10) {
    f64 mass = exp(-rate), rest = open_fraction(bits) - mass;
    int count = 0;
    while (rest > 0 && count < 64) rest -= mass *= rate / ++count;
    return count;
  }
  f64 b = 0.931 + 2.53 * sqrt(rate), a = 0.02483 * b - 0.059;
  for (u64 attempt = 0; attempt < 64; attempt++) {
    f64 u = open_fraction(philox(attempt, 0, bits)) - 0.5, edge = 0.5 - fabs(u);
    f64 v = open_fraction(philox(attempt, 1, bits));
    f64 count = floor((2 * a / edge + b) * u + rate + 0.43);
    if (edge >= 0.07 && v <= 0.9277 - 3.6224 / (b - 2)) return count;
    if (count < 0 || (edge < 0.013 && v > edge)) continue;
    f64 hat = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (edge * edge) + b);
    if (log(hat) <= count * log(rate) - rate - lgamma(count + 1)) return count;
  }
  return floor(rate);
}

#endif
