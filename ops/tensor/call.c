/* The path of every call: find its recipe, then apply that to the tensors. */
#include "tensor/op.h"

/* Splits an argument into what decides the recipe (the key) and what does not. */
static bool gather(Context *c, const rz_arg *arg, bool is_data, int depth) {
  VEC_RESERVE(c->key, MAX_RANK + 1);
  int64_t *head = &c->key.at[c->key.n++];
  *head = arg->kind;
  switch (arg->kind) {
  case RZ_ARG_TENSOR: {
    const Shape *shape = &arg->tensor->shape;
    *head |= arg->tensor->dtype << 8 | shape->rank << 16;
    for (int i = 0; i < shape->rank; i++) c->key.at[c->key.n++] = shape->dim[i];
    VEC_PUSH(c->tensors, arg->tensor);
    return true;
  }
  case RZ_ARG_BOOL:
  case RZ_ARG_INT:
  case RZ_ARG_FLOAT:
  case RZ_ARG_COMPLEX:
    for (int part = 0; part <= (arg->kind == RZ_ARG_COMPLEX); part++) {
      Word word;
      memcpy(&word, &arg->z[part], sizeof word);
      if (is_data)
        VEC_PUSH(c->scalars, word);
      else
        c->key.at[c->key.n++] = word.i;
    }
    return true;
  case RZ_ARG_STRING: {
    size_t length = strlen(arg->s), words = length / 8 + 1;
    VEC_RESERVE(c->key, words);
    c->key.at[c->key.n + words - 1] = 0;
    memcpy(c->key.at + c->key.n, arg->s, length);
    c->key.n += words;
    return true;
  }
  case RZ_ARG_LIST:
  case RZ_ARG_SLICE:
    *head |= (int64_t)arg->count << 8;
    if (depth == MAX_ARG_DEPTH || arg->count > MAX_ARG_ITEMS) return false;
    for (uint32_t i = 0; i < arg->count; i++)
      if (!gather(c, &arg->items[i], is_data, depth + 1)) return false;
    return true;
  default: return true;
  }
}

static bool run_views(Context *c, const Recipe *recipe) {
  size_t before = c->results.n;
  for (int i = 0; i < recipe->n_results; i++) {
    Val result = recipe->outputs[i], source = result->prim == P_VIEW ? result->in[0] : result;
    Layout dense;
    if (result->prim != P_VIEW) dense = layout_dense(&result->shape);
    const Layout *region = result->prim == P_VIEW ? &result->region : &dense;
    rz_tensor *view = source->prim == P_INPUT && source->id == 0
                          ? tensor_view(c, c->tensors.at[0], region)
                          : nullptr;
    if (!view) {
      while (c->results.n > before) tensor_release(c->results.at[--c->results.n]);
      return false;
    }
    VEC_PUSH(c->results, view);
  }
  return true;
}

/* The input whose value a result holds, or NULL. */
static rz_tensor *lender_of(const Context *c, const Recipe *recipe, Val output, Term result) {
  for (int i = 0; result.view && i < recipe->n_inputs; i++)
    if (recipe->reads[i]) return c->tensors.at[i];
  Val same = recipe_same_input(output);
  return same ? c->tensors.at[same->id] : nullptr;
}

static bool run(Context *c, const Op *op, Recipe *recipe, Error *error) {
  if (recipe->largest > c->memory)
    return error_set(error, RZ_ERR_MEMORY, "%s: needs %zu bytes, but the daemon may use only %zu",
                     op->name, recipe->largest, c->memory);
  c->has_asked = recipe->asks;
  if (op->kind == OP_VIEW && run_views(c, recipe)) return true;
  if (op->kind == OP_RESHAPE) {
    tensor_reshape(c, c->tensors.at[0], &recipe->outputs[0]->shape);
    return true;
  }

  VEC_RESERVE(c->terms, c->tensors.n + (size_t)recipe->n_results);
  Term *inputs = c->terms.at, *results = inputs + c->tensors.n;
  bool takes_any_order =
      c->sink && (recipe->is_elementwise || recipe->broadcasts) && op->kind == OP_PURE;
  for (size_t i = 0; i < c->tensors.n; i++)
    inputs[i] = (takes_any_order ? tensor_term_as_stored : tensor_term)(c, c->tensors.at[i]);
  if (recipe->draws) {
    VEC_PUSH(c->scalars, (Word){.i = c->seed});
    VEC_PUSH(c->scalars, (Word){.i = c->draws});
    c->draws += recipe->draws;
  }
  if (op->kind == OP_WRITE && !recipe->asks)
    return tensor_write(c, c->tensors.at[0], recipe, inputs, c->scalars.at, error);
  if (!tape_apply(c, recipe, inputs, c->scalars.at, nullptr, results, error)) return false;
  for (int i = 0; i < recipe->n_results; i++) {
    Val output = recipe->outputs[i];
    rz_tensor *result = tensor_new(output->dtype, &output->shape, results[i]);
    rz_tensor *lender = c->sink ? nullptr : lender_of(c, recipe, output, results[i]);
    if (lender) tensor_note_sharing(result, lender);
    VEC_PUSH(c->results, result);
  }
  return true;
}

bool op_call(Context *c, const Op *op, const rz_arg *given, size_t n_given, Error *error) {
  if (n_given > (size_t)op->n_params)
    return error_set(error, RZ_ERR_TYPE, "%s: takes at most %d arguments, but got %zu", op->name,
                     op->n_params, n_given);
  rz_arg args[MAX_PARAMS];
  c->has_asked = false;
  c->key.n = c->tensors.n = c->scalars.n = 0;
  VEC_PUSH(c->key, (intptr_t)op);
  for (size_t i = 0; i < (size_t)op->n_params; i++) {
    const Param *param = &op->params[i];
    args[i] = i < n_given && given[i].kind != RZ_ARG_DEFAULT ? given[i] : param->initial;
    if (!gather(c, &args[i], param->type < PARAM_EXPONENT, 0))
      return error_set(error, RZ_ERR_VALUE, "%s: %s is nested too deeply or has over %d items",
                       op->name, param->name, MAX_ARG_ITEMS);
  }
  Recipe *recipe = context_recall(c);
  if (!recipe && !(recipe = context_memoise(c, op_expand(op, args, error)))) return false;
  bool ok = op->effect ? op->effect(c, args, error) || error_wrap(error, op->name)
                       : run(c, op, recipe, error);
  recipe_release(recipe);
  return ok;
}
