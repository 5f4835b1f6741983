/* The planner's passes and what they share: lower.c, fuse.c, and emit.c with chain.c. */
#pragma once

#include "graph/plan.h"

/* A way of reading an item. Views exist only as these. */
typedef struct Access {
  struct Item *item;
  int slot; /* a scalar added to the offset */
  Layout layout;
} Access;

/* A primitive in the plan: any but P_VIEW, P_CUSTOM and P_EITHER. */
typedef struct Item {
  int position;
  int op; /* which of the trace's it comes from */
  Prim prim;
  Val instr; /* for its attributes; NULL in what the planner adds */
  Fn fn;
  Axes axes; /* P_REDUCE */
  rz_dtype dtype;
  Shape shape;
  int n_in;
  Access in[MAX_ROUTINE_INPUTS];
  bool looks_up;   /* a P_MAP that reads the flat in[1], in memory, at the positions in[0] */
  int64_t stretch; /* above 0 for a P_UPDATE that puts in[1] at the flat positions in[2] */
  int slot;        /* as in Instr, but counted over the whole trace */
  Word constant;
  int given, kept; /* cells */
  /* Above 0 for an item that needs no memory, because each kernel can afford to compute it: the
   * number of instructions that takes. */
  int weight;

  /* From fusion. A group is named by its last item, and runs at that item's position. */
  struct Item *group; /* NULL if nothing needs the item */
  struct Item *first_member, *next_member;
  bool stored;
  int last_use;
  struct {
    struct Item *group;   /* the earliest that reads the item */
    const Access *access; /* how, or NULL if in several ways or only from memory */
    bool later;           /* another group reads it too */
  } reader;
  int n_instrs, n_operands; /* of a group */

  /* From emission. */
  int buffer;
  struct Item *emitted_for;
  int emitted;
} Item;

typedef struct Planner {
  const Trace *trace;
  const Backend *backend;
  Arena arena;
  VEC(Item *) items;
  int n_ops;                           /* lowered so far */
  Access results[MAX_ROUTINE_RESULTS]; /* of the latest routine */
} Planner;

static inline bool is_elementwise(const Item *item) {
  return item->prim == P_MAP || item->prim == P_CHECK;
}

static inline bool access_is_whole(const Access *access) {
  return access->slot == NO_SLOT &&
         layout_is_whole(&access->layout, shape_numel(&access->item->shape));
}

static inline bool access_equal(const Access *a, const Access *b) {
  return a->item == b->item && a->slot == b->slot && layout_equal(&a->layout, &b->layout);
}

/* Whether a large access runs across its memory. The host reads such a one in bands. A
 * reduction's order is fixed, so it can do that only along rows, and with nothing fused to it. */
static inline bool is_turned(const Planner *planner, const Item *item, const Layout *layout) {
  int last = layout->shape.rank - 1;
  return planner->backend->is_host && !item->weight && last > 0 &&
         shape_numel(&layout->shape) >= 1 << 16 && layout->shape.dim[last] >= 64 &&
         layout->shape.dim[last - 1] >= 16 && llabs(layout->stride[last - 1]) == 1 &&
         llabs(layout->stride[last]) >= 16;
}

/* Expands the trace's recipes into items, resolving views and empty tensors. */
void planner_lower(Planner *planner);
/* Drops dead items, and joins elementwise ones to the groups that read them. */
void planner_fuse(Planner *planner);
/* Writes a step for each group, and gives the stored items buffers. */
void planner_emit(Planner *planner, Plan *plan);
/* Appends the kernel of `step` to the chain of the plan's last step, if Kernel.next allows it. */
bool plan_extend_chain(Plan *plan, const Backend *backend, const Step *step);
/* Puts `step` before that chain, if it is small and independent of it, as the cast of a layer's
 * weight is. The chain can then go on. */
bool plan_pass_chain(Plan *plan, const Backend *backend, const Step *step);
/* Sets KernelInstr.temporary, once every step is there. */
void plan_find_temporaries(Plan *plan);
