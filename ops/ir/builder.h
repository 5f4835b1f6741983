/* Builds a recipe. The first error sticks to the builder, and from then on every function returns
 * a harmless 0-D value, so a body needs no check per line. */
#pragma once

#include "ir/recipe.h"

struct Builder {
  const char *op;
  bool failed;
  Error error;
  Arena arena;
  VEC(Instr *) instrs;
  VEC(Val) results;
  Val placeholder;
  int n_inputs, n_scalars, draws;
  bool asks, defers;
};

void builder_start(Builder *b, const char *op);
/* Ends the builder. On failure the message starts with the op's name. */
Recipe *builder_finish(Builder *b, Error *error);
/* Adds an instruction as it stands, checking only its size. */
Val builder_add(Builder *b, Instr instr);

Val v_fail(Builder *b, rz_status status, const char *format, ...) PRINTF_LIKE(3, 4);
/* Adds a result. */
void v_yield(Builder *b, Val x);

/* For an op whose shape depends on its data. While its SIZES parameter is None, the body returns
 * this; the client reads the int64 `sizes`, and calls the op again with them. */
Val v_ask(Val sizes);

/* For a result that a program can expect to cost nothing, as a view does: the op runs only when the
 * result is first used. */
Val v_deferred(Val result);

Val v_input(Builder *b, rz_dtype dtype, const Shape *shape);
/* The next of the call's scalars, an int64 or a float64. */
Val v_scalar(Builder *b, rz_dtype dtype);
Val v_int(Builder *b, int64_t value);
Val v_float(Builder *b, double value);
Val v_as_number(Val x);
Val v_iota(Builder *b, const Shape *shape);
/* 64 fresh random bits in each element. */
Val v_random_bits(Builder *b, const Shape *shape);

/* Operands are of one shape, and of dtypes that the function has an instance for. ir/arith.h has
 * the forms that broadcast and take every dtype. */
Val v_map(Fn fn, rz_dtype result, int n, const Val *operands);
Val v_reduce_raw(Fn fn, Val x, Axes axes);

typedef struct Kind {
  rz_dtype dtype;
  Shape shape;
} Kind;

/* Returns the first result; v_part gives the others. If an input or the first result is empty, the
 * routine does not run: its results are zeros, or with `updates`, its first input. */
Val v_routine(RoutineSpec spec, int n, const Val *inputs, const Kind *results);
Val v_part(Val routine, int number);

/* `ok`, failing the op at run time where it is false. `witness` is an int64 of the same shape. */
Val v_check(Val ok, Val witness, rz_status status, const char *format, ...) PRINTF_LIKE(4, 5);

/* `kind` has as many bytes as `x`. */
Val v_retype(Val x, const Kind *kind);

Val v_view(Val x, const Layout *region);
Val v_update(Val base, const Layout *region, Val value);
/* The same, at an offset that the call's scalar `slot` adds to the region's own. */
Val v_view_at(Val x, const Layout *region, int slot);
Val v_update_at(Val base, const Layout *region, int slot, Val value);

/* `y`, whose gradient goes to the `n` inputs by `rule`. The rule finds them from site->x[1] on,
 * and `axes` in site->instr. */
Val v_custom(Val y, GradientRule rule, Axes axes, int n, const Val *inputs);
Val v_stop_gradient(Val x);

/* A value with two formulas: the usual one, which gives its gradient, and a faster one, which
 * perhaps only the host has. */
Val v_either(Val usual, Val faster, bool is_for_host);
