#include "tensor/tape.h"

#include <assert.h>

enum { WORTH_TURNING = 1 << 14 }; /* elements, beside which another node costs little */

static Tape *tape_new(Context *c, int n_inputs, int n_outputs, int n_scalars) {
  size_t size = sizeof(Tape) + sizeof(TapeOutput) * (size_t)n_outputs +
                sizeof(Term) * (size_t)n_inputs + sizeof(Word) * (size_t)n_scalars;
  Tape *node = heap_zeroed(size);
  node->ledger = &c->tape_bytes;
  c->tape_bytes += node->bytes = 2 * size; /* with the cells that it saves */
  node->refs = 1;
  node->n_inputs = n_inputs;
  node->n_outputs = n_outputs;
  node->time = node->birth = ++c->tape_clock;
  node->inputs = (Term *)(node->outputs + n_outputs);
  node->scalars = (Word *)(node->inputs + n_inputs);
  return node;
}

Tape *tape_leaf(Context *c) { return tape_new(c, 0, 1, 0); }

/* A loop, not recursion: a chain can be millions of nodes deep. */
void tape_free(Tape *node) {
  while (node) {
    Tape *dead = node->next_dead;
    for (int i = 0; i < node->n_inputs; i++) {
      Tape *source = node->inputs[i].edge.node;
      value_release(node->inputs[i].value);
      recipe_release(node->inputs[i].view);
      if (source && --source->refs == 0) {
        source->next_dead = dead;
        dead = source;
      }
    }
    for (int i = 0; i < node->n_outputs; i++) {
      value_release(node->outputs[i].saved.value);
      recipe_release(node->outputs[i].saved.view);
    }
    recipe_release(node->recipe);
    *node->ledger -= node->bytes;
    free(node);
    node = dead;
  }
}

Term term_retain(Term term) {
  return (Term){value_retain(term.value), recipe_retain(term.view), term.offset,
                edge_retain(term.edge)};
}

void term_release(Term term) {
  value_release(term.value);
  recipe_release(term.view);
  edge_release(term.edge);
}

Value *term_value(const Context *c, const Term *term) {
  if (!term->view || !c->sink) return value_retain(term->value);
  Recipe *recipe = term->view;
  Value *inputs[MAX_DEFERRED_INPUTS], *result;
  for (int i = 0; i < recipe->n_inputs; i++) inputs[i] = recipe->reads[i] ? term->value : nullptr;
  c->sink->add(c->sink, &(Node){recipe, inputs, &term->offset, &(bool){true}, nullptr}, &result);
  return result;
}

static void key_of(Context *c, KeyTag tag, const Recipe *forward, const bool *wanted,
                   const bool *given) {
  c->key.n = 0;
  VEC_APPEND(c->key, ((int64_t[]){tag, (intptr_t)forward}), 2);
  for (int i = 0; i < forward->n_inputs; i++)
    if (wanted[i]) VEC_PUSH(c->key, i);
  for (int i = 0; given && i < forward->n_outputs; i++)
    if (given[i]) VEC_PUSH(c->key, ~i);
}

Recipe *tape_gradient(Context *c, Recipe *forward, const bool *wanted, const bool *given,
                      Error *error) {
  key_of(c, KEY_GRADIENT, forward, wanted, given);
  Recipe *recipe = context_recall(c);
  return recipe ? recipe : context_memoise(c, recipe_gradient(forward, wanted, given, error));
}

/* The gradient recipe that tells what to save. A saved intermediate can itself receive a gradient
 * in a second pass, which may need more to be saved, so the set grows until it is closed. */
static Recipe *saving_recipe(Context *c, Recipe *forward, const bool *wanted, Error *error) {
  key_of(c, KEY_SAVING, forward, wanted, nullptr);
  Recipe *recipe = context_recall(c);
  if (recipe) return recipe;
  bool *given = NEW_ARRAY(bool, forward->n_outputs);
  memset(given, true, (size_t)forward->n_results);
  for (bool grew = true; grew;) {
    recipe_release(recipe);
    recipe = recipe_gradient(forward, wanted, given, error);
    grew = false;
    for (int i = 0; recipe && i < forward->n_outputs; i++)
      if (!given[i] && recipe->reads[forward->n_inputs + i]) grew = given[i] = true;
  }
  free(given);
  return context_memoise(c, recipe);
}

/* Sets *node to a record of the inputs, or to NULL if no gradient can pass through the op. */
static bool record(Context *c, Recipe *recipe, const Term *inputs, const Word *scalars, Tape **node,
                   Error *error) {
  *node = nullptr;
  if (c->no_grad) return true;
  bool any = false;
  VEC_RESERVE(c->flags, (size_t)recipe->n_inputs);
  for (int i = 0; i < recipe->n_inputs; i++) any |= c->flags.at[i] = inputs[i].edge.node;
  if (!any) return true;

  Recipe *gradient = saving_recipe(c, recipe, c->flags.at, error);
  if (!gradient) return false;
  if (!memchr(gradient->varies, true, (size_t)recipe->n_results)) {
    recipe_release(gradient);
    return true;
  }
  Tape *tape = *node = tape_new(c, recipe->n_inputs, recipe->n_outputs, recipe->n_scalars);
  tape->recipe = gradient;
  /* The first record to hold a recipe, besides the cache, may keep it long after the cache has. */
  size_t held = gradient->refs <= 2 ? gradient->arena.total + recipe->arena.total : 0;
  tape->bytes += held;
  c->tape_bytes += held;
  for (int i = 0; i < recipe->n_scalars; i++) tape->scalars[i] = scalars[i];
  for (int i = 0; i < recipe->n_inputs; i++)
    tape->inputs[i] = term_retain(gradient->reads[i] ? inputs[i] : (Term){.edge = inputs[i].edge});
  return true;
}

Edge tape_link(Context *c, Recipe *recipe, const Term *inputs, const Word *scalars) {
  Tape *node;
  bool recorded = record(c, recipe, inputs, scalars, &node, &(Error){});
  assert(recorded);
  return (Edge){node, 0};
}

/* The view of an input that a gradient is, or NULL. Such a gradient is best formed in the kernel
 * that uses it, unless it would keep a much larger value alive until then. */
static Val borrowed_view(const Recipe *recipe, Val x) {
  enum { MOST_PARTS = 8 };
  if (!recipe->parent || !x) return nullptr;
  while (x->prim == P_VIEW && x->slot == NO_SLOT && layout_is_whole(&x->region, numel_of(x->in[0])))
    x = x->in[0];
  bool is_view = x->prim == P_VIEW && x->slot == NO_SLOT && recipe_same_input(x->in[0]);
  return is_view && !layout_repeats(&x->region) && numel_of(x) > numel_of(x->in[0]) / MOST_PARTS
             ? x
             : nullptr;
}

static Term through_view(Context *c, Value *value, Val view) {
  return (Term){value,
                context_utility(c, KEY_READ, view->dtype, numel_of(view->in[0]), &view->region),
                {.i = view->region.offset}};
}

/* Hands the op to the sink. Returns its outputs, in scratch space; those not made are NULL. Inputs
 * are not read through `order`, and with `borrows`, a borrowed view gets the value that it reads.
 */
static Value **compute(Context *c, Recipe *recipe, const Term *inputs, const Recipe *order,
                       const Word *scalars, Value *fallback, const bool *saved, bool borrows) {
  VEC_RESERVE(c->values, (size_t)(recipe->n_inputs + recipe->n_outputs));
  VEC_RESERVE(c->flags, (size_t)recipe->n_outputs);
  Value **in = c->values.at, **out = in + recipe->n_inputs;
  bool *wanted = c->flags.at, any = false;
  for (int i = 0; i < recipe->n_inputs; i++)
    in[i] = !recipe->reads[i]                           ? nullptr
            : order && numel_of(&recipe->instrs[i]) > 1 ? value_retain(inputs[i].value)
                                                        : term_value(c, &inputs[i]);
  for (int i = 0; i < recipe->n_outputs; i++) {
    Val output = recipe->outputs[i], view = borrows ? borrowed_view(recipe, output) : nullptr;
    Val same = output && !fallback ? recipe_same_input(view ? view->in[0] : output) : nullptr;
    out[i] = same ? value_retain(in[same->id]) : nullptr;
    any |= wanted[i] = output && !same && (i < recipe->n_results || (saved && saved[i]));
  }
  if (any) c->sink->add(c->sink, &(Node){recipe, in, scalars, wanted, fallback}, out);
  for (int i = 0; i < recipe->n_inputs; i++) value_release(in[i]);
  return out;
}

static Term deferred(Context *c, Recipe *recipe, const Term *inputs) {
  Term term = {.view = recipe_retain(recipe)};
  for (int i = 0; i < recipe->n_inputs; i++)
    if (recipe->reads[i]) term.value = term_value(c, &inputs[i]);
  return term;
}

static bool reads_alike(const Recipe *a, const Recipe *b) {
  return a == b || layout_equal(&a->outputs[0]->region, &b->outputs[0]->region);
}

/* If a recipe reads all of its large inputs in one order, its work is done in the order of memory.
 * Returns the view through which the result is then read, or NULL. */
static Recipe *common_order(Context *c, const Recipe *recipe, const Term *inputs) {
  Recipe *view = nullptr;
  Val result = recipe->outputs[0];
  int64_t numel = numel_of(result);
  if (recipe->broadcasts && numel < WORTH_TURNING) return nullptr;
  for (int i = 0; i < recipe->n_inputs; i++) {
    if (!recipe->reads[i] || numel_of(&recipe->instrs[i]) != numel || numel == 1) continue;
    Recipe *own = inputs[i].view;
    if (!own || !own->rearranges || (view && !reads_alike(view, own))) return nullptr;
    view = own;
  }
  if (!view || view->outputs[0]->dtype == result->dtype) return recipe_retain(view);
  return context_utility(c, KEY_READ, result->dtype, numel, &view->outputs[0]->region);
}

/* Gives up `value` for one that `order` reads it from. The planner fuses the two, and so runs the
 * work that makes `value` in that order too. */
static Value *turned_back(Context *c, Value *value, const Recipe *order) {
  Val view = order->outputs[0];
  Layout back = layout_inverse(&view->region);
  Term term = {value, context_utility(c, KEY_READ, view->dtype, numel_of(view), &back)};
  Value *turned = term_value(c, &term);
  term_release(term);
  return turned;
}

bool tape_apply(Context *c, Recipe *recipe, const Term *inputs, const Word *scalars,
                Value *fallback, Term *results, Error *error) {
  Tape *node;
  if (!record(c, recipe, inputs, scalars, &node, error)) return false;
  const bool *saved = node ? node->recipe->reads + recipe->n_inputs : nullptr;
  bool can_wait = !fallback && !(saved && memchr(saved, true, (size_t)recipe->n_outputs));
  bool defers = can_wait && recipe->is_deferred, borrows = can_wait && recipe->parent;
  Recipe *order = c->sink && !fallback && !defers && (recipe->is_elementwise || recipe->broadcasts)
                      ? common_order(c, recipe, inputs)
                      : nullptr;
  Value **out = c->sink && !defers
                    ? compute(c, recipe, inputs, recipe->broadcasts ? nullptr : order, scalars,
                              fallback, saved, borrows)
                    : nullptr;
  if (order && recipe->broadcasts) out[0] = turned_back(c, out[0], order);
  for (int i = 0; i < recipe->n_results; i++) {
    Val view = borrows ? borrowed_view(recipe, recipe->outputs[i]) : nullptr;
    Value *value = out ? out[i] : nullptr;
    results[i] = defers ? deferred(c, recipe, inputs)
                 : view ? through_view(c, value, view)
                        : (Term){value, order};
    if (node && node->recipe->varies[i]) results[i].edge = edge_retain((Edge){node, i});
  }
  if (!node) return true;
  for (int i = 0; out && i < recipe->n_outputs; i++)
    if (saved[i])
      node->outputs[i].saved =
          (Term){i < recipe->n_results ? value_retain(out[i]) : out[i], recipe_retain(order)};
  edge_release((Edge){node, 0});
  return true;
}
