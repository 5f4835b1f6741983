/* Formulas that several families use. Each is defined in the file named above it. */
#pragma once

#include "ir/matrices.h"

struct In;

/* activation.c */
#define SELU_SCALE 1.0507009873554805
#define SELU_ALPHA 1.6732632423543772
Val v_sigmoid(Val x);
Val v_log_sigmoid(Val x);
/* Applies the activation that a string argument names, with its default parameters. */
Val v_named_activation(Val x, const struct In *name);

/* norm.c: the p-norm of an inexact x over `axes`, which stay at size 1. Its gradient at 0 is 0. */
Val v_vector_norm(Val x, double p, Axes axes);

/* dropout.c */
/* Zeroes each element with probability p, which is in [0, 1], and scales the rest up to match. */
Val v_dropout(Val x, double p);

/* elementary.c */
/* An exponential, logarithm, root, or circular or hyperbolic function, of a real or complex x. */
Val v_elementary(Fn fn, Val x);

/* logic.c */
Val v_isfinite(Val x);
/* The tolerances are 0-D. */
Val v_isclose(Val x, Val y, Val rtol, Val atol, bool equal_nan);

/* random.c */
/* Uniform in [0, 1) with the precision of a float dtype, in that dtype's working dtype. */
Val v_uniform(Builder *b, const Shape *shape, rz_dtype dtype);

/* reduction.c */
Val v_mean(Val x, Axes axes);
/* x as [results, elements of `axes`]. */
Val v_rows(Val x, Axes axes);
/* Gives one value for each of v_rows' rows the shape of a reduction of `x`. */
Val v_as_reduced(Val values, Val x, Axes axes, bool keepdim);

/* scan.c */
Val v_cumprod(Val x, int axis);

/* search.c */
/* Whether each element differs from the one before it along `axis`; true for the first. */
Val v_run_starts(Val x, int axis);
/* The number of true elements, as a 0-D int64. */
Val v_count(Val mask);

/* gather.c */
Val v_take_along(Val x, int axis, Val index);

/* softmax.c */
Val v_softmax(Val x, Axes axes);
Val v_log_softmax(Val x, Axes axes);

/* unary.c */
/* `y`, through which `x` gets a gradient of zero and not a missing one. */
Val v_flat(Val y, Val x);
/* A real x within bounds of its dtype, either of which may be NULL. NaN stays. */
Val v_clip(Val x, Val low, Val high);
/* The nearest integer, or with a tie the even one; of each part, if x is complex. */
Val v_rint(Val x);
