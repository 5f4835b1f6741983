#include "graph/planner.h"

enum { MAX_FREE_WEIGHT = 6, LARGE_FOLD = 1 << 16, LONG_ROW = 512 };

static Access whole(Item *item) { return (Access){item, NO_SLOT, layout_dense(&item->shape)}; }

static Item *add_item(Planner *p, Prim prim, rz_dtype dtype, const Shape *shape) {
  Item *item = ARENA_ARRAY(&p->arena, Item, 1);
  *item = (Item){.position = (int)p->items.n,
                 .op = p->n_ops,
                 .prim = prim,
                 .dtype = dtype,
                 .shape = *shape,
                 .slot = NO_SLOT,
                 .given = NO_CELL,
                 .kept = NO_CELL,
                 .buffer = NO_BUFFER,
                 .weight = prim == P_SCALAR || prim == P_IOTA};
  VEC_PUSH(p->items, item);
  return item;
}

static Access add_map(Planner *p, Fn fn, rz_dtype dtype, int n, const Access *in) {
  Item *item = add_item(p, P_MAP, dtype, &in[0].layout.shape);
  item->fn = fn;
  item->n_in = n;
  int weight = 1;
  for (int i = 0; i < n; i++) {
    item->in[i] = in[i];
    bool is_constant = in[i].item->weight && in[i].item->prim != P_IOTA;
    weight += is_constant ? in[i].item->weight : MAX_FREE_WEIGHT;
  }
  if (fn != FN_COPY && weight <= MAX_FREE_WEIGHT && shape_numel(&item->shape) == 1)
    item->weight = weight;
  return whole(item);
}

static Access copied(Planner *p, const Access *access) {
  return add_map(p, FN_COPY, access->item->dtype, 1, access);
}

static Access converted(Planner *p, Access access, rz_dtype dtype) {
  return access.item->dtype == dtype ? access : add_map(p, FN_CAST, dtype, 1, &access);
}

static Access constant(Planner *p, double value, rz_dtype dtype, const Shape *shape) {
  Access x = whole(add_item(p, P_SCALAR, RZ_FLOAT64, &(Shape){}));
  x.item->constant.f = value;
  x = converted(p, x, dtype_info[dtype_real(dtype)].working);
  x = dtype_in(dtype, COMPLEXES) ? add_map(p, FN_COMPLEX, dtype, 2, (Access[]){x, x})
                                 : converted(p, x, dtype);
  x.layout = (Layout){.shape = *shape};
  return x;
}

static Access in_own_memory(Planner *p, const Access *access) {
  return access_is_whole(access) && !access->item->weight ? *access : copied(p, access);
}

static Access viewed(Planner *p, const Access *source, const Layout *region, int slot) {
  Access view = *source;
  if (slot == NO_SLOT && layout_compose(region, &source->layout, &view.layout)) return view;
  return (Access){access_is_whole(source) ? source->item : copied(p, source).item, slot, *region};
}

static Access retyped(Planner *p, const Access *source, Val like) {
  Access bytes = in_own_memory(p, source);
  Item *item = add_item(p, P_RETYPE, like->dtype, &like->shape);
  item->in[item->n_in++] = bytes;
  return whole(item);
}

static bool suits(Routine routine, const Access *access) {
  if (access->item->weight) return false;
  if (routine == ROUTINE_MATMUL)
    return blas_matrix(&access->layout).valid && access->layout.stride[0] >= 0;
  Layout dense = layout_dense(&access->layout.shape);
  dense.offset = access->layout.offset;
  return layout_equal(&access->layout, &dense);
}

/* A gather of single elements, as an elementwise item, so that its index need not be stored. It
 * takes the shape in which the index was computed, since only in that can the two be fused. */
static Access looked_up(Planner *p, Val x, Access table, Access index) {
  if (!suits(ROUTINE_GATHER, &table)) table = copied(p, &table);
  if (access_is_whole(&index)) index = whole(index.item);
  Item *item = add_map(p, FN_COPY, x->dtype, 2, (Access[]){index, table}).item;
  item->looks_up = true;
  return (Access){item, NO_SLOT, layout_dense(&x->shape)};
}

/* Whether a scatter assigns single elements, in stretches that threads can share. Its index's check
 * will join it, and then it cannot work in place, so a copy of the base must cost little beside it.
 */
static bool is_put(const Planner *p, Val x) {
  enum { MOST_BASE_PER_UPDATE = 4 };
  const RoutineSpec *spec = &x->routine;
  return spec->routine == ROUTINE_SCATTER && p->backend->is_host && spec->attrs[0] == FN_COPY &&
         spec->attrs[1] > 1 && numel_of(x->in[1]) == numel_of(x->in[2]) &&
         numel_of(x->in[1]) >= numel_of(x) / MOST_BASE_PER_UPDATE;
}

/* The counterpart of looked_up. */
static Access put(Planner *p, Val x, const Access *in) {
  Access base = in_own_memory(p, &in[0]),
         index = access_is_whole(&in[1]) ? whole(in[1].item) : in[1];
  Layout shaped = layout_dense(&index.layout.shape);
  Access operands[] = {base, viewed(p, &in[2], &shaped, NO_SLOT), index};
  for (int i = 1; i < 3; i++)
    if (operands[i].item == base.item) operands[i] = copied(p, &operands[i]);
  Item *item = add_item(p, P_UPDATE, x->dtype, &x->shape);
  item->n_in = 3;
  memcpy(item->in, operands, sizeof operands);
  item->stretch = numel_of(x->in[1]) / x->routine.attrs[1];
  return whole(item);
}

/* `x` is followed by the instructions for its further results. */
static Access lower_routine(Planner *p, Val x, Access *in) {
  const RoutineSpec *spec = &x->routine;
  bool is_empty = numel_of(x) == 0;
  for (int i = 0; i < x->n_in; i++) is_empty |= numel_of(x->in[i]) == 0;
  if (is_empty) {
    for (int k = 0; k < spec->n_results; k++)
      p->results[k] = constant(p, 0, x[k].dtype, &x[k].shape);
    return spec->updates ? in[0] : p->results[0];
  }
  if (spec->routine == ROUTINE_GATHER && numel_of(x) == numel_of(x->in[1]))
    return looked_up(p, x, in[0], in[1]);
  if (is_put(p, x)) return put(p, x, in);
  bool widens = spec->routine == ROUTINE_MATMUL && dtype_in(x->dtype, HALVES) &&
                !p->backend->has_half_routines;
  if (spec->updates) in[0] = in_own_memory(p, &in[0]);
  for (int i = 0; i < x->n_in; i++) {
    if (widens) in[i] = converted(p, in[i], RZ_FLOAT32);
    if (!suits(spec->routine, &in[i]) || (spec->updates && i && in[i].item == in[0].item))
      in[i] = copied(p, &in[i]);
  }
  for (int k = 0; k < spec->n_results; k++) {
    Item *item = add_item(p, x[k].prim, widens ? RZ_FLOAT32 : x[k].dtype, &x[k].shape);
    item->instr = x;
    item->n_in = x[k].n_in;
    memcpy(item->in, k ? p->results : in, sizeof(Access) * (size_t)item->n_in);
    p->results[k] = whole(item);
  }
  return converted(p, p->results[0], x->dtype);
}

static Access add_reduction(Planner *p, Fn fn, Access x, Axes axes) {
  Shape shape = shape_reduced(&x.layout.shape, axes, true);
  Item *item = add_item(p, P_REDUCE, x.item->dtype, &shape);
  item->fn = fn;
  item->axes = axes;
  item->n_in = 1;
  item->in[0] = x;
  return whole(item);
}

/* Rows are folded where they lie, and one that is repeated is folded once. */
static Access folded_rows(Planner *p, Fn fn, Access x) {
  Axes last = 1U << (x.layout.shape.rank - 1), repeats = layout_repeats(&x.layout) & ~last;
  Shape shape = shape_reduced(&x.layout.shape, last, true);
  x.layout.shape = shape_reduced(&x.layout.shape, repeats, true);
  if (is_turned(p, x.item, &x.layout) && x.layout.stride[shape.rank - 2] != 1) x = copied(p, &x);
  Access totals = add_reduction(p, fn, x, last);
  totals.layout.shape = shape;
  for (int i = 0; i < shape.rank; i++)
    if (repeats >> i & 1) totals.layout.stride[i] = 0;
  return totals;
}

/* Whether a view was read in place or copied first, the same elements must meet in the same order.
 * So only the shape decides that all of a large array is folded row by row. */
static Access lower_reduction(Planner *p, Val x, Access in) {
  const Shape *shape = &in.layout.shape;
  int64_t width = shape->dim[shape->rank - 1], numel = shape_numel(shape);
  if (p->backend->is_host && numel >= LARGE_FOLD && width > 1 && width <= LONGEST_WHOLE_ROW) {
    if (x->axes == 1U << (shape->rank - 1)) return folded_rows(p, x->fn, in);
    /* The product of a row could leave the range of its dtype. */
    if (numel_of(x) == 1 && width >= LONG_ROW && x->fn != FN_MUL)
      return add_reduction(p, x->fn, folded_rows(p, x->fn, in), x->axes);
  }
  return add_reduction(p, x->fn, is_turned(p, in.item, &in.layout) ? copied(p, &in) : in, x->axes);
}

/* `accesses` holds those of the recipe's earlier instructions; its scalars start at `first_slot`.
 */
static Access lower_instr(Planner *p, Val x, const Access *accesses, int first_slot) {
  if (x->prim == P_CUSTOM) return accesses[x->in[0]->id];
  if (x->prim == P_EITHER) return accesses[x->in[p->backend->is_host || !x->is_for_host]->id];
  if (numel_of(x) == 0 && x->prim != P_ROUTINE) return constant(p, 0, x->dtype, &x->shape);
  int slot = x->slot == NO_SLOT ? NO_SLOT : first_slot + x->slot;
  Access in[MAX_ROUTINE_INPUTS];
  for (int i = 0; i < x->n_in; i++) in[i] = accesses[x->in[i]->id];

  switch (x->prim) {
  case P_VIEW: return viewed(p, &in[0], &x->region, slot);
  case P_RETYPE: return retyped(p, &in[0], x);
  case P_MAP: return add_map(p, x->fn, x->dtype, x->n_in, in);
  case P_ROUTINE: return lower_routine(p, x, in);
  case P_PART: return p->results[x->id - x->in[0]->id];
  case P_REDUCE:
    /* Only a sum or a product of nothing has a meaning; ops refuse or never show the others. */
    if (numel_of(x->in[0]) == 0) return constant(p, x->fn == FN_MUL, x->dtype, &x->shape);
    return lower_reduction(p, x, in[0]);
  case P_UPDATE:
    if (numel_of(x->in[1]) == 0) return in[0];
    in[0] = in_own_memory(p, &in[0]);
    if (in[1].item == in[0].item) in[1] = copied(p, &in[1]);
    break;
  default: break;
  }
  Item *item = add_item(p, x->prim, x->dtype, &x->shape);
  item->instr = x;
  item->fn = x->fn;
  item->n_in = x->n_in;
  memcpy(item->in, in, sizeof *in * (size_t)x->n_in);
  if (x->prim == P_SCALAR || x->prim == P_UPDATE) item->slot = slot;
  if (x->prim == P_SCALAR) item->constant = x->constant;
  return whole(item);
}

static Access lower_input(Planner *p, Val x, int64_t cell, Access *cells) {
  if (cell == NO_CELL || numel_of(x) == 0) return constant(p, 0, x->dtype, &x->shape);
  if (!cells[cell].item) {
    cells[cell] = whole(add_item(p, P_INPUT, x->dtype, &x->shape));
    cells[cell].item->given = (int)cell;
  }
  /* A complex tensor and that of its parts can hold one value. */
  if (cells[cell].item->dtype != x->dtype) return retyped(p, &cells[cell], x);
  if (shape_equal(&cells[cell].layout.shape, &x->shape)) return cells[cell];
  Layout reshaped = layout_dense(&x->shape);
  return viewed(p, &cells[cell], &reshaped, NO_SLOT);
}

/* Gives a kept cell an item of its own. That can be a given cell which is no longer needed. */
static void keep(Planner *p, Access *access, int cell) {
  Item *item = access->item;
  bool is_taken =
      item->kept != NO_CELL || (item->given != NO_CELL && p->trace->flags[item->given] & CELL_KEPT);
  Access own = is_taken ? copied(p, access) : in_own_memory(p, access);
  own.item->kept = cell;
  if (!item->weight) *access = own;
}

void planner_lower(Planner *p) {
  const Trace *trace = p->trace;
  Access *cells = ARENA_ZEROED(&p->arena, Access, trace->n_cells);
  VEC(Access) accesses = {};
  int first_slot = 0;
  for (const int64_t *at = trace->words; at < trace->end; at = trace_node(at).next) {
    TraceNode node = trace_node(at);
    const Recipe *recipe = node.recipe;
    VEC_RESERVE(accesses, (size_t)recipe->n_instrs);
    for (int i = 0; i < recipe->n_instrs; i++)
      accesses.at[i] = i < recipe->n_inputs
                           ? lower_input(p, &recipe->instrs[i], node.inputs[i], cells)
                           : lower_instr(p, &recipe->instrs[i], accesses.at, first_slot);
    for (int i = 0; i < recipe->n_outputs; i++) {
      int cell = (int)node.outputs[i];
      if (cell == NO_CELL || numel_of(recipe->outputs[i]) == 0) continue;
      cells[cell] = accesses.at[recipe->outputs[i]->id];
      if (trace->flags[cell] & CELL_KEPT) keep(p, &cells[cell], cell);
    }
    first_slot += recipe->n_scalars;
    p->n_ops++;
  }
  free(accesses.at);
}
