#include "jit/job.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"

enum { CHILD_FILE_FD = 3, NICENESS = 10, POLL_MS = 50, MAX_MESSAGE_BYTES = 16 << 10 };

typedef struct {
  int printed, file, messages[2];
} channels;

static _Thread_local const atomic_bool *thread_cancelled;

void td_job_cancel_on(const atomic_bool *flag) { thread_cancelled = flag; }

td_status td_as_passing(td_status failure) {
  if (!failure || td_status_memory_wanted(failure)) return failure;
  td_status passing = td_fail(TD_UNAVAILABLE, "%s", td_status_message(failure));
  td_status_free(failure);
  return passing;
}

static void limit_child(pid_t child, const td_job *job) {
  // This ends a compiler that spins after its parent was killed.
  rlim_t cpu_seconds = (rlim_t)(job->seconds + 1) * (rlim_t)sysconf(_SC_NPROCESSORS_ONLN) * 2;
  prlimit(child, RLIMIT_CPU, &(struct rlimit){cpu_seconds, cpu_seconds}, NULL);
  setpriority(PRIO_PROCESS, (id_t)child, getpriority(PRIO_PROCESS, 0) + NICENESS);
  // A sanitizer's shadow memory is far above any limit.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
  prlimit(child, RLIMIT_DATA, &(struct rlimit){job->memory_bytes, job->memory_bytes}, NULL);
#endif
}

static td_status spawn(const td_job *job, const channels *io, pid_t *child) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, io->printed, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, io->messages[1], STDERR_FILENO);
  posix_spawn_file_actions_adddup2(&actions, io->file, CHILD_FILE_FD);
  for (size_t i = 0; i < job->inherited.count; i++) // which takes away FD_CLOEXEC
    posix_spawn_file_actions_adddup2(&actions, job->inherited.items[i], job->inherited.items[i]);
  // In a group of its own, so that Ctrl-C reaches the daemon alone, which then ends the job.
  posix_spawnattr_t attributes;
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
  int error =
      posix_spawn(child, job->argv[0], &actions, &attributes, (char *const *)job->argv, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  errno = error;
  if (error) return td_fail_errno("cannot run %s", job->argv[0]);
  limit_child(*child, job);
  return TD_OK;
}

// Returns when the child closes its standard error, which it does by ending.
static td_status collect_messages(const td_job *job, int fd, td_text *messages) {
  for (int64_t start = td_now_ns();;) {
    if ((job->cancelled && *job->cancelled) || (thread_cancelled && *thread_cancelled))
      return td_fail(TD_UNAVAILABLE, "the compilation was cancelled");
    if (td_seconds_since(start) > job->seconds)
      return td_fail(TD_EXHAUSTED, "the compiler did not finish within %g s", job->seconds);
    if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, POLL_MS) <= 0) continue;
    char buffer[4096];
    ssize_t count = read(fd, buffer, sizeof buffer);
    if (count == 0) return TD_OK;
    if (count > 0 && messages->size < MAX_MESSAGE_BYTES)
      td_text_append(messages, buffer, (size_t)count);
  }
}

// Passes the child's warnings on, and makes one line of the rest.
static const char *sift_messages(td_arena *arena, td_text *messages) {
  static const char warning[] = "tensorc: warning: ", error[] = "tensorc: error: ";
  const char *cause = "";
  char *rest = NULL;
  if (!messages->data) return cause;
  for (char *line = strtok_r(messages->data, "\n", &rest); line;
       line = strtok_r(NULL, "\n", &rest)) {
    if (td_starts_with(line, warning)) td_log(TD_LOG_WARNING, "%s", line + strlen(warning));
    else
      cause = td_arena_printf(arena, "%s%s%s", cause, *cause ? "; " : "",
                              line + (td_starts_with(line, error) ? strlen(error) : 0));
  }
  return cause;
}

static bool comes_from_outside(int signal) {
  return signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP;
}

static td_status await_child(td_arena *arena, const td_job *job, pid_t child, int messages_fd) {
  td_text messages = {0};
  td_status status = collect_messages(job, messages_fd, &messages);
  if (status) kill(-child, SIGKILL); // its group, which holds the linker too
  int result = 0;
  while (waitpid(child, &result, 0) < 0 && errno == EINTR) continue;
  const char *cause = sift_messages(arena, &messages);
  td_text_free(&messages);
  if (status) return status;
  if (WIFSIGNALED(result) && comes_from_outside(WTERMSIG(result)))
    return td_fail(TD_UNAVAILABLE, "the compiler was killed (%s)", strsignal(WTERMSIG(result)));
  if (WIFSIGNALED(result))
    return td_fail(TD_SYSTEM, "the compiler crashed (%s)%s%s", strsignal(WTERMSIG(result)),
                   *cause ? ": " : "", cause);
  return WEXITSTATUS(result) ? td_fail(TD_INVALID, "%s", *cause ? cause : "the compiler failed")
                             : TD_OK;
}

static td_status start_child(const td_job *job, channels *io, pid_t *child) {
  TD_TRY(td_memory_file("tensorc-output", &io->printed));
  TD_TRY(td_memory_file("tensorc-bundle", &io->file));
  if (pipe2(io->messages, O_CLOEXEC)) return td_fail_errno("cannot create a pipe");
  TD_TRY(spawn(job, io, child));
  close(io->messages[1]);
  io->messages[1] = -1;
  return TD_OK;
}

static td_status run_with(td_arena *arena, const td_job *job, channels *io, td_job_output *out) {
  pid_t child = 0;
  *out = (td_job_output){0};
  TD_TRY(td_as_passing(start_child(job, io, &child)));
  td_status failure = await_child(arena, job, child, io->messages[0]);
  td_status unread = td_read_fd(arena, io->printed, &out->printed);
  if (!failure) return unread ? unread : td_read_fd(arena, io->file, &out->file);
  td_status_free(unread);
  return failure;
}

td_status td_job_run(td_arena *arena, const td_job *job, td_job_output *out) {
  channels io = {-1, -1, {-1, -1}};
  td_status status = run_with(arena, job, &io, out);
  int descriptors[] = {io.printed, io.file, io.messages[0], io.messages[1]};
  for (size_t i = 0; i < sizeof descriptors / sizeof *descriptors; i++)
    if (descriptors[i] >= 0) close(descriptors[i]);
  return status;
}
