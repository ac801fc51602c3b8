// The special functions that <math.h> lacks, in the C that C++ and OpenCL share. The text that
// includes this defines `real` and ZONO_FUNCTION.

// NOLINTBEGIN(modernize-*, readability-identifier-naming): this is C.

/// For x >= 5, erfcx(x) = 1 / (sqrt(pi) (x + t)) with this continued fraction t (Laplace).
ZONO_FUNCTION real zono_erfcx_tail(real x) {
  real tail = 0;
  for (int k = sizeof(real) == 8 ? 24 : 8; k > 0; --k) {
    tail = (real)k / 2 / (x + tail);
  }
  return tail;
}

ZONO_FUNCTION real zono_erfcx(real x) {
  return x < 5 ? exp(x * x) * erfc(x) : (real)0.56418958354775628695 / (x + zono_erfcx_tail(x));
}

/// 2 x erfcx(x) - 2 / sqrt(pi), whose terms cancel for large x.
ZONO_FUNCTION real zono_erfcx_slope(real x) {
  const real value = zono_erfcx(x);
  return x < 5 ? 2 * x * value - (real)1.12837916709551257390 : -2 * zono_erfcx_tail(x) * value;
}

/// exp(-x) I(x) of order 0 or 1 for x >= 0: the power series, or beyond 18 the asymptotic one
/// (Abramowitz and Stegun 9.6.10 and 9.7.1).
ZONO_FUNCTION real zono_scaled_bessel(real x, int order) {
  const real small = sizeof(real) == 8 ? (real)1e-15 : (real)1e-8;
  const bool is_far = x > 18;
  real term = order == 1 && !is_far ? x / 2 : 1;
  real sum = term;
  for (int k = 1; k < 36 && fabs(term) > small * sum; ++k) {
    term *= is_far ? (real)((2 * k - 1) * (2 * k - 1) - 4 * order) / ((real)(8 * k) * x)
                   : x * x / (real)(4 * k * (k + order));
    sum += term;
  }
  return is_far ? sum * (real)0.39894228040143267794 / sqrt(x) : sum * exp(-x);
}

ZONO_FUNCTION real zono_i0e(real x) { return zono_scaled_bessel(fabs(x), 0); }
ZONO_FUNCTION real zono_i1e(real x) { return copysign(zono_scaled_bessel(fabs(x), 1), x); }

typedef struct {
  real re;
  real im;
} zono_Complex;

ZONO_FUNCTION zono_Complex zono_complex(real re, real im) {
  const zono_Complex z = {re, im};
  return z;
}

ZONO_FUNCTION zono_Complex zono_times(zono_Complex a, zono_Complex b) {
  return zono_complex(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re);
}

/// The derivative of exp(-z^2) of this order, divided by exp(-z^2): Hermite's recurrence.
ZONO_FUNCTION zono_Complex zono_hermite(zono_Complex z, int order) {
  zono_Complex before = zono_complex(0, 0);
  zono_Complex now = zono_complex(1, 0);
  for (int k = 0; k < order; ++k) {
    const zono_Complex product = zono_times(z, now);
    const zono_Complex next = zono_complex(-2 * (product.re + (real)k * before.re),
                                           -2 * (product.im + (real)k * before.im));
    before = now;
    now = next;
  }
  return now;
}

/// The trapezoidal rule with steps of 1/2 for i / pi times the integral over t of
/// exp(-t^2) / (z - width t), differentiated `order` times by z. One node is `centre`. Near the
/// nodes, where the width must be 1, the derivatives go to the Gaussian, so that the pole stays
/// simple.
ZONO_FUNCTION zono_Complex zono_faddeeva_rule(zono_Complex z, real width, real centre, int order,
                                              bool is_near) {
  zono_Complex sum = zono_complex(0, 0);
  for (int side = -1; side <= 1; side += 2) {
    real t = centre + (side > 0 ? (real)0.5 : 0);
    real weight = exp(-t * t);
    real ratio = exp(-(real)side * t - (real)0.25);
    for (int node = 0; node < 14; ++node) {
      const real re = z.re - width * t;
      const real scale = 1 / (re * re + z.im * z.im);
      const zono_Complex inverse = zono_complex(re * scale, -z.im * scale);
      zono_Complex term = zono_times(zono_complex(0, weight), inverse);
      for (int k = 1; k <= order && !is_near; ++k) {
        term = zono_times(term, zono_complex(-(real)k * inverse.re, -(real)k * inverse.im));
      }
      const real factor = is_near ? zono_hermite(zono_complex(t, 0), order).re : 1;
      sum = zono_complex(sum.re + factor * term.re, sum.im + factor * term.im);
      t += (real)side / 2;
      weight *= ratio;
      ratio *= (real)0.60653065971263342360;
    }
  }
  return zono_complex(sum.re * (real)0.15915494309189533577, sum.im * (real)0.15915494309189533577);
}

/// With z = (x + i gamma) / (sqrt(2) sigma), Voigt's profile is the real part of Faddeeva's w(z),
/// over sqrt(2 pi) sigma. This is the real or, for an odd `part`, the imaginary part of its
/// derivative by x of order `part` / 2. The nodes lie either side of z, and the pole then adds
/// 2 exp(-z^2) / (1 + exp(4 pi Im z)) (Matta and Reichel, Math. Comp. 25, 1971).
ZONO_FUNCTION real zono_voigt(real x, real sigma, real gamma, real part) {
  const int order = (int)part / 2;
  const real width = sigma < 0 ? NAN : sigma * (real)1.41421356237309504880;
  const real distance = hypot(x, gamma);
  if (distance + width == 0 || distance + width == INFINITY) {
    return part == 0 && distance + width == 0 ? INFINITY : 0;
  }
  const bool is_near = distance < 9 * width;
  const real unit = is_near ? width : distance;
  const zono_Complex z = zono_complex(x / unit, gamma / unit);
  const real centre = is_near ? z.re - floor(2 * z.re) / 2 - (real)0.25 : 0;
  const zono_Complex rule = zono_faddeeva_rule(z, width / unit, centre, order, is_near);
  real value = (int)part % 2 == 0 ? rule.re : rule.im;
  const zono_Complex pole = zono_complex(x / width, gamma / width);
  if (pole.im < 6 && fabs(pole.re) < 28) {
    const real size = 2 * exp((pole.im - pole.re) * (pole.im + pole.re)) /
                      (1 + exp((real)12.5663706143591729539 * pole.im));
    const real angle = -2 * pole.re * pole.im;
    const zono_Complex residue =
        zono_times(zono_complex(size * cos(angle), size * sin(angle)), zono_hermite(pole, order));
    value += ((int)part % 2 == 0 ? residue.re : residue.im) * pow(unit / width, (real)(order + 1));
  }
  for (int k = 0; k <= order; ++k) {
    value /= unit;
  }
  return value * (real)0.56418958354775628695;
}

// NOLINTEND(modernize-*, readability-identifier-naming)
