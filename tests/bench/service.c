/* Times the service from C, and the raw socket beside it. Each line on stdin asks for one timing,
 * which is printed in seconds.
 *
 *     bench_service rankzero|raw round-trip|stream|up|down [CLIENTS]
 *
 * The first form connects as the environment says; CLIENTS threads, each with a session, then share
 * the work. The second forks its own loopback server. */
#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <pthread.h>
#include <rankzero.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { LARGE = 64 << 20, SMALL = 32, MOST_POLLS = 200, MOST_CLIENTS = 1000 };

typedef struct Work {
  const char *name;
  int repeats;
  size_t request, reply; /* bytes, for the raw socket */
  void (*ours)(int repeats);
} Work;

typedef struct Client {
  rz_session *session;
  rz_tensor *one;
  const Work *work;
  int repeats;
} Client;

static thread_local rz_session *session;
static thread_local rz_tensor *one, *large;
static char *buffer;
static pthread_barrier_t between_rounds;

static void require(bool ok) {
  if (ok) return;
  fprintf(stderr, "bench_service: failed. %s\n", rz_last_error());
  exit(EXIT_FAILURE);
}

static void expect(rz_tensor *tensor, float expected) {
  float value;
  require(rz_read(tensor, &value, sizeof value) == RZ_OK && value == expected);
  rz_release(tensor);
}

static void round_trip(int repeats) {
  for (int i = 0; i < repeats; i++) expect(rz_add(one, one), 2);
}

static void stream(int repeats) {
  rz_tensor *x = rz_clone(one);
  for (int i = 0; i < repeats; i++) {
    rz_tensor *next = rz_add(x, one);
    rz_release(x);
    x = next;
  }
  expect(x, (float)repeats + 1);
}

static void up(int repeats) {
  for (int i = 0; i < repeats; i++) {
    rz_release(large);
    large = rz_to_tensor(session, buffer, RZ_UINT8, (int64_t[]){LARGE}, 1);
    require(rz_synchronize(session, nullptr) == RZ_OK);
  }
}

static void down(int repeats) {
  if (!large) up(1);
  for (int i = 0; i < repeats; i++) require(rz_read(large, buffer, LARGE) == RZ_OK);
}

/* Small messages are polled for, as rankzero does. */
static bool receive(int fd, size_t size) {
  ssize_t got;
  int idle_polls = 0;
  while ((got = recv(fd, buffer, size, size == SMALL ? MSG_DONTWAIT : MSG_WAITALL)) < 0 &&
         errno == EAGAIN) {
    if (++idle_polls < MOST_POLLS)
      sched_yield();
    else
      poll(&(struct pollfd){fd, POLLIN}, 1, -1);
  }
  return got > 0;
}

static int raw_socket(const Work *work) {
  struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  require(bind(listener, (struct sockaddr *)&address, sizeof address) == 0 &&
          listen(listener, 1) == 0 &&
          getsockname(listener, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
  bool is_server = fork() == 0;
  int fd = is_server ? accept(listener, nullptr, nullptr) : socket(AF_INET, SOCK_STREAM, 0);
  require(is_server || connect(fd, (struct sockaddr *)&address, sizeof address) == 0);
  setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (!is_server) return fd;
  while (receive(fd, work->request)) send(fd, buffer, work->reply, 0);
  exit(EXIT_SUCCESS);
}

static void take_share(const Client *client) {
  session = client->session;
  one = client->one;
  pthread_barrier_wait(&between_rounds);
  client->work->ours(client->repeats);
  pthread_barrier_wait(&between_rounds);
}

/* Threads last through all rounds, so that starting them is not timed. */
[[noreturn]] static void *take_shares(void *client) {
  for (;;) take_share(client);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

int main(int argc, char **argv) {
  static const Work works[] = {{"round-trip", 3000, SMALL, SMALL, round_trip},
                               {"stream", 200000, 0, 0, stream},
                               {"up", 3, LARGE, SMALL, up},
                               {"down", 3, SMALL, LARGE, down},
                               {}};
  const Work *work = works;
  while (argc >= 3 && work->name && strcmp(work->name, argv[2]) != 0) work++;
  static Client clients[MOST_CLIENTS];
  int count = argc > 3 ? (int)strtol(argv[3], nullptr, 10) : 1;
  require(argc >= 3 && work->name && count > 0 && count <= MOST_CLIENTS &&
          work->repeats % count == 0);
  /* With huge pages, as NumPy asks for and the daemon has. */
  buffer = mmap(nullptr, LARGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(buffer, LARGE, MADV_HUGEPAGE);
  int fd = strcmp(argv[1], "raw") == 0 ? raw_socket(work) : -1;
  memset(buffer, 1, LARGE);
  pthread_barrier_init(&between_rounds, nullptr, (unsigned)count);
  for (int i = 0; fd < 0 && i < count; i++) {
    rz_session *own = rz_connect(nullptr, nullptr);
    clients[i] = (Client){own, rz_ones(own, RZ_NO_INTS, RZ_AUTO), work, work->repeats / count};
    require(!i || pthread_create(&(pthread_t){}, nullptr, take_shares, &clients[i]) == 0);
  }

  while (getchar() != EOF) {
    double start = now();
    if (fd < 0) take_share(clients);
    for (int i = 0; fd >= 0 && i < work->repeats; i++)
      require(send(fd, buffer, work->request, 0) > 0 && receive(fd, work->reply));
    printf("%g\n", (now() - start) / work->repeats);
    fflush(stdout);
  }
  while (count--) require(rz_close(clients[count].session) == RZ_OK);
  return EXIT_SUCCESS;
}
