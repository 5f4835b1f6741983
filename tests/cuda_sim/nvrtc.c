/* NVRTC's stand-in. It compiles for the host, and leaves the source for the real NVRTC to check. */
#include <nvrtc.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "sim.h"

struct _nvrtcProgram {
  char source[4200], object[4200];
};

nvrtcResult nvrtcVersion(int *major, int *minor) {
  *major = *minor = 0; /* so that the kernel cache never mistakes these binaries for real ones */
  return NVRTC_SUCCESS;
}

const char *nvrtcGetErrorString(nvrtcResult result) { return "the host compiler failed"; }

/* Each kernel is declared as "__launch_bounds__(...) name(". */
static void declare_kernels(FILE *out, const char *source) {
  bool cooperates = strstr(source, "__syncthreads") || strstr(source, "_sync(");
  fputs("#ifdef SIM_FUNCTION\n", out);
  for (const char *at = source; (at = strstr(at, "__launch_bounds__"));) {
    at = strchr(at, ')') + 1;
    fprintf(out, "SIM_FUNCTION(%.*s, %s)\n", (int)strcspn(at, "("), at,
            cooperates ? "true" : "false");
  }
  fputs("#endif\n", out);
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram *program, const char *source, const char *name,
                               int n_headers, const char *const *headers,
                               const char *const *header_names) {
  static int count;
  nvrtcProgram it = *program = malloc(sizeof *it);
  snprintf(it->source, sizeof it->source, "%s/kernel-%d-%d.cu", sim_directory(), getpid(), count);
  snprintf(it->object, sizeof it->object, "%s/kernel-%d-%d.so", sim_directory(), getpid(), count++);
  FILE *out = fopen(it->source, "we");
  SIM_REQUIRE(out, "cannot write %s", it->source);
  fputs(source, out);
  declare_kernels(out, source);
  fclose(out);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int n_options, const char *const *options) {
  char *argv[] = {"c++", SIM_OPTIONS, program->source, "-o", program->object, nullptr};
  pid_t pid;
  int status = -1;
  SIM_REQUIRE(posix_spawnp(&pid, argv[0], nullptr, nullptr, argv, environ) == 0, "cannot run %s",
              argv[0]);
  while (waitpid(pid, &status, 0) < 0) {
  }
  return status == 0 ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t *size) {
  struct stat facts;
  SIM_REQUIRE(stat(program->object, &facts) == 0, "the program is not compiled");
  *size = sizeof(size_t) + (size_t)facts.st_size;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char *binary) {
  size_t size;
  nvrtcGetCUBINSize(program, &size);
  size -= sizeof size;
  memcpy(binary, &size, sizeof size);
  FILE *in = fopen(program->object, "re");
  SIM_REQUIRE(in && fread(binary + sizeof size, size, 1, in), "cannot read %s", program->object);
  fclose(in);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t *size) {
  *size = 1;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char *log) {
  *log = '\0';
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *program) {
  unlink((*program)->object);
  free(*program);
  return NVRTC_SUCCESS;
}
