/* What a kernel that was compiled for the host takes from the driver's stand-in. */
#ifndef SIM_THREAD_H
#define SIM_THREAD_H

typedef struct SimThread {
  struct {
    unsigned x;
  } thread, block, grid;
} SimThread;

extern SimThread sim_thread;
void sim_syncthreads(void);
/* Every lane of the warp offers its bits, and gets those of lane `source`. */
unsigned long long sim_shuffle(unsigned mask, unsigned long long bits, unsigned source);
/* A bit for each lane of the warp. */
unsigned sim_ballot(unsigned mask, bool holds);

#endif
