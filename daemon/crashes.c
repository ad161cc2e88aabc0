#include "daemon/crashes.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

enum { CRASHES_TO_SET_ASIDE = 2 };

// SIGABRT is also how a service manager's watchdog ends a process. SIGKILL is not here: it says
// nothing about the model that it happened to interrupt.
static struct fault {
  int number;
  const char *line;
  struct sigaction previous;
} faults[] = {{SIGSEGV, "SIGSEGV\n"}, {SIGBUS, "SIGBUS\n"},   {SIGILL, "SIGILL\n"},
              {SIGFPE, "SIGFPE\n"},   {SIGABRT, "SIGABRT\n"}, {SIGTRAP, "SIGTRAP\n"},
              {SIGSYS, "SIGSYS\n"}};

static _Thread_local const char *volatile own;
static const char *_Atomic running;

// Only calls that are safe in a signal handler.
static void append_line(const char *record, const char *line) {
  char folder[PATH_MAX] = "";
  for (size_t i = 0; record[i] && i < sizeof folder - 1; i++) {
    if (record[i] == '/') mkdir(folder, 0777);
    folder[i] = record[i];
  }
  int fd = open(record, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (fd < 0) return;
  if (write(fd, line, strlen(line)) > 0) fsync(fd);
  close(fd);
}

static void on_fault(int number, siginfo_t *info, void *machine) {
  (void)machine;
  // All the threads of a kernel tend to fault together. The first records it, and ends the process.
  static atomic_bool is_recording;
  const char *record = own ? own : running;
  if (atomic_exchange(&is_recording, true)) sleep(1);
  else if (record) {
    const struct fault *fault = faults;
    while (fault->number != number) fault++;
    append_line(record, fault->line);
  }
  for (size_t i = 0; i < TD_COUNT(faults); i++)
    sigaction(faults[i].number, &faults[i].previous, NULL);
  // A faulting instruction runs again by itself, which keeps its place in the core dump.
  if (info->si_code <= 0 || number == SIGTRAP || number == SIGSYS) raise(number);
}

void td_crashes_start(void) {
  struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
  for (size_t i = 0; i < TD_COUNT(faults); i++)
    sigaction(faults[i].number, &action, &faults[i].previous);
}

const char *td_crash_record(td_arena *arena, const char *cache_folder, const char *model,
                            td_digest files) {
  if (!cache_folder) return NULL;
  const char *key = td_arena_printf(arena, "%s %s", files.hex, model);
  return td_arena_printf(arena, "%s/crashes/%s", cache_folder, td_digest_of_string(key).hex);
}

td_status td_crash_record_check(const char *record) {
  td_arena arena = {0};
  td_bytes lines = {0};
  if (record) td_status_free(td_read_file(&arena, record, &lines));
  size_t crashes = 0;
  for (size_t i = 0; i < lines.size; i++) crashes += lines.data[i] == '\n';
  td_status status = TD_OK;
  if (crashes >= CRASHES_TO_SET_ASIDE)
    status = td_fail(TD_INVALID,
                     "set aside: it was running in %zu crashes of the daemon in a row (%.*s). "
                     "Replace its files, or POST /v2/repository/models/NAME/load to try it again",
                     crashes, (int)strcspn((const char *)lines.data, "\n"), lines.data);
  td_arena_release(&arena);
  return status;
}

void td_crash_record_clear(const char *record) {
  if (record) unlink(record);
}

void td_blame_loading(const char *record) { own = record; }

static void blame_other_threads(const void *record) {
  atomic_store_explicit(&running, record, memory_order_release);
}

void td_blame_running(const char *record, td_turn *turn) {
  if (record) blame_other_threads(record);
  else atomic_compare_exchange_strong(&running, &(const char *){own}, NULL);
  own = record;
  if (!turn) return;
  turn->resumes = blame_other_threads;
  turn->context = record;
}
