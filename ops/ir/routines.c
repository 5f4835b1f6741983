#include "ir/routines.h"

#include <inttypes.h>
#include <math.h>

enum { MOVE_COST = 8, SORT_COST = 100 };

static Val bmm_gradient(const Site *s, int k) {
  Val adjoint = v_swap_axes(v_conj(s->x[1 - k]), 1, 2);
  return k ? v_bmm(adjoint, s->g) : v_bmm(s->g, adjoint);
}

Val v_bmm(Val x, Val y) {
  if (x->builder->failed) return x->builder->placeholder;
  int64_t batch = x->shape.dim[0], m = x->shape.dim[1], k = x->shape.dim[2], n = y->shape.dim[2];
  if (!is_inexact(x)) {
    Val terms = v_mul(v_reshape(x, &(Shape){4, {batch, m, k, 1}}),
                      v_reshape(y, &(Shape){4, {batch, 1, k, n}}));
    return v_drop_axes(v_sum(terms, 1U << 2), 1U << 2);
  }
  if (MAX(MAX(batch, m), MAX(k, n)) > INT32_MAX)
    return v_fail(x->builder, RZ_ERR_VALUE, "a matrix dimension is above %d", INT32_MAX);
  double products = (double)numel_of(x) * (double)n;
  double cost = products * (double)dtype_size(x->dtype) / 10 +
                fmin(products, (double)(bytes_of(x) + bytes_of(y)));
  return v_routine((RoutineSpec){ROUTINE_MATMUL, .rule = bmm_gradient, .cost = cost}, 2,
                   (Val[]){x, y}, &(Kind){x->dtype, {3, {batch, m, n}}});
}

Val v_checked_index(Val index, int64_t size, bool wraps) {
  Builder *b = index->builder;
  if (!dtype_in(index->dtype, INTEGERS))
    return v_cast(
        v_fail(b, RZ_ERR_TYPE, "an index is %s, but must be an integer", dtype_name(index->dtype)),
        RZ_INT64);
  Val given = v_stop_gradient(v_cast(index, RZ_INT64));
  Val at = wraps ? v_binary(FN_WRAP, given, v_int(b, size)) : given;
  Val ok = v_binary(FN_BELOW, at, v_int(b, size));
  return v_only(
      v_check(ok, given, RZ_ERR_INDEX, "an index is out of range for size %" PRId64, size), at);
}

/* [the axes before, `size`, the axes after]. A 0-D tensor counts as one element along axis 0. */
static Shape around(Val x, int axis, int64_t size) {
  Shape shape = {3, {1, size, 1}};
  for (int i = 0; i < x->shape.rank; i++)
    if (i != axis) shape.dim[i < axis ? 0 : 2] *= x->shape.dim[i];
  return shape;
}

static Val with_middle(Val x, int axis) {
  Shape shape = around(x, axis, length_of(x, axis));
  return v_reshape(x, &shape);
}

static Val scattered(Fn fn, Val base, int axis, Val index, Val updates, int64_t stretches);

static Val gather_gradient(const Site *s, int k) {
  if (k) return nullptr;
  return scattered(FN_ADD, v_full_like(s->x[0], 0), 1, s->x[1], s->g, s->instr->routine.attrs[1]);
}

static Val gathered(Val x, int axis, Val index, int64_t stretches) {
  int rank = MAX(x->shape.rank, 1) - 1 + index->shape.rank;
  if (rank > MAX_RANK)
    v_fail(x->builder, RZ_ERR_VALUE, "the result would have over %d dimensions", MAX_RANK);
  if (x->builder->failed) return x->builder->placeholder;
  Shape shape = {rank};
  for (int i = 0; i < rank; i++)
    shape.dim[i] = i < axis                       ? x->shape.dim[i]
                   : i < axis + index->shape.rank ? index->shape.dim[i - axis]
                                                  : x->shape.dim[i + 1 - index->shape.rank];
  Kind result = {x->dtype, around(x, axis, numel_of(index))};
  double cost = MOVE_COST * (double)result.shape.dim[0] * (double)result.shape.dim[1] *
                (double)result.shape.dim[2];
  return v_reshape(v_routine((RoutineSpec){ROUTINE_GATHER, {0, stretches}, gather_gradient, cost},
                             2, (Val[]){with_middle(x, axis), v_flatten(index)}, &result),
                   &shape);
}

Val v_gather(Val x, int axis, Val index) { return gathered(x, axis, index, 0); }
Val v_take(Val x, Val positions) { return v_take_apart(x, positions, 0); }

Val v_take_apart(Val x, Val positions, int64_t stretches) {
  return gathered(v_flatten(x), 0, positions, stretches);
}

int64_t stretches_along(int axis, Val index) { return around(index, axis, 1).dim[0]; }

Val v_positions_along(const Shape *shape, int axis, Val index) {
  Builder *b = index->builder;
  if (shape->rank == 0 || b->failed) return index;
  Layout others = layout_dense(shape);
  int64_t stride = others.stride[axis];
  others.stride[axis] = 0;
  others.shape = index->shape;
  /* An empty `shape` has no positions to view, and none is needed. */
  Val start = shape_numel(shape) ? v_view(v_iota(b, shape), &others) : v_int(b, 0);
  return v_add(start, stride == 1 ? index : v_mul(index, v_int(b, stride)));
}

static Val counts(Val in_base, Val index, Val in_updates) {
  return v_scatter(FN_ADD, v_cast(in_base, RZ_INT64), 1, index, v_cast(in_updates, RZ_INT64));
}

static Val scatter_gradient(const Site *s, int k) {
  Val base = s->x[0], index = s->x[1], updates = s->x[2], own = s->x[k];
  Fn fn = (Fn)s->instr->routine.attrs[0];
  int64_t stretches = s->instr->routine.attrs[1];
  if (k == 1) return nullptr;
#define AT_OPERAND(x) (k ? v_gather(x, 1, index) : (x))
  if (fn == FN_ADD) return AT_OPERAND(s->g);
  if (fn == FN_COPY && k == 0)
    return scattered(FN_COPY, s->g, 1, index, v_full_like(updates, 0), stretches);
  if (fn == FN_COPY) {
    Val order = v_compact(v_iota(index->builder, &index->shape), numel_of(index));
    Val slots = v_expand(v_const(order, 0), &(Shape){1, {base->shape.dim[1]}});
    Val won = v_eq(v_take(v_put_apart(FN_COPY, slots, index, order, stretches), index), order);
    return v_only(v_reshape(won, &(Shape){2, {numel_of(index), 1}}), AT_OPERAND(s->g));
  }
  if (fn == FN_MUL) {
    Val base_is_0 = v_equals(base, 0), update_is_0 = v_equals(updates, 0), one = v_const(base, 1);
    Val product = v_scatter(FN_MUL, v_where(base_is_0, one, base), 1, index,
                            v_where(update_is_0, one, updates));
    return v_mul(AT_OPERAND(s->g),
                 v_product_without(own, AT_OPERAND(product),
                                   AT_OPERAND(counts(base_is_0, index, update_is_0))));
  }
  Val ties =
      v_cast(counts(v_eq(base, s->y), index, v_eq(updates, v_gather(s->y, 1, index))), s->g->dtype);
  return v_only(v_eq(own, AT_OPERAND(s->y)),
                AT_OPERAND(v_binary(is_inexact(ties) ? FN_DIV : FN_FLOOR_DIV, s->g, ties)));
}

static Val as_working(Val x) { return x->dtype == RZ_BOOL ? v_cast(x, RZ_INT32) : v_widen(x); }

static Val scattered(Fn fn, Val base, int axis, Val index, Val updates, int64_t stretches) {
  if (base->builder->failed) return base->builder->placeholder;
  if (fn == FN_ADD && is_complex(base))
    return v_complex(v_scatter(fn, v_real(base), axis, index, v_real(updates)),
                     v_scatter(fn, v_imag(base), axis, index, v_imag(updates)));
  if (fn != FN_COPY && is_complex(base))
    return v_fail(base->builder, RZ_ERR_TYPE, "complex numbers can only be assigned or added");
  Shape shape = around(base, axis, numel_of(index));
  Val inputs[] = {with_middle(base, axis), v_flatten(index), v_reshape(updates, &shape)};
  for (int i = 0; i < 3 && fn != FN_COPY; i += 2) inputs[i] = as_working(inputs[i]);
  RoutineSpec spec = {ROUTINE_SCATTER,
                      {fn, stretches},
                      scatter_gradient,
                      MOVE_COST * (double)numel_of(updates),
                      .updates = true};
  return v_cast(v_reshape(v_routine(spec, 3, inputs, &(Kind){inputs[0]->dtype, inputs[0]->shape}),
                          &base->shape),
                base->dtype);
}

Val v_scatter(Fn fn, Val base, int axis, Val index, Val updates) {
  return scattered(fn, base, axis, index, updates, 0);
}

Val v_put(Fn fn, Val base, Val positions, Val updates) {
  return v_put_apart(fn, base, positions, updates, 0);
}

Val v_put_apart(Fn fn, Val base, Val positions, Val updates, int64_t stretches) {
  return v_reshape(scattered(fn, v_flatten(base), 0, positions, updates, stretches), &base->shape);
}

static Val sum_scan_gradient(const Site *s, int k) {
  return v_flip(v_scan(FN_ADD, v_flip(s->g, 2), 1), 2);
}

Val v_scan(Fn fn, Val x, int axis) {
  if (length_of(x, axis) == 1) return fn == FN_ADD ? x : v_stop_gradient(x);
  if (is_complex(x)) return v_complex(v_scan(fn, v_real(x), axis), v_scan(fn, v_imag(x), axis));
  Val input = as_working(with_middle(x, axis));
  RoutineSpec spec = {ROUTINE_SCAN,
                      {fn},
                      fn == FN_ADD ? sum_scan_gradient : nullptr,
                      (fn == FN_LOGADDEXP ? SORT_COST : MOVE_COST) * (double)numel_of(x)};
  return v_cast(
      v_reshape(v_routine(spec, 1, &input, &(Kind){input->dtype, input->shape}), &x->shape),
      x->dtype);
}

static Val inverted_if(bool inverts, Val key) {
  return inverts ? v_binary(FN_XOR, key, v_const(key, -1)) : key;
}

Val v_sort_keys(Val x, bool descending) {
  x = v_stop_gradient(as_working(x));
  /* Adding 0 turns -0.0 into 0.0. */
  return inverted_if(descending, is_inexact(x) ? v_unary(FN_ORDER, v_plus(x, 0)) : x);
}

/* `windows` is for SORT_WINDOWS. */
static Val sorted(SortForm form, Val keys, int axis, int64_t first, int64_t count, Val windows) {
  if (keys->builder->failed) return keys->builder->placeholder;
  int last = keys->shape.rank - 1;
  Val turned = v_swap_axes(keys, axis, last);
  Shape shape = turned->shape;
  shape.dim[last] = count;
  int64_t rows = around(turned, last, 1).dim[0];
  Val inputs[] = {v_reshape(turned, &(Shape){2, {rows, turned->shape.dim[last]}}), windows};
  double cost = (form >= SORT_TRUE_FIRST ? MOVE_COST : SORT_COST) * (double)numel_of(keys);
  Val result =
      v_routine((RoutineSpec){ROUTINE_SORT, {first, form}, .cost = cost}, windows ? 2 : 1, inputs,
                &(Kind){form == SORT_KEYS ? keys->dtype : RZ_INT64, {2, {rows, count}}});
  return v_swap_axes(v_reshape(result, &shape), axis, last);
}

Val v_sorted_positions(Val keys, int axis, int64_t first, int64_t count) {
  if (keys->shape.rank == 0 || (count == 1 && length_of(keys, axis) == 1))
    return v_expand(v_int(keys->builder, 0), &keys->shape);
  return sorted(SORT_POSITIONS, keys, axis, first, count, nullptr);
}

Val v_sorted_windows(Val keys, Val first, int64_t count) {
  return sorted(SORT_WINDOWS, keys, 1, 0, count, first);
}

Val v_sorted_values(Val x, int axis, bool descending, Val usual) {
  if (length_of(x, axis) == 1) return usual;
  Val wide = v_stop_gradient(as_working(x));
  Val keys = inverted_if(descending, is_inexact(x) ? v_unary(FN_ORDER, wide) : wide);
  keys = inverted_if(descending, sorted(SORT_KEYS, keys, axis, 0, length_of(x, axis), nullptr));
  return v_either(usual, v_cast(is_inexact(x) ? v_unary(FN_ORDER, keys) : keys, x->dtype), false);
}

Val v_swapped(Val targets, Val anywhere) {
  return v_either(anywhere, sorted(SORT_SWAPS, targets, 0, 0, numel_of(targets), nullptr), true);
}

Val v_true_positions(Val mask, int64_t count) {
  return sorted(SORT_TRUE_FIRST, v_flatten(mask), 0, 0, count, nullptr);
}
