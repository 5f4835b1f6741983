/* Modules and launches. A "binary" is its size and then a shared object. Blocks run one after
 * another. Where a kernel has barriers or shuffles its threads are fibers, and each warp runs as
 * far as it can before the next, in an order that alternates, so that a missing barrier shows. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>

#include "sim.h"
#include "thread.h"

enum { WARP = 32, MAX_BLOCK = 1024, MAX_PARAMS = 32764, STACK = 64 << 10 };

struct CUfunc_st {
  void (*entry)(const void *params);
  size_t params_size;
  bool cooperates;
};

typedef struct Launch {
  CUfunction function;
  unsigned grid, block;
  alignas(16) char params[];
} Launch;

typedef enum State { READY, AT_SHUFFLE, AT_BARRIER, FINISHED } State;

SimThread sim_thread;
static const Launch *running;
static unsigned ballot; /* the lowest bit of each offer, at the running warp's last shuffle */
/* What __builtin_setjmp saves. Unlike swapcontext, it needs no system call. */
typedef void *Resumption[5];
static Resumption scheduler;
static struct {
  Resumption resumption;
  bool has_started;
  State state;
  unsigned long long offered, taken;
  unsigned source;
  char stack[STACK];
} fibers[MAX_BLOCK];

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
  sim_current_gpu();
  size_t size;
  memcpy(&size, image, sizeof size);
  static int count;
  SIM_REQUIRE(count || (dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD | RTLD_GLOBAL) &&
                        dlopen("libm.so.6", RTLD_NOW | RTLD_GLOBAL)),
              "%s", dlerror());
  char path[4200];
  snprintf(path, sizeof path, "%s/module-%d-%d.so", sim_directory(), getpid(), count++);
  FILE *file = fopen(path, "we");
  SIM_REQUIRE(file && fwrite((const char *)image + sizeof size, size, 1, file) && fclose(file) == 0,
              "cannot write %s", path);
  *module = dlopen(path, RTLD_NOW);
  SIM_REQUIRE(*module, "%s", dlerror());
  unlink(path);
  return CUDA_SUCCESS;
}

/* The header in front of each kernel defines one of these records beside it. */
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  char symbol[128];
  snprintf(symbol, sizeof symbol, "sim_function_%s", name);
  return (*function = dlsym(module, symbol)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

static __attribute__((noinline)) void resume(Resumption at) { __builtin_longjmp(at, 1); }

static void save_and_resume(Resumption to, Resumption from) {
  if (!__builtin_setjmp(from)) resume(to);
}

/* Called through a pointer, so that the compiler takes it to change any register and any memory. */
static void (*volatile switch_to)(Resumption to, Resumption from) = save_and_resume;

static void pause_thread(State state) {
  SIM_REQUIRE(running->function->cooperates,
              "a barrier or shuffle in a kernel that was thought to have none");
  fibers[sim_thread.thread.x].state = state;
  switch_to(scheduler, fibers[sim_thread.thread.x].resumption);
}

void sim_syncthreads(void) { pause_thread(AT_BARRIER); }

unsigned long long sim_shuffle(unsigned mask, unsigned long long bits, unsigned source) {
  SIM_REQUIRE(mask == ~0U && source < WARP, "a shuffle of part of a warp, or from outside it");
  fibers[sim_thread.thread.x].offered = bits;
  fibers[sim_thread.thread.x].source = source;
  pause_thread(AT_SHUFFLE);
  return fibers[sim_thread.thread.x].taken;
}

unsigned sim_ballot(unsigned mask, bool holds) {
  sim_shuffle(mask, holds, 0);
  return ballot;
}

/* A fiber is the same thread of every block. */
static void fiber_main(void) {
  for (;;) {
    pause_thread(FINISHED);
    running->function->entry(running->params);
  }
}

/* Returns the state in which all the warp's lanes stopped. */
static State run_warp(unsigned first) {
  for (;;) {
    for (unsigned t = first; t < first + WARP; t++) {
      sim_thread.thread.x = t;
      if (fibers[t].state != FINISHED) switch_to(fibers[t].resumption, scheduler);
      SIM_REQUIRE(fibers[t].state == fibers[first].state,
                  "the lanes of a warp part ways at a barrier or shuffle");
    }
    if (fibers[first].state != AT_SHUFFLE) return fibers[first].state;
    for (unsigned t = first; t < first + WARP; t++) {
      fibers[t].taken = fibers[first + fibers[t].source].offered;
      ballot = ballot >> 1 | (unsigned)(fibers[t].offered << (WARP - 1));
    }
  }
}

static __attribute__((noinline)) void start_fiber(unsigned t) {
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = fibers[t].stack, .ss_size = STACK};
  makecontext(&context, fiber_main, 0);
  fibers[t].has_started = true;
  sim_thread.thread.x = t;
  if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

static void run_fibers(unsigned threads, bool backwards) {
  for (unsigned t = 0; t < threads; t++) {
    if (!fibers[t].has_started) start_fiber(t);
    fibers[t].state = READY;
  }
  for (State common = AT_BARRIER; common == AT_BARRIER;)
    for (unsigned at = 0; at < threads; at += WARP) {
      State state = run_warp(backwards ? threads - WARP - at : at);
      SIM_REQUIRE(at == 0 || state == common, "some warps of a block skip a barrier");
      common = state;
    }
}

static bool run_launch(void *data) {
  static unsigned launches;
  Launch *launch = data;
  sim_resolve_params(launch->params, launch->function->params_size);
  running = launch;
  sim_thread.grid.x = launch->grid;
  launches++;
  for (unsigned block = 0; block < launch->grid; block++) {
    sim_thread.block.x = launches % 2 ? block : launch->grid - 1 - block;
    if (launch->function->cooperates)
      run_fibers(launch->block, (launches + block) % 2);
    else
      for (sim_thread.thread.x = 0; sim_thread.thread.x < launch->block; sim_thread.thread.x++)
        launch->function->entry(launch->params);
  }
  return true;
}

SimWork *sim_kernel_work(const CUDA_KERNEL_NODE_PARAMS *it) {
  unsigned grid = it->gridDimX, block = it->blockDimX;
  SIM_REQUIRE(it->gridDimY * it->gridDimZ * it->blockDimY * it->blockDimZ == 1 &&
                  !it->sharedMemBytes,
              "only one-dimensional launches with static shared memory are simulated");
  SIM_REQUIRE(it->extra ? !it->kernelParams && it->extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER
                        : !!it->kernelParams,
              "parameters must be given in exactly one way");
  size_t size = it->extra ? *(size_t *)it->extra[3] : it->func->params_size;
  SIM_REQUIRE(grid >= 1 && grid < 1U << 31 && block >= 1 && block <= MAX_BLOCK && block % WARP == 0,
              "a grid of %u blocks of %u", grid, block);
  SIM_REQUIRE(size == it->func->params_size && size <= MAX_PARAMS,
              "%zu bytes of parameters for a kernel that takes %zu", size, it->func->params_size);
  Launch *launch = malloc(sizeof *launch + size);
  *launch = (Launch){it->func, grid, block};
  memcpy(launch->params, it->extra ? it->extra[1] : it->kernelParams[0], size);
  SimWork *work = sim_work(run_launch, launch, sizeof *launch + size);
  free(launch);
  return work;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid, unsigned grid_y, unsigned grid_z,
                        unsigned block, unsigned block_y, unsigned block_z, unsigned shared,
                        CUstream stream, void **params, void **extra) {
  SimWork *work = sim_kernel_work(&(CUDA_KERNEL_NODE_PARAMS){
      function, grid, grid_y, grid_z, block, block_y, block_z, shared, params, extra});
  sim_enqueue(stream, work->run, work->data, work->size);
  free(work);
  sim_panel->launches++;
  return CUDA_SUCCESS;
}
