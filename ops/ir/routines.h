/* Values made by routines, in every dtype and with their gradients. Axes are already checked and
 * non-negative. Indices are int64; one that is out of range reads as 0 and writes nothing, so an op
 * that must refuse it uses v_checked_index first. */
#pragma once

#include "ir/arith.h"

/* [batch, m, k] times [batch, k, n]. */
Val v_bmm(Val x, Val y);

/* Any integer dtype as int64 in [0, size), failing the op for one outside that range. With `wraps`,
 * a negative one counts from the end. */
Val v_checked_index(Val index, int64_t size, bool wraps);

/* x with `axis` replaced by the axes of `index`. */
Val v_gather(Val x, int axis, Val index);
/* The elements at row-major positions. */
Val v_take(Val x, Val positions);
/* The row-major positions in `shape` that `index`, of the same rank, names along `axis`. */
Val v_positions_along(const Shape *shape, int axis, Val index);
/* The number of stretches in those positions, no two of which can name the same one. */
int64_t stretches_along(int axis, Val index);
/* v_take, for positions that are that many such stretches. */
Val v_take_apart(Val x, Val positions, int64_t stretches);

/* `base` with `updates`, which are shaped as v_gather's result, folded in. FN_COPY overwrites, and
 * the last of equal indices wins. The others are FN_ADD and, on reals, FN_MUL, FN_MAX and FN_MIN.
 */
Val v_scatter(Fn fn, Val base, int axis, Val index, Val updates);
/* The same at row-major positions. */
Val v_put(Fn fn, Val base, Val positions, Val updates);
Val v_put_apart(Fn fn, Val base, Val positions, Val updates, int64_t stretches);

/* The running fold along an axis: FN_ADD or, on reals and with no gradient, FN_MUL, FN_MAX or
 * FN_LOGADDEXP.
 */
Val v_scan(Fn fn, Val x, int axis);

/* Integers that sort as the real values do, with NaN last. With `descending`, the other way. */
Val v_sort_keys(Val x, bool descending);
/* The positions along `axis` of the `count` keys that a stable sort puts at `first` and after. */
Val v_sorted_positions(Val keys, int axis, int64_t first, int64_t count);
/* The same for [rows, n] keys, where the int64 [rows, 1] `first` is in [0, n - count]. */
Val v_sorted_windows(Val keys, Val first, int64_t count);
/* The real x in order along an axis, with the gradient of the usual formula for that. This sorts
 * the values themselves, which orders -0.0 below 0.0 and keeps no NaN's payload. */
Val v_sorted_values(Val x, int axis, bool descending, Val usual);
/* The row-major positions of a mask's first `count` true elements, and then zeros. */
Val v_true_positions(Val mask, int64_t count);
/* What SORT_SWAPS makes of the flat `targets`: on the host by that, and elsewhere by `anywhere`. */
Val v_swapped(Val targets, Val anywhere);
