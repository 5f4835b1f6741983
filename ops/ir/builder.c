#include "ir/builder.h"

#include <assert.h>
#include <stdio.h>

enum { MAX_INSTRS = 1 << 16 };

static Val append(Builder *b, const Instr *instr) {
  Instr *copy = ARENA_ARRAY(&b->arena, Instr, 1);
  *copy = *instr;
  copy->builder = b;
  copy->id = (int)b->instrs.n;
  VEC_PUSH(b->instrs, copy);
  return copy;
}

void builder_start(Builder *b, const char *op) {
  *b = (Builder){.op = op};
  b->placeholder = append(b, &(Instr){.prim = P_SCALAR, .dtype = RZ_FLOAT64, .slot = NO_SLOT});
}

Val v_fail(Builder *b, rz_status status, const char *format, ...) {
  if (b->failed) return b->placeholder;
  b->failed = true;
  va_list args;
  va_start(args, format);
  error_setv(&b->error, status, format, args);
  va_end(args);
  return b->placeholder;
}

static bool admits(Builder *b, const Shape *shape) {
  if (!b->failed && !shape_is_valid(shape)) {
    bool negative = false;
    for (int i = 0; i < shape->rank; i++) negative |= shape->dim[i] < 0;
    v_fail(b, negative ? RZ_ERR_VALUE : RZ_ERR_MEMORY, "shape %s %s", shape_text(shape).text,
           negative ? "has a negative dimension" : "has too many elements");
  }
  return !b->failed;
}

Val builder_add(Builder *b, Instr instr) {
  if (b->instrs.n == MAX_INSTRS)
    v_fail(b, RZ_ERR_VALUE, "the call expands to more than %d primitives", MAX_INSTRS);
  return admits(b, &instr.shape) ? append(b, &instr) : b->placeholder;
}

void v_yield(Builder *b, Val x) { VEC_PUSH(b->results, x); }

Val v_input(Builder *b, rz_dtype dtype, const Shape *shape) {
  b->n_inputs++;
  return builder_add(b, (Instr){.prim = P_INPUT, .dtype = dtype, .shape = *shape});
}

static Val scalar_at(Builder *b, rz_dtype dtype, int slot, Word constant) {
  return builder_add(b,
                     (Instr){.prim = P_SCALAR, .dtype = dtype, .slot = slot, .constant = constant});
}

Val v_scalar(Builder *b, rz_dtype dtype) { return scalar_at(b, dtype, b->n_scalars++, (Word){}); }
Val v_int(Builder *b, int64_t value) { return scalar_at(b, RZ_INT64, NO_SLOT, (Word){.i = value}); }

Val v_float(Builder *b, double value) {
  return scalar_at(b, RZ_FLOAT64, NO_SLOT, (Word){.f = value});
}

Val v_as_number(Val x) {
  Instr number = *x;
  number.is_number = true;
  return builder_add(x->builder, number);
}

Val v_iota(Builder *b, const Shape *shape) {
  return builder_add(b, (Instr){.prim = P_IOTA, .dtype = RZ_INT64, .shape = *shape});
}

Val v_random_bits(Builder *b, const Shape *shape) {
  if (b->draws == 0) b->n_scalars += 2;
  Val seed = scalar_at(b, RZ_INT64, b->n_scalars - 2, (Word){});
  Val first_draw = scalar_at(b, RZ_INT64, b->n_scalars - 1, (Word){});
  Val draw = v_map(FN_ADD, RZ_AUTO, 2, (Val[]){first_draw, v_int(b, b->draws++)});
  Layout everywhere = {.shape = *shape};
  return v_map(FN_PHILOX, RZ_AUTO, 3,
               (Val[]){v_iota(b, shape), v_view(draw, &everywhere), v_view(seed, &everywhere)});
}

static Instr instr_of(Prim prim, int n, const Val *operands) {
  assert(n <= MAX_OPERANDS);
  Instr instr = {.prim = prim, .dtype = operands[0]->dtype, .shape = operands[0]->shape, .n_in = n};
  memcpy(instr.in, operands, sizeof(Val) * (size_t)n);
  return instr;
}

Val v_map(Fn fn, rz_dtype result, int n, const Val *operands) {
  Builder *b = operands[0]->builder;
  if (b->failed) return b->placeholder;
  rz_dtype last = operands[n - 1]->dtype;
  int found = scalar_instance_find(fn, last, result);
  if (found < 0) return v_fail(b, RZ_ERR_TYPE, "%s is not supported", dtype_name(last));
  const ScalarInstance *instance = &scalar_instances[found];
  assert(instance->arity == n);
  for (int i = 0; i < n; i++) {
    assert(operands[i]->dtype == (i ? instance->other : instance->first));
    assert(shape_equal(&operands[i]->shape, &operands[0]->shape));
  }
  Instr instr = instr_of(P_MAP, n, operands);
  instr.fn = fn;
  instr.dtype = instance->result;
  return builder_add(b, instr);
}

Val v_reduce_raw(Fn fn, Val x, Axes axes) {
  Instr instr = instr_of(P_REDUCE, 1, &x);
  instr.fn = fn;
  instr.axes = axes;
  instr.shape = shape_reduced(&x->shape, axes, true);
  return builder_add(x->builder, instr);
}

Val v_routine(RoutineSpec spec, int n, const Val *inputs, const Kind *results) {
  assert(n <= MAX_ROUTINE_INPUTS && spec.n_results <= MAX_ROUTINE_RESULTS);
  Instr instr = instr_of(P_ROUTINE, n, inputs);
  spec.n_results = MAX(spec.n_results, 1);
  instr.routine = spec;
  instr.dtype = results[0].dtype;
  instr.shape = results[0].shape;
  Val first = builder_add(inputs[0]->builder, instr);
  for (int i = 1; i < spec.n_results; i++)
    builder_add(first->builder, (Instr){.prim = P_PART,
                                        .dtype = results[i].dtype,
                                        .shape = results[i].shape,
                                        .n_in = 1,
                                        .in = {first}});
  return first;
}

Val v_part(Val routine, int number) {
  Builder *b = routine->builder;
  return b->failed ? b->placeholder : b->instrs.at[routine->id + number];
}

Val v_ask(Val sizes) {
  sizes->builder->asks = true;
  return v_view(v_stop_gradient(sizes), &(Layout){{1, {numel_of(sizes)}}, {1}});
}

Val v_deferred(Val result) {
  result->builder->defers = true;
  return result;
}

Val v_check(Val ok, Val witness, rz_status status, const char *format, ...) {
  enum { TEXT_SIZE = 160 };
  char *text = ARENA_ARRAY(&ok->builder->arena, char, TEXT_SIZE);
  va_list args;
  va_start(args, format);
  vsnprintf(text, TEXT_SIZE, format, args);
  va_end(args);
  Instr instr = instr_of(P_CHECK, 2, (Val[]){ok, witness});
  instr.check.status = status;
  instr.check.text = text;
  return builder_add(ok->builder, instr);
}

Val v_retype(Val x, const Kind *kind) {
  Instr instr = instr_of(P_RETYPE, 1, &x);
  instr.dtype = kind->dtype;
  instr.shape = kind->shape;
  return builder_add(x->builder, instr);
}

Val v_view_at(Val x, const Layout *region, int slot) {
  if (!admits(x->builder, &region->shape)) return x->builder->placeholder;
  Instr instr = instr_of(P_VIEW, 1, &x);
  instr.shape = region->shape;
  instr.region = *region;
  instr.slot = slot;
  if (slot != NO_SLOT) return builder_add(x->builder, instr);
  if (shape_equal(&region->shape, &x->shape) && layout_is_whole(region, numel_of(x))) return x;
  if (x->prim == P_VIEW && x->slot == NO_SLOT && layout_compose(region, &x->region, &instr.region))
    return v_view(x->in[0], &instr.region);
  return builder_add(x->builder, instr);
}

Val v_update_at(Val base, const Layout *region, int slot, Val value) {
  assert(base->builder->failed ||
         (value->dtype == base->dtype && shape_equal(&value->shape, &region->shape)));
  Instr instr = instr_of(P_UPDATE, 2, (Val[]){base, value});
  instr.region = *region;
  instr.slot = slot;
  return builder_add(base->builder, instr);
}

Val v_view(Val x, const Layout *region) { return v_view_at(x, region, NO_SLOT); }

Val v_update(Val base, const Layout *region, Val value) {
  return v_update_at(base, region, NO_SLOT, value);
}

Val v_custom(Val y, GradientRule rule, Axes axes, int n, const Val *inputs) {
  assert(n < MAX_OPERANDS);
  Instr instr = instr_of(P_CUSTOM, 1, &y);
  for (int i = 0; i < n; i++) instr.in[instr.n_in++] = inputs[i];
  instr.rule = rule;
  instr.axes = axes;
  return builder_add(y->builder, instr);
}

Val v_stop_gradient(Val x) { return v_custom(x, nullptr, 0, 0, nullptr); }

Val v_either(Val usual, Val faster, bool is_for_host) {
  assert(usual->builder->failed ||
         (usual->dtype == faster->dtype && shape_equal(&usual->shape, &faster->shape)));
  Instr instr = instr_of(P_EITHER, 2, (Val[]){usual, faster});
  instr.is_for_host = is_for_host;
  return builder_add(usual->builder, instr);
}
