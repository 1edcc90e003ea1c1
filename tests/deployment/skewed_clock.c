/* Preloaded, this moves a process's wall clock by $CLOCK_SKEW_S seconds. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *now) {
  const char *skew = getenv("CLOCK_SKEW_S");
  int result = syscall(SYS_clock_gettime, clock, now);
  if (clock == CLOCK_REALTIME && skew) now->tv_sec += atol(skew);
  return result;
}
