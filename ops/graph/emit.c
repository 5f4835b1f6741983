#include <assert.h>

#include "graph/planner.h"

enum { STEP_COST = 400, INSTR_COST = 40, MEMORY_COST = 2 };

typedef struct Emitter {
  Planner *planner;
  Plan *plan;
  int last_check; /* the position of the last group that can fault */
  int last_step;  /* the position of the group that began the last step */
  /* The step being written: */
  Item *group;
  Shape shape;
  int n_instrs, n_args;
  KernelInstr instrs[MAX_KERNEL_INSTRS];
  const Access *loads[MAX_KERNEL_INSTRS]; /* for each K_LOAD and K_INDEX */
  Binding args[MAX_STEP_ARGS];
} Emitter;

static size_t item_bytes(const Item *item) {
  return (size_t)shape_numel(&item->shape) * dtype_size(item->dtype);
}

static void give_buffer(Emitter *e, Item *item, int buffer) {
  if (buffer == NO_BUFFER) {
    buffer = (int)e->plan->buffers.n;
    VEC_PUSH(e->plan->buffers,
             (Buffer){item_bytes(item), item->given, .first = e->group->position});
  }
  item->buffer = buffer;
  e->plan->buffers.at[buffer].kept = item->kept;
  e->plan->buffers.at[buffer].last = MAX(item->last_use, e->group->position);
}

/* Lets `item` overwrite `old`, if nothing can need that any more. */
static bool take_over(Emitter *e, Item *item, Item *old) {
  if (old->buffer == NO_BUFFER || old->kept != NO_CELL || old->last_use != e->group->position)
    return false;
  int given = e->plan->buffers.at[old->buffer].given;
  if (given != NO_CELL) {
    if (e->planner->trace->flags[given] & CELL_KEPT || e->group->position <= e->last_check)
      return false;
    e->plan->commit = MIN(e->plan->commit, e->plan->steps.n);
  }
  give_buffer(e, item, old->buffer);
  old->buffer = NO_BUFFER;
  return true;
}

static int bind(Emitter *e, Binding binding) {
  e->args[e->n_args] = binding;
  return e->n_args++;
}

static int bind_access(Emitter *e, const Access *access) {
  const Item *item = access->item;
  int64_t scale = item->prim == P_IOTA ? 1 : (int64_t)dtype_size(item->dtype);
  return bind(e, (Binding){item->buffer, access->slot, access->layout.offset * scale, scale});
}

static int bind_item(Emitter *e, const Item *item) {
  return bind(e, (Binding){item->buffer, NO_SLOT, 0, 0});
}

/* A chain's kernels run interleaved, so each buffer that they write is in use from its start. */
static bool extend_chain(Emitter *e, const Step *step) {
  Plan *plan = e->plan;
  size_t count = plan->steps.n;
  bool commits = plan->commit == count;
  if (step->kind != STEP_KERNEL || (commits && plan->checked == count)) return false;
  if (plan_extend_chain(plan, e->planner->backend, step)) {
    plan->commit -= commits;
    plan->checked = MIN(plan->checked, count);
  } else if (commits || !plan_pass_chain(plan, e->planner->backend, step)) {
    return false;
  }
  for (size_t i = plan->buffers.n; i-- > 0 && plan->buffers.at[i].first > e->last_step;)
    plan->buffers.at[i].first = e->last_step;
  return true;
}

static void add_step(Emitter *e, Step step, double cost) {
  Binding *args = ARENA_ARRAY(&e->plan->arena, Binding, e->n_args);
  step.args = memcpy(args, e->args, sizeof *args * (size_t)e->n_args);
  step.n_args = e->n_args;
  if (!extend_chain(e, &step)) {
    VEC_PUSH(e->plan->steps, step);
    e->last_step = e->group->position;
  }
  e->plan->cost += STEP_COST + cost;
  e->n_args = 0;
}

static int add_instr(Emitter *e, KernelInstr instr) {
  assert(e->n_instrs < MAX_KERNEL_INSTRS);
  e->instrs[e->n_instrs] = instr;
  e->loads[e->n_instrs] = nullptr;
  return e->n_instrs++;
}

static int add_strided(Emitter *e, KernelInstr instr, const Access *access) {
  instr.dtype = access->item->dtype;
  instr.arg = bind_access(e, access);
  instr.is_aligned = access->slot == NO_SLOT && e->args[instr.arg].constant % 16 == 0;
  memcpy(instr.stride, access->layout.stride, sizeof instr.stride);
  return add_instr(e, instr);
}

static int compute(Emitter *e, Item *item);

/* The instruction that gives an operand's value. */
static int fetch(Emitter *e, const Access *access) {
  Item *item = access->item;
  if (item->emitted_for == e->group) return item->emitted;
  if (item->weight && item->prim != P_IOTA) return compute(e, item);
  for (int i = 0; i < e->n_instrs; i++)
    if (e->loads[i] && !e->instrs[i].bound && access_equal(e->loads[i], access)) return i;
  KernelInstr load = {item->prim == P_IOTA ? K_INDEX : K_LOAD, .uniform = true};
  for (int i = 0; i < e->shape.rank; i++)
    load.uniform &= e->shape.dim[i] == 1 || access->layout.stride[i] == 0;
  int at = add_strided(e, load, access);
  e->loads[at] = access;
  return at;
}

static int look_up(Emitter *e, const Item *item) {
  KernelInstr load = {K_LOAD, item->dtype, .n_in = 1, .in = {fetch(e, &item->in[0])}};
  load.arg = bind_access(e, &item->in[1]);
  load.uniform = e->instrs[load.in[0]].uniform;
  load.bound = shape_numel(&item->in[1].layout.shape);
  int at = add_instr(e, load);
  e->loads[at] = &item->in[1];
  return at;
}

static int compute(Emitter *e, Item *item) {
  if (item->looks_up) {
    item->emitted = look_up(e, item);
    item->emitted_for = e->group;
    return item->emitted;
  }
  KernelInstr instr = {K_APPLY, item->dtype, .n_in = item->n_in, .uniform = true};
  for (int i = 0; i < item->n_in; i++) {
    instr.in[i] = fetch(e, &item->in[i]);
    instr.uniform &= e->instrs[instr.in[i]].uniform;
  }
  if (item->prim == P_SCALAR) {
    instr.op = K_SCALAR;
    instr.arg = bind(e, (Binding){NO_BUFFER, item->slot, item->constant.i, 1});
  } else if (item->prim == P_CHECK) {
    VEC_PUSH(e->plan->checks, (Check){item->instr->check.status, item->instr->check.text});
    e->plan->checked = e->plan->steps.n + 1;
    instr.op = K_CHECK;
    instr.arg = bind(e, (Binding){NO_BUFFER, NO_SLOT, (int64_t)e->plan->checks.n, 0});
  } else if (item->fn != FN_COPY) {
    instr.instance =
        scalar_instance_find(item->fn, item->in[item->n_in - 1].item->dtype, item->dtype);
  }
  item->emitted_for = e->group;
  return item->emitted =
             item->prim == P_MAP && item->fn == FN_COPY ? instr.in[0] : add_instr(e, instr);
}

/* Whether the kernel reads `old` only at the position being written, and not while storing. */
static bool can_overwrite(const Emitter *e, const Item *old, const Item *item) {
  if (dtype_size(old->dtype) != dtype_size(item->dtype)) return false;
  for (int i = 0; i < e->n_instrs; i++)
    if (e->loads[i] && e->loads[i]->item == old &&
        (e->instrs[i].bound || !access_is_whole(e->loads[i])))
      return false;
  for (const Item *member = e->group->first_member; member; member = member->next_member)
    if (e->loads[member->emitted] && e->loads[member->emitted]->item == old) return false;
  return true;
}

static void store(Emitter *e, Item *item) {
  bool in_place = false;
  for (int i = 0; i < e->n_instrs && !in_place; i++)
    in_place = e->loads[i] && can_overwrite(e, e->loads[i]->item, item) &&
               take_over(e, item, e->loads[i]->item);
  if (!in_place) give_buffer(e, item, NO_BUFFER);
  add_strided(e, (KernelInstr){K_STORE, .n_in = 1, .in = {item->emitted}, .in_place = in_place},
              &(Access){item, NO_SLOT, layout_dense(&e->shape)});
}

/* Orders the axes as outer, reduced, inner, and merges those that every operand walks as one. */
static Kernel arrange(Emitter *e, Axes reduced) {
  Kernel kernel = {.outer = 1, .reduced = 1, .inner = 1, .stretch = e->group->stretch};
  int inner_from = e->shape.rank, order[MAX_RANK], n = 0;
  while (reduced && inner_from > 0 &&
         (e->shape.dim[inner_from - 1] == 1 || !(reduced >> (inner_from - 1) & 1)))
    inner_from--;
  int64_t *sizes[] = {&kernel.outer, &kernel.reduced, &kernel.inner};
  for (int part = 0; part < 3; part++)
    for (int i = 0; i < e->shape.rank; i++)
      if (e->shape.dim[i] > 1 && part == (i >= inner_from ? 2 : (int)(reduced >> i & 1))) {
        order[n++] = i;
        *sizes[part] *= e->shape.dim[i];
      }

  KernelInstr *instrs = ARENA_ARRAY(&e->plan->arena, KernelInstr, e->n_instrs);
  memcpy(instrs, e->instrs, sizeof *instrs * (size_t)e->n_instrs);
  for (int k = 0; k < e->n_instrs; k++) memset(instrs[k].stride, 0, sizeof instrs[k].stride);
  kernel.shape = (Shape){1, {1}};
  for (int i = 0; i < n; i++) {
    int axis = order[i], last = kernel.shape.rank - 1;
    bool merges = true;
    for (int k = 0; i && k < e->n_instrs; k++)
      merges &= instrs[k].stride[last] == e->instrs[k].stride[axis] * e->shape.dim[axis];
    if (merges)
      kernel.shape.dim[last] *= e->shape.dim[axis];
    else
      kernel.shape.dim[last = kernel.shape.rank++] = e->shape.dim[axis];
    for (int k = 0; k < e->n_instrs; k++) instrs[k].stride[last] = e->instrs[k].stride[axis];
  }
  kernel.instrs = instrs;
  kernel.n_instrs = e->n_instrs;
  kernel.n_args = e->n_args;
  return kernel;
}

static void add_kernel(Emitter *e, Axes reduced) {
  Kernel kernel = arrange(e, reduced);
  for (int i = 0; i < kernel.n_instrs; i++) {
    const KernelInstr *instr = &kernel.instrs[i];
    int each = instr->op == K_APPLY ? scalar_instances[instr->instance].cost : MEMORY_COST;
    each *= (int)CEIL_DIV(dtype_size(instr->dtype), sizeof(float));
    kernel.cost += INSTR_COST + (instr->uniform ? 0 : each * (double)shape_numel(&kernel.shape));
  }
  add_step(e, (Step){STEP_KERNEL, .kernel = kernel}, kernel.cost);
  e->n_instrs = 0;
}

static void emit_fused(Emitter *e, Item *root) {
  e->shape = root->in[0].layout.shape;
  for (Item *member = root->first_member; member; member = member->next_member)
    if (is_elementwise(member))
      compute(e, member);
    else
      member->emitted = fetch(e, &member->in[0]);
  for (Item *member = root->first_member; member; member = member->next_member)
    if (is_elementwise(member) && member->stored) store(e, member);
  if (root->prim == P_REDUCE) {
    give_buffer(e, root, NO_BUFFER);
    add_instr(e, (KernelInstr){K_REDUCE, root->dtype,
                               scalar_instance_find(root->fn, root->dtype, root->dtype), .n_in = 1,
                               .in = {root->emitted}, .arg = bind_item(e, root)});
  }
  add_kernel(e, root->axes);
}

/* Gives `item` the contents of its first operand: the buffer itself if possible, or a copy. */
static void inherit(Emitter *e, Item *item) {
  if (take_over(e, item, item->in[0].item)) return;
  give_buffer(e, item, NO_BUFFER);
  bind_item(e, item);
  bind_item(e, item->in[0].item);
  add_step(e, (Step){STEP_COPY, .bytes = item_bytes(item)}, (double)item_bytes(item));
}

static void emit_update(Emitter *e, Item *item) {
  inherit(e, item);
  e->shape = item->in[1].layout.shape;
  for (Item *member = item->first_member; member != item; member = member->next_member)
    compute(e, member);
  KernelInstr write = {K_STORE, item->dtype, .n_in = 1, .in = {fetch(e, &item->in[1])}};
  if (item->stretch) {
    write.in[write.n_in++] = fetch(e, &item->in[2]);
    write.bound = shape_numel(&item->shape);
    write.arg = bind_item(e, item);
    add_instr(e, write);
  } else {
    add_strided(e, write, &(Access){item, item->slot, item->instr->region});
  }
  add_kernel(e, 0);
}

static bool is_wanted_whole(const Emitter *e, const Item *item) {
  bool is_wanted = !item->instr->routine.has_optional_parts;
  for (int k = 1; k < item->instr->routine.n_results; k++)
    is_wanted |= e->planner->items.at[item->position + k]->group != nullptr;
  return is_wanted;
}

static void emit_routine(Emitter *e, Item *item) {
  const RoutineSpec *spec = &item->instr->routine;
  RoutineCall *call = ARENA_ARRAY(&e->plan->arena, RoutineCall, 1);
  *call = (RoutineCall){spec->routine};
  memcpy(call->attrs, spec->attrs, sizeof call->attrs);
  int n_results = is_wanted_whole(e, item) ? spec->n_results : 1;
  if (n_results < spec->n_results) call->attrs[0] = 0;
  if (spec->updates) inherit(e, item);
  for (int i = 0; i < item->n_in; i++) {
    call->operands[i] = (Operand){item->in[i].item->dtype, item->in[i].layout};
    if (spec->updates && i == 0)
      bind_item(e, item);
    else
      bind_access(e, &item->in[i]);
  }
  for (int k = 0; k < n_results; k++) {
    Item *result = e->planner->items.at[item->position + k];
    if (result->buffer == NO_BUFFER && item_bytes(result)) give_buffer(e, result, NO_BUFFER);
    call->operands[item->n_in + k] = (Operand){result->dtype, layout_dense(&result->shape)};
    bind_item(e, result);
  }
  add_step(e, (Step){STEP_ROUTINE, .call = call}, spec->cost);
}

/* A routine may run out of scratch memory; the first three need next to none. */
static bool can_fail(const Item *item) {
  const RoutineSpec *spec = item->prim == P_ROUTINE ? &item->instr->routine : nullptr;
  return item->prim == P_CHECK || (spec && spec->routine > ROUTINE_SCATTER);
}

void planner_emit(Planner *p, Plan *plan) {
  Emitter *e = ARENA_ARRAY(&p->arena, Emitter, 1);
  e->planner = p;
  e->plan = plan;
  e->n_instrs = e->n_args = 0;
  e->last_check = -1;
  for (size_t i = 0; i < p->items.n; i++)
    if (can_fail(p->items.at[i]) && p->items.at[i]->group)
      e->last_check = MAX(e->last_check, p->items.at[i]->group->position);

  plan->commit = SIZE_MAX;
  for (size_t i = 0; i < p->items.n; i++) {
    Item *item = e->group = p->items.at[i];
    if (item->group != item || item->prim == P_PART) continue;
    if (item->prim == P_INPUT || item->prim == P_BLANK)
      give_buffer(e, item, NO_BUFFER);
    else if (item->prim == P_RETYPE)
      inherit(e, item);
    else if (item->prim == P_UPDATE)
      emit_update(e, item);
    else if (item->prim == P_ROUTINE)
      emit_routine(e, item);
    else
      emit_fused(e, item);
  }
  plan->commit = MIN(plan->commit, plan->steps.n);
}
