/* A stand-in for libcuda.so.1: a context with memory, and the checkpoint calls with their states and failures.
 *
 * It is loaded through a link in the directory of the NVML stand-in (cuda.py makes it), where it lists its process.
 * As in the driver, a thread of the target answers the checkpoint calls, so they hang while the target is stopped.
 * GPU memory is a deleted file, which counts for no process. In cuda/ there:
 *   PID           the socket of a process with a context
 *   calls         a line for each checkpoint call that has reached its target
 *   hang_CALL     the target does not answer Init, Lock, Checkpoint, Restore, Unlock or GetState while this exists
 *   error_CALL    the call returns this code, and changes nothing
 *   fail_CALL     the same, and leaves the process in the failed state
 *   busy          submitted work never ends, so that Lock times out
 *   corrupt       Restore changes a byte
 *   stay          the process is still listed after Checkpoint
 * With OLD_DRIVER defined, it has no checkpoint calls.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <libgen.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, NOT_INITIALIZED = 3, NO_DEVICE = 100, OPERATING_SYSTEM = 304 };
enum { ILLEGAL_STATE = 401, NOT_READY = 600, NOT_SUPPORTED = 801 };
enum { RUNNING, LOCKED, CHECKPOINTED, FAILED };
enum { LOCK, CHECKPOINT, RESTORE, UNLOCK, GET_STATE };
static const char *const CALLS[] = {"Lock", "Checkpoint", "Restore", "Unlock", "GetState"};
#define MIB (1ULL << 20)
#define CONTEXT_BYTES (8 * MIB)
#define CONTEXT_UVM_BYTES (2 * MIB)
typedef unsigned long long u64;
typedef struct { int call; unsigned timeout_ms; } request;
typedef struct { int code, state; } answer;

static char machine[2048];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t unlocked = PTHREAD_COND_INITIALIZER;
static int is_initialized, is_forked, has_managed, is_ruined, state = RUNNING, gpu = -1, memory = -1, listener = -1;
static u64 size;
static char *host_copy;

static void after_fork(void) {
  is_forked = is_initialized;
  if (listener >= 0) close(listener);
  listener = -1;
}

__attribute__((constructor)) static void find_machine(void) {
  Dl_info library;
  dladdr(machine, &library);
  char *path = strdup(library.dli_fname);
  snprintf(machine, sizeof machine, "%s", dirname(path));
  free(path);
  pthread_atfork(NULL, NULL, after_fork);
}

/* The number in a file of cuda/, or 0. */
static int fault(const char *kind, const char *call) {
  char path[4096];
  snprintf(path, sizeof path, "%s/cuda/%s%s", machine, kind, call);
  int value = 0;
  FILE *file = fopen(path, "re");
  if (file && fscanf(file, "%d", &value) != 1) value = 0;
  if (file) fclose(file);
  return value;
}

static int scripted_error(const char *call) {
  while (fault("hang_", call)) usleep(20000);
  if (fault("fail_", call)) return state = FAILED, fault("fail_", call);
  return fault("error_", call);
}

static struct sockaddr_un address_of(int pid) {
  struct sockaddr_un address = {AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%.90s/cuda/%d", machine, pid);
  return address;
}

/* What the NVML stand-in knows. */

static void *nvml(const char *function) {
  setenv("NVML_STAND_IN", machine, 0);
  return dlsym(dlopen("libnvidia-ml.so.1", RTLD_NOW), function);
}

static intptr_t handle_of(int index) {
  intptr_t handle;
  return ((int (*)(unsigned, intptr_t *))nvml("nvmlDeviceGetHandleByIndex_v2"))(index, &handle) ? 0 : handle;
}

static int first_visible_gpu(void) {
  const char *mask = getenv("CUDA_VISIBLE_DEVICES") ?: "0";
  for (int index = 0; *mask && handle_of(index); index++) {
    char uuid[96];
    ((int (*)(intptr_t, char *, unsigned))nvml("nvmlDeviceGetUUID"))(handle_of(index), uuid, sizeof uuid);
    if (*mask == 'G' ? !strncmp(mask, uuid, strlen(uuid)) : atoi(mask) == index) return index;
  }
  return -1;
}

static int has_room(u64 bytes) {
  u64 total_free_used[3];
  int code = ((int (*)(intptr_t, u64 *))nvml("nvmlDeviceGetMemoryInfo"))(handle_of(gpu), total_free_used);
  return code || bytes <= total_free_used[1];
}

static void list_in_nvml(u64 bytes) {
  char path[4096], draft[4096];
  snprintf(path, sizeof path, "%s/processes/%d-%d", machine, getpid(), gpu);
  snprintf(draft, sizeof draft, "%s/processes/.%d", machine, getpid());
  if (!bytes) return (void)unlink(path);
  FILE *file = fopen(draft, "we");
  fprintf(file, "%d %d %llu C 90\n", gpu, getpid(), (bytes + MIB - 1) / MIB);
  fclose(file);
  rename(draft, path);
}

/* The target's side of the checkpoint calls. */

static void copy(ssize_t (*transfer)(int, void *, size_t, off_t), char *buffer, u64 bytes, u64 address) {
  for (ssize_t done; bytes; buffer += done, address += done, bytes -= done)
    if ((done = transfer(memory, buffer, bytes, address)) <= 0) abort();
}

static ssize_t to_gpu(int file, void *buffer, size_t bytes, off_t at) { return pwrite(file, buffer, bytes, at); }

static void resize(u64 bytes) {
  if (ftruncate(memory, bytes)) abort();
}

static int checkpoint(void) {
  if (has_managed) return state = FAILED, NOT_SUPPORTED;
  host_copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (host_copy == MAP_FAILED) return state = FAILED, OUT_OF_MEMORY;
  copy(pread, host_copy, size, 0);
  resize(0);
  if (!fault("stay", "")) list_in_nvml(0);
  return state = CHECKPOINTED, OK;
}

/* Without room it fails for good, and its state does not show that. */
static int restore(void) {
  if (is_ruined) return OPERATING_SYSTEM;
  if (!has_room(size)) return is_ruined = 1, OUT_OF_MEMORY;
  list_in_nvml(size);
  if (fault("corrupt", "")) host_copy[size - 1] ^= 1;
  copy(to_gpu, host_copy, size, 0);
  munmap(host_copy, size);
  return state = LOCKED, OK;
}

static int perform(request asked) {
  static const int needed[] = {RUNNING, LOCKED, CHECKPOINTED, LOCKED};
  int code = scripted_error(CALLS[asked.call]);
  if (code || asked.call == GET_STATE) return code;
  if (state != needed[asked.call]) return ILLEGAL_STATE;
  if (asked.call == CHECKPOINT) return checkpoint();
  if (asked.call == RESTORE) return restore();
  if (asked.call == UNLOCK) return state = RUNNING, OK;
  for (unsigned waited_ms = 0; fault("busy", ""); waited_ms += 10, usleep(10000))
    if (asked.timeout_ms && waited_ms >= asked.timeout_ms) return NOT_READY;
  return state = LOCKED, OK;
}

static void note_call(int call) {
  char path[4096];
  snprintf(path, sizeof path, "%s/cuda/calls", machine);
  FILE *file = fopen(path, "ae");
  if (file) fprintf(file, "%s\n", CALLS[call]), fclose(file);
}

static void *serve(void *unused) {
  for (;;) {
    int caller = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    request asked;
    if (read(caller, &asked, sizeof asked) == sizeof asked) {
      note_call(asked.call);
      pthread_mutex_lock(&mutex);
      answer given = {perform(asked)};
      given.state = state;
      pthread_cond_broadcast(&unlocked);
      pthread_mutex_unlock(&mutex);
      send(caller, &given, sizeof given, MSG_NOSIGNAL);
    }
    close(caller);
  }
  return NULL;
}

static void start_serving(void) {
  struct sockaddr_un address = address_of(getpid());
  unlink(address.sun_path);
  listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (bind(listener, (struct sockaddr *)&address, sizeof address) || listen(listener, 16)) abort();
  sigset_t all, before; /* signals are for the program's own threads */
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  pthread_t thread;
  pthread_create(&thread, NULL, serve, NULL);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A program's own calls. Those that use the GPU block while the process is locked. */

#define ENTER() do { \
    if (!is_initialized || is_forked || memory < 0) return NOT_INITIALIZED; \
    pthread_mutex_lock(&mutex); \
    while (state != RUNNING) pthread_cond_wait(&unlocked, &mutex); \
  } while (0)

static int leave(int code) { return pthread_mutex_unlock(&mutex), code; }

/* /proc/PID/maps shows it by the device's name. */
static void *map_uvm(u64 bytes) {
  int file = memfd_create("/dev/nvidia-uvm", MFD_CLOEXEC);
  void *mapped = ftruncate(file, bytes) ? NULL : mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  return close(file), mapped;
}

int cuInit(unsigned flags) {
  int code = is_forked ? NOT_INITIALIZED : scripted_error("Init");
  return is_initialized |= !code, code;
}

int cuGetErrorName(int code, const char **name) {
#define NAME(each) case each: return *name = "CUDA_ERROR_" #each, OK
  switch (code) {
    NAME(INVALID_VALUE); NAME(OUT_OF_MEMORY); NAME(NOT_INITIALIZED); NAME(NO_DEVICE);
    NAME(OPERATING_SYSTEM); NAME(ILLEGAL_STATE); NAME(NOT_READY); NAME(NOT_SUPPORTED);
  }
  return *name = NULL, INVALID_VALUE;
}

int cuDeviceGet(int *device, int ordinal) {
  if (!is_initialized || is_forked) return NOT_INITIALIZED;
  return *device = 0, ordinal || (gpu = first_visible_gpu()) < 0 ? NO_DEVICE : OK;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
  if (gpu < 0 || is_forked) return NOT_INITIALIZED;
  *context = &memory;
  if (memory >= 0) return OK;
  if (!has_room(CONTEXT_BYTES)) return OUT_OF_MEMORY;
  char path[4096];
  snprintf(path, sizeof path, "%s/cuda/.memory-XXXXXX", machine);
  memory = mkostemp(path, O_CLOEXEC);
  unlink(path);
  resize(size = CONTEXT_BYTES);
  map_uvm(CONTEXT_UVM_BYTES);
  start_serving();
  return list_in_nvml(size), OK;
}

int cuCtxSetCurrent(void *context) { return context == &memory ? OK : INVALID_VALUE; }

int cuDevicePrimaryCtxRelease_v2(int device) {
  ENTER();
  return list_in_nvml(0), leave(OK);
}

int cuMemAlloc_v2(u64 *address, size_t bytes) {
  ENTER();
  if (!has_room(bytes)) return leave(OUT_OF_MEMORY);
  *address = size;
  resize(size += bytes);
  return list_in_nvml(size), leave(OK);
}

int cuMemAllocManaged(u64 *address, size_t bytes, unsigned flags) {
  ENTER();
  return has_managed = 1, *address = (uintptr_t)map_uvm(bytes), leave(OK);
}

int cuMemcpyHtoD_v2(u64 address, void *data, size_t bytes) {
  ENTER();
  return address + bytes > size ? leave(INVALID_VALUE) : (copy(to_gpu, data, bytes, address), leave(OK));
}

int cuMemcpyDtoH_v2(void *data, u64 address, size_t bytes) {
  ENTER();
  return address + bytes > size ? leave(INVALID_VALUE) : (copy(pread, data, bytes, address), leave(OK));
}

/* The caller's side of the checkpoint calls. */
#ifndef OLD_DRIVER

static answer ask(int pid, request asked) {
  if (!is_initialized) return (answer){NOT_INITIALIZED};
  struct sockaddr_un address = address_of(pid);
  int target = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  answer given = {NOT_INITIALIZED}; /* it has no context */
  if (!connect(target, (struct sockaddr *)&address, sizeof address) &&
      (send(target, &asked, sizeof asked, MSG_NOSIGNAL) < 0 || read(target, &given, sizeof given) != sizeof given))
    given.code = OPERATING_SYSTEM;
  return close(target), given;
}

/* All 64 bytes of the arguments must be zero, but for Lock's time-out. */
static int change_state(int call, int pid, const unsigned *arguments) {
  for (int i = call == LOCK; arguments && i < 16; i++)
    if (arguments[i]) return INVALID_VALUE;
  return ask(pid, (request){call, arguments ? arguments[0] : 0}).code;
}

int cuCheckpointProcessLock(int pid, unsigned *arguments) { return change_state(LOCK, pid, arguments); }
int cuCheckpointProcessCheckpoint(int pid, unsigned *arguments) { return change_state(CHECKPOINT, pid, arguments); }
int cuCheckpointProcessRestore(int pid, unsigned *arguments) { return change_state(RESTORE, pid, arguments); }
int cuCheckpointProcessUnlock(int pid, unsigned *arguments) { return change_state(UNLOCK, pid, arguments); }

int cuCheckpointProcessGetState(int pid, int *out) {
  answer given = ask(pid, (request){GET_STATE});
  return *out = given.state, given.code;
}
#endif
