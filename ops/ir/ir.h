/* Primitives: what op bodies are built from and what gradients are defined on. */
#pragma once

#include "core/error.h"
#include "core/routine.h"

typedef struct Builder Builder;
/* An immutable value, named by the instruction that makes it. */
typedef const struct Instr *Val;

enum { MAX_OPERANDS = 5, NO_SLOT = -1 };

typedef enum Prim {
  P_INPUT,   /* a tensor argument */
  P_SCALAR,  /* a 0-D int64 or float64, from `slot` of the call's scalars or else `constant` */
  P_IOTA,    /* int64; each element is its own row-major position */
  P_BLANK,   /* memory as it was found, for a chain of updates that overwrites all of it */
  P_MAP,     /* a scalar function of operands of one shape */
  P_CHECK,   /* in[0], a bool; the op fails if any is false, and names in[1] there */
  P_REDUCE,  /* folds `axes` with a scalar function, leaving them of size 1 */
  P_VIEW,    /* in[0] in row-major order, read through `region` */
  P_RETYPE,  /* the bytes of in[0] as another dtype, between complex numbers and their parts */
  P_UPDATE,  /* in[0] with `region` replaced by in[1] */
  P_ROUTINE, /* a routine's first result */
  P_PART,    /* a further result of in[0], a routine; they follow it directly, in order */
  P_CUSTOM,  /* in[0], but gradients go to the other operands, by `rule` */
  P_EITHER,  /* in[1] for the value, and its equal in[0] for gradients */
} Prim;

/* What a gradient rule sees of one instruction. */
typedef struct Site {
  Val instr;           /* for its attributes only */
  Val x[MAX_OPERANDS]; /* its operands */
  Val y, g;            /* its result, and the gradient of that */
  /* All of a routine's results and their gradients. Some gradients, even `g`, may be NULL. */
  Val results[MAX_ROUTINE_RESULTS], grads[MAX_ROUTINE_RESULTS];
} Site;

/* The gradient of operand `k`, or NULL if it has none. */
typedef Val (*GradientRule)(const Site *site, int k);

typedef struct RoutineSpec {
  Routine routine;
  int64_t attrs[ROUTINE_ATTRS];
  GradientRule rule; /* or NULL */
  double cost;       /* in additions, roughly */
  bool updates;      /* the first result starts as the first input, and is changed in place */
  /* While nothing needs its further results, it runs with an attrs[0] of 0, which omits them. */
  bool has_optional_parts;
  int n_results;
} RoutineSpec;

typedef struct Instr {
  Builder *builder; /* while building */
  int id;           /* the position among the builder's or the recipe's instructions */
  Prim prim;
  rz_dtype dtype;
  bool is_number; /* stands for a bare number, which yields to tensors in promotion */
  Shape shape;
  int n_in;
  Val in[MAX_OPERANDS];
  Fn fn;
  Axes axes;
  int slot; /* P_SCALAR; for a region, a scalar added to its offset */
  union {
    Word constant;
    bool is_for_host; /* P_EITHER: other back ends take the value from in[0] too */
    Layout region;
    RoutineSpec routine;
    struct {
      GradientRule rule;
      int64_t start; /* for the rule */
    };
    struct {
      rz_status status;
      const char *text;
    } check;
  };
} Instr;

static inline int64_t numel_of(Val x) { return shape_numel(&x->shape); }
static inline size_t bytes_of(Val x) { return (size_t)numel_of(x) * dtype_size(x->dtype); }
