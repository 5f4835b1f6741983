/* Ops that find and count elements. */
#include <inttypes.h>

#include "defs/define.h"

Val v_count(Val mask) {
  Val ones = v_compact(mask, numel_of(mask));
  return v_cast(v_drop_axes(v_sum(ones, all_axes(mask)), all_axes(mask)), RZ_INT64);
}

/* For each element, the number of true ones up to and with it, less one. */
static Val ordinals(Val mask, int axis) {
  return v_plus(v_scan(FN_ADD, v_cast(mask, RZ_INT64), axis), -1);
}

Val v_run_starts(Val x, int axis) {
  int64_t n = length_of(x, axis);
  Val everywhere = v_expand(v_cast(v_int(x->builder, 1), RZ_BOOL), &x->shape);
  if (n < 2 || x->builder->failed) return everywhere;
  Layout later = narrowed(&x->shape, axis, 1, n - 1);
  return v_update(everywhere, &later, v_not(v_eq(v_view(x, &later), v_narrow(x, axis, 0, n - 1))));
}

static Val masked_select(Builder *b, const In *in) {
  Val both[] = {in[0].val, in[1].val};
  v_broadcast(2, both);
  return is_none(&in[2]) ? v_ask(v_count(both[1]))
                         : v_take(both[0], v_true_positions(both[1], in_size(b, &in[2], 0)));
}

static Val nonzero(Builder *b, const In *in) {
  Val mask = v_cast(in[0].val, RZ_BOOL), columns[MAX_RANK];
  if (is_none(&in[1])) return v_ask(v_count(mask));
  int64_t count = in_size(b, &in[1], 0);
  if (mask->shape.rank == 0) return v_expand(v_int(b, 0), &(Shape){2, {count, 0}});
  Val rest = v_reshape(v_true_positions(mask, count), &(Shape){2, {count, 1}});
  for (int axis = mask->shape.rank - 1; axis > 0; axis--) {
    Val size = v_int(b, mask->shape.dim[axis]), before = v_binary(FN_FLOOR_DIV, rest, size);
    columns[axis] = v_sub(rest, v_mul(before, size));
    rest = before;
  }
  columns[0] = rest;
  return v_concat(mask->shape.rank, columns, 1);
}

/* Numbers the keys of each row from 0, in order, giving equal keys one number. */
static Val dense_ranks(Val keys) {
  Val positions = v_sorted_positions(keys, 1, 0, length_of(keys, 1));
  Val numbers = ordinals(v_run_starts(v_take_along(keys, 1, positions), 1), 1);
  return v_put(FN_COPY, v_full_like(numbers, 0), v_positions_along(&keys->shape, 1, positions),
               numbers);
}

/* One key for each column of [width, n], in dictionary order. Each round merges rows in pairs. */
static Val dictionary_keys(Val columns) {
  Builder *b = columns->builder;
  int64_t width = length_of(columns, 0), n = length_of(columns, 1);
  Val zeros = v_expand(v_int(b, 0), &(Shape){2, {1, n}}),
      keys = width ? v_sort_keys(columns, false) : zeros;
  if (width > 1 && n > INT32_MAX)
    return v_fail(b, RZ_ERR_VALUE, "the axis has over %d slices", INT32_MAX);
  for (; width > 1 && !b->failed; width = (width + 1) / 2) {
    Val ranks = v_concat(1 + (int)(width % 2), (Val[]){dense_ranks(keys), zeros}, 0);
    Val pairs = v_reshape(ranks, &(Shape){3, {(width + 1) / 2, 2, n}});
    keys = v_drop_axes(
        v_add(v_mul(v_narrow(pairs, 1, 0, 1), v_int(b, n)), v_narrow(pairs, 1, 1, 1)), 2);
  }
  return v_flatten(keys);
}

typedef struct Wanted {
  bool sorts, index, inverse, counts;
  const In *axis, *dtype, *sizes;
} Wanted;

static Val distinct(Builder *b, Val given, Wanted wanted) {
  Val x = v_stop_gradient(is_none(wanted.axis) || !given->shape.rank ? v_flatten(given) : given);
  int axis = in_axis(b, wanted.axis, x->shape.rank);
  rz_dtype dtype = in_index_dtype(b, wanted.dtype);
  if (b->failed) return x;
  int64_t n = length_of(x, axis);
  Val columns = v_rows(x, 1U << axis);
  Val order = wanted.sorts ? v_sorted_positions(dictionary_keys(columns), 0, 0, n)
                           : v_iota(b, &(Shape){1, {n}});
  Val in_order = wanted.sorts ? v_gather(columns, 1, order) : columns;
  bool has_elements = length_of(columns, 0) == 1;
  if (has_elements && wanted.sorts) in_order = v_sorted_values(columns, 1, false, in_order);
  Val starts = v_run_starts(in_order, 1);
  starts = has_elements ? v_flatten(starts)
                        : v_or(v_flatten(v_reduce(FN_MAX, starts, 1)),
                               v_equals(v_iota(b, &order->shape), 0));
  if (is_none(wanted.sizes) && given->shape.rank) return v_ask(v_count(starts));

  int64_t count = given->shape.rank ? in_size(b, wanted.sizes, 0) : 1;
  Val firsts = v_true_positions(starts, count),
      index = wanted.sorts ? v_take(order, firsts) : firsts;
  Val ends = v_concat(2, (Val[]){firsts, v_expand(v_int(b, n), &(Shape){1, {1}})}, 0);
  Val inverse = wanted.sorts ? v_put(FN_COPY, v_full_like(order, 0), order, ordinals(starts, 0))
                             : ordinals(starts, 0);
  /* Equal floats can differ in sign, and the first of them is the one to give. */
  bool is_sorted = has_elements && !is_inexact(x);
  Val results[] = {is_sorted ? v_gather(v_reshape(in_order, &x->shape), axis, firsts)
                             : v_gather(x, axis, index),
                   wanted.index ? index : nullptr, wanted.inverse ? inverse : nullptr,
                   wanted.counts ? v_sub(v_narrow(ends, 0, 1, count), firsts) : nullptr};
  for (size_t i = 0; i < COUNT_OF(results); i++)
    if (results[i])
      v_yield(b, v_drop_axes(i ? v_cast(results[i], dtype) : results[i], given->shape.rank == 0));
  return nullptr;
}

static Val unique(Builder *b, const In *in) {
  return distinct(b, in[0].val, (Wanted){true, in[1].i, in[2].i, in[3].i, &in[4], &in[5], &in[7]});
}

static Val unique_consecutive(Builder *b, const In *in) {
  return distinct(b, in[0].val, (Wanted){false, false, in[1].i, in[2].i, &in[3], &in[4], &in[5]});
}

/* A binary search, with every value taking each step together. */
static Val searchsorted(Builder *b, const In *in) {
  Val sequence = v_stop_gradient(in[0].val), values = in[1].val, sorter = in[5].val;
  int last = sequence->shape.rank - 1;
  if (last < 0) return v_fail(b, RZ_ERR_VALUE, "sorted_sequence must be at least 1-D");
  Shape rows = shape_reduced(&sequence->shape, 1U << last, false),
        theirs = shape_reduced(&values->shape, 1U << last, false);
  if (last && (values->shape.rank != last + 1 || !shape_equal(&rows, &theirs)))
    return v_fail(b, RZ_ERR_VALUE, "values has shape %s, whose leading axes are not those of %s",
                  shape_text(&values->shape).text, shape_text(&sequence->shape).text);
  if (sorter && !shape_equal(&sorter->shape, &sequence->shape))
    return v_fail(b, RZ_ERR_VALUE, "sorter must have the shape of sorted_sequence");
  bool right =
      is_none(&in[4]) ? in[3].i : in_choice(b, &in[4], (const char *[]){"left", "right", nullptr});
  if (in[3].i && !right) return v_fail(b, RZ_ERR_VALUE, "side is \"left\", but right is True");
  int64_t n = length_of(sequence, last);
  if (sorter) sequence = v_take_along(sequence, last, v_checked_index(sorter, n, false));
  if (sequence->dtype != values->dtype) {
    rz_dtype common = is_inexact(sequence) || is_inexact(values) ? RZ_FLOAT64 : RZ_INT64;
    sequence = v_cast(sequence, common);
    values = v_cast(values, common);
  }
  Val zeros = v_expand(v_int(b, 0), &values->shape),
      start = last ? v_positions_along(&sequence->shape, last, zeros) : zeros;
  /* The last element before the answer is `at`, or one of the `span` after it. */
  Val before = v_plus(start, -1), at = before;
  for (int64_t span = n, half; span > 0; span -= half) {
    half = MAX(span / 2, 1);
    Val next = v_add(at, v_int(b, half)), probe = v_take(sequence, next);
    at = v_where(right ? v_le(probe, values) : v_lt(probe, values), next, at);
  }
  Val place = v_where(v_isnan(values), v_int(b, n), v_sub(at, before));
  return v_cast(place, in[2].i ? RZ_INT32 : RZ_INT64);
}

/* The given range, or with 0 and 0, that of the finite elements. */
static void histogram_range(Builder *b, const In *in, Val *low, Val *high) {
  Val x = v_stop_gradient(v_flatten(v_inexact(v_widen(in[0].val))));
  if (in[1].i < 1 || in[1].i > INT32_MAX)
    v_fail(b, RZ_ERR_VALUE, "bins is %" PRId64 ", but must be from 1 to %d", in[1].i, INT32_MAX);
  if (!(in[2].f <= in[3].f) || isinf(in[2].f) || isinf(in[3].f))
    v_fail(b, RZ_ERR_VALUE, "min and max must be finite, and in order");
  *low = v_float(b, in[2].f);
  *high = v_float(b, in[3].f);
  if (in[2].f == 0 && in[3].f == 0) {
    if (!is_inexact(in[0].val)) x = v_cast(v_flatten(in[0].val), RZ_FLOAT64);
    Val is_finite = v_lt(v_abs(x), v_const(x, INFINITY));
    *low = v_cast(v_drop_axes(v_reduce(FN_MIN, v_where(is_finite, x, v_const(x, INFINITY)), 1), 1),
                  RZ_FLOAT64);
    *high =
        v_cast(v_drop_axes(v_reduce(FN_MAX, v_where(is_finite, x, v_const(x, -INFINITY)), 1), 1),
               RZ_FLOAT64);
  }
  Val margin = v_only(v_eq(*low, *high), v_float(b, 0.5));
  *low = v_sub(*low, margin);
  *high = v_add(*high, margin);
}

static Val histogram(Builder *b, const In *in) {
  Val x = v_cast(in[0].val, RZ_FLOAT64), weight = in[4].val, low, high;
  histogram_range(b, in, &low, &high);
  if (weight && !shape_equal(&weight->shape, &x->shape))
    return v_fail(b, RZ_ERR_VALUE, "weight must have the shape of input");
  Val bins = v_float(b, (double)in[1].i), width = v_sub(high, low);
  Val bin = v_binary(FN_MIN, v_div(v_mul(v_sub(x, low), bins), width), v_plus(bins, -1));
  bin = v_cast(v_cast(v_where(v_and(v_le(low, x), v_le(x, high)), bin, v_float(b, -1)), RZ_INT32),
               RZ_INT64);
  Val amounts = weight ? v_cast(weight, RZ_FLOAT64) : v_full_like(bin, 1);
  Val counts = v_stop_gradient(
      v_put(FN_ADD, v_expand(v_const(amounts, 0), &(Shape){1, {in[1].i}}), bin, amounts));
  if (!in[5].i) return weight ? v_cast(counts, RZ_FLOAT32) : counts;
  counts = v_cast(counts, RZ_FLOAT64);
  return v_cast(v_div(v_mul(counts, bins), v_mul(v_sum(counts, 1), width)), RZ_FLOAT32);
}

static Val histogram_bin_edges(Builder *b, const In *in) {
  Val low, high;
  histogram_range(b, in, &low, &high);
  Val steps = v_cast(v_iota(b, &(Shape){1, {in[1].i + 1}}), RZ_FLOAT64);
  return v_cast(v_add(low, v_div(v_mul(steps, v_sub(high, low)), v_float(b, (double)in[1].i))),
                RZ_FLOAT32);
}

#define INDEX_DTYPE DTYPE(dtype, OR_STRING("int64"))
#define BINS TENSOR(input), INT(bins, OR_INT(100)), FLOAT(min, OR_FLOAT(0)), FLOAT(max, OR_FLOAT(0))

static const Op ops[] = {
    {"masked_select", masked_select, ANY_DTYPE,
     "The elements where the mask holds. It waits for their number.",
     PARAMS(TENSOR(x), TENSOR(mask, .dtypes = BOOLS), SIZES)},
    {"nonzero", nonzero, ANY_DTYPE,
     "One row of indices for each element that is not 0. It waits for their number.",
     PARAMS(TENSOR(x), SIZES), NO_GRADIENT, .python = "_private.nonzero",
     .zero_d = "rows of no indices"},
    {"unique", unique, ORDERED,
     "The distinct elements or slices, in order. It waits for their number.",
     PARAMS(TENSOR(x), BOOL(return_index, OR_FALSE), BOOL(return_inverse, OR_FALSE),
            BOOL(return_counts, OR_FALSE), INT(axis, OR_NONE), INDEX_DTYPE, BOOL(sorted, OR_TRUE),
            SIZES),
     .returns = RETURNS_TUPLE, NO_GRADIENT, .zero_d = "0-D in, 0-D out"},
    {"unique_consecutive", unique_consecutive, ORDERED,
     "The first of each run of equal elements or slices. It waits for their number.",
     PARAMS(TENSOR(x), BOOL(return_inverse, OR_FALSE), BOOL(return_counts, OR_FALSE),
            INT(axis, OR_NONE), INDEX_DTYPE, SIZES),
     .returns = RETURNS_TUPLE, NO_GRADIENT, .zero_d = "0-D in, 0-D out"},
    {"searchsorted", searchsorted, REALS, "Where each value would go in a sorted sequence.",
     PARAMS(TENSOR(sorted_sequence), TENSOR(values), BOOL(out_int32, OR_FALSE),
            BOOL(right, OR_FALSE), STRING(side, OR_NONE, KEYWORD),
            TENSOR(sorter, OR_NONE, KEYWORD)),
     NO_GRADIENT, .python = "searchsorted", .zero_d = "0-D values give 0-D"},
    {"histogram", histogram, REALS, "How many elements fall in each of equal bins.",
     PARAMS(BINS, TENSOR(weight, OR_NONE), BOOL(density, OR_FALSE)), NO_GRADIENT},
    {"histogram_bin_edges", histogram_bin_edges, REALS, "The edges of histogram's bins.",
     PARAMS(BINS), NO_GRADIENT},
};
FAMILY(search, ops, "takes 0-D; the result is 1-D");
