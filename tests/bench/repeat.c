/* Times from C what a Python expression calls. Loaded ahead of librankzero, it notes the op calls
 * between repeat_start and repeat_stop, and repeat_run then makes them again with no Python. */
#include <dlfcn.h>
#include <rankzero.h>

#include "core/heap.h"

#define EXPORT __attribute__((visibility("default")))

typedef struct Call {
  rz_session *session;
  int op;
  rz_arg *args;
  size_t n_args, n_results;
  bool is_list;
} Call;

typedef struct Result {
  rz_tensor *tensor;
  bool is_dropped; /* by the expression itself, so fusion may leave it out */
} Result;

/* An argument that an earlier call gave. */
typedef struct Link {
  rz_arg *arg;
  size_t call, result;
} Link;

static typeof(rz_call) *real_call;
static typeof(rz_call_list) *real_call_list;
static typeof(rz_release) *real_release;
static bool is_noting;
static rz_session *last_session;
static Arena arena;
static VEC(Call) calls;
static VEC(Result) results;
static VEC(Link) links;
static VEC(rz_tensor *) retained;

[[gnu::constructor]] static void find_library() {
  real_call = (typeof(real_call))dlsym(RTLD_NEXT, "rz_call");
  real_call_list = (typeof(real_call_list))dlsym(RTLD_NEXT, "rz_call_list");
  real_release = (typeof(real_release))dlsym(RTLD_NEXT, "rz_release");
}

static Result *live_result(const rz_tensor *tensor) {
  for (size_t i = results.n; i-- > 0;)
    if (results.at[i].tensor == tensor && !results.at[i].is_dropped) return &results.at[i];
  return nullptr;
}

static void *copied(const void *bytes, size_t size) {
  return size ? memcpy(arena_alloc(&arena, size), bytes, size) : nullptr;
}

static rz_arg *kept(const rz_arg *args, size_t count) {
  rz_arg *own = copied(args, count * sizeof *args);
  for (size_t i = 0; i < count; i++) {
    rz_arg *it = &own[i];
    if (it->kind == RZ_ARG_STRING) it->s = arena_text(&arena, it->s);
    if (it->kind == RZ_ARG_LIST || it->kind == RZ_ARG_SLICE) it->items = kept(it->items, it->count);
    if (it->kind != RZ_ARG_TENSOR) continue;
    last_session = rz_tensor_session(it->tensor);
    const Result *source = live_result(it->tensor);
    if (source)
      VEC_PUSH(links, (Link){it, calls.n, (size_t)(source - results.at)});
    else
      VEC_PUSH(retained, rz_retain(it->tensor));
  }
  return own;
}

static void note(Call call, const rz_arg *args, rz_tensor *const *made) {
  if (call.session) last_session = call.session;
  call.args = kept(args, call.n_args);
  VEC_PUSH(calls, call);
  for (size_t i = 0; i < call.n_results; i++) VEC_PUSH(results, (Result){made[i]});
}

rz_status rz_call(rz_session *session, int op, const rz_arg *args, size_t n_args,
                  rz_tensor **result) {
  rz_status status = real_call(session, op, args, n_args, result);
  if (is_noting && !status) note((Call){session, op, nullptr, n_args, 1}, args, result);
  return status;
}

rz_status rz_call_list(rz_session *session, int op, const rz_arg *args, size_t n_args,
                       rz_list *list) {
  rz_status status = real_call_list(session, op, args, n_args, list);
  if (is_noting && !status)
    note((Call){session, op, nullptr, n_args, list->count, true}, args, list->at);
  return status;
}

/* The binding calls these two by their typed names. */
rz_status rz_get_grad(rz_tensor *x, rz_tensor **result) {
  return rz_call(nullptr, rz_op_find("get_grad"), (rz_arg[]){rz_tensor_arg(x)}, 1, result);
}

rz_status rz_set_grad(rz_tensor *x, rz_tensor *grad) {
  rz_arg args[] = {rz_tensor_arg(x), grad ? rz_tensor_arg(grad) : rz_none()};
  return rz_call(nullptr, rz_op_find("set_grad"), args, COUNT_OF(args), &(rz_tensor *){});
}

void rz_release(rz_tensor *tensor) {
  Result *result = is_noting ? live_result(tensor) : nullptr;
  if (result) result->is_dropped = true;
  real_release(tensor);
}

EXPORT void repeat_start() {
  while (retained.n) real_release(retained.at[--retained.n]);
  calls.n = results.n = links.n = 0;
  arena_free(&arena);
  arena = (Arena){};
  is_noting = true;
}

/* Returns the number of calls. */
EXPORT size_t repeat_stop() {
  is_noting = false;
  return calls.n;
}

static bool run_once(rz_tensor **made) {
  const Link *link = links.at;
  rz_tensor **next = made;
  for (size_t i = 0; i < calls.n; next += calls.at[i++].n_results) {
    const Call *it = &calls.at[i];
    for (; link < links.at + links.n && link->call == i; link++)
      link->arg->tensor = made[link->result];
    rz_list list = {};
    if (it->is_list ? real_call_list(it->session, it->op, it->args, it->n_args, &list)
                    : real_call(it->session, it->op, it->args, it->n_args, next))
      return false;
    for (size_t k = 0; k < MIN(list.count, it->n_results); k++) {
      next[k] = list.at[k];
      list.at[k] = nullptr;
    }
    if (it->is_list) rz_list_release(&list);
  }
  for (size_t i = 0; i < results.n; i++)
    if (results.at[i].is_dropped) {
      real_release(made[i]);
      made[i] = nullptr;
    }
  return true;
}

/* Every result is held until the wait, so none can be skipped. */
EXPORT bool repeat_run(size_t repeats) {
  rz_tensor **made = NEW_ARRAY(rz_tensor *, repeats * results.n);
  bool ok = true;
  for (size_t i = 0; ok && i < repeats; i++) ok = run_once(made + i * results.n);
  ok = ok && rz_synchronize(last_session, nullptr) == RZ_OK;
  for (size_t i = 0; i < repeats * results.n; i++) real_release(made[i]);
  free((void *)made);
  return ok;
}
