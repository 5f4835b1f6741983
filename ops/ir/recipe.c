#include "ir/builder.h"

/* A backward pass recomputes the rest from inputs and results. */
static bool is_costly(Val x) {
  return x->prim == P_REDUCE || x->prim == P_ROUTINE || x->prim == P_PART || x->prim == P_EITHER;
}

/* The instructions that a result depends on; with `values_only`, not through gradient rules. */
static bool *find_used(Builder *b, bool values_only) {
  bool *used = ARENA_ZEROED(&b->arena, bool, b->instrs.n);
  for (size_t i = 0; i < b->results.n; i++)
    if (b->results.at[i]) used[b->results.at[i]->id] = true;
  for (size_t i = b->instrs.n; i-- > 0;) {
    Val x = b->instrs.at[i];
    int n = values_only && x->prim == P_CUSTOM ? 1 : x->n_in;
    for (int k = 0; used[i] && k < n; k++) used[x->in[k]->id] = true;
    for (int k = 1; used[i] && x->prim == P_ROUTINE && k < x->routine.n_results; k++)
      used[i + (size_t)k] = true;
  }
  return used;
}

static Instr *move_instr(Recipe *recipe, Val x, Instr **moved) {
  Instr *copy = moved[x->id] = &recipe->instrs[recipe->n_instrs];
  *copy = *x;
  copy->builder = nullptr;
  copy->id = recipe->n_instrs++;
  for (int k = 0; k < x->n_in; k++) copy->in[k] = moved[x->in[k]->id];
  if (x->prim == P_CHECK) {
    size_t size = strlen(x->check.text) + 1;
    copy->check.text = memcpy(arena_alloc(&recipe->arena, size), x->check.text, size);
    recipe->can_fault = true;
  }
  return copy;
}

static bool can_defer(const Recipe *recipe) {
  int reads = 0;
  for (int i = 0; i < recipe->n_inputs; i++) reads += recipe->reads[i];
  return reads <= 1 && recipe->n_outputs == 1 && !recipe->n_scalars && !recipe->can_fault &&
         recipe->n_inputs <= MAX_DEFERRED_INPUTS;
}

static bool is_elementwise(const Recipe *recipe, bool may_broadcast) {
  Val result = recipe->n_outputs == 1 ? recipe->outputs[0] : nullptr;
  if (!result || recipe_same_input(result)) return false;
  for (Val x = recipe->instrs; x < recipe->instrs + recipe->n_instrs; x++) {
    if (!may_broadcast && numel_of(x) != 1 && numel_of(x) != numel_of(result)) return false;
    bool keeps_places = x->prim == P_VIEW && x->slot == NO_SLOT &&
                        (numel_of(x->in[0]) == 1 || (may_broadcast && layout_repeats(&x->region)) ||
                         layout_is_whole(&x->region, numel_of(x->in[0])));
    if (!keeps_places && x->prim != P_INPUT && x->prim != P_SCALAR && x->prim != P_MAP &&
        x->prim != P_CUSTOM)
      return false;
  }
  return true;
}

static Recipe *compact(Builder *b) {
  const bool *used = find_used(b, false), *computed = find_used(b, true);
  bool *is_result = ARENA_ZEROED(&b->arena, bool, b->instrs.n);
  Instr **moved = ARENA_ZEROED(&b->arena, Instr *, b->instrs.n);
  size_t count = 0;
  for (size_t i = 0; i < b->instrs.n; i++) count += used[i] || b->instrs.at[i]->prim == P_INPUT;

  Recipe *recipe = NEW(Recipe);
  *recipe = (Recipe){.refs = 1,
                     .op = b->op,
                     .n_inputs = b->n_inputs,
                     .n_scalars = b->n_scalars,
                     .n_results = (int)b->results.n,
                     .draws = b->draws,
                     .asks = b->asks};
  recipe->outputs = ARENA_ARRAY(&recipe->arena, Val, b->results.n + count);
  recipe->reads = ARENA_ARRAY(&recipe->arena, bool, b->n_inputs);
  recipe->instrs = ARENA_ARRAY(&recipe->arena, Instr, count);

  for (size_t i = 0; i < b->instrs.n; i++)
    if (b->instrs.at[i]->prim == P_INPUT)
      recipe->reads[move_instr(recipe, b->instrs.at[i], moved)->id] = computed[i];
  for (size_t i = 0; i < b->instrs.n; i++) {
    Val x = b->instrs.at[i];
    if (used[i] && x->prim != P_INPUT) move_instr(recipe, x, moved);
    if (computed[i] && x->prim != P_INPUT) recipe->largest = MAX(recipe->largest, bytes_of(x));
  }
  for (size_t i = 0; i < b->results.n; i++) {
    Val result = b->results.at[i];
    recipe->outputs[recipe->n_outputs++] = result ? moved[result->id] : nullptr;
    if (result) is_result[result->id] = true;
  }
  for (size_t i = 0; i < b->instrs.n; i++)
    if (computed[i] && !is_result[i] && is_costly(b->instrs.at[i]))
      recipe->outputs[recipe->n_outputs++] = moved[i];
  recipe->is_deferred = b->defers && can_defer(recipe);
  recipe->is_elementwise = is_elementwise(recipe, false);
  recipe->broadcasts = !recipe->is_elementwise && is_elementwise(recipe, true);
  return recipe;
}

Recipe *builder_finish(Builder *b, Error *error) {
  Recipe *recipe = b->failed ? nullptr : compact(b);
  if (b->failed) error_set(error, b->error.status, "%s: %s", b->op, b->error.message);
  free(b->instrs.at);
  free(b->results.at);
  arena_free(&b->arena);
  return recipe;
}

Val recipe_same_input(Val x) {
  while (
      x->prim == P_CUSTOM || x->prim == P_RETYPE ||
      (x->prim == P_VIEW && x->slot == NO_SLOT && layout_is_whole(&x->region, numel_of(x->in[0]))))
    x = x->in[0];
  return x->prim == P_INPUT ? x : nullptr;
}

void recipe_free(Recipe *recipe) {
  recipe_release(recipe->parent);
  arena_free(&recipe->arena);
  free(recipe);
}
