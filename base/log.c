// Unattended, lines for a pipe, a socket, a terminal or syslog wait in a bounded queue for a thread
// that may block. A file has no reader to wait for, and is written at once, so a crash loses
// nothing.
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/thread.h"

enum { MAX_QUEUED_BYTES = 256 << 10, FLUSH_SECONDS = 1 };

static const struct {
  const char *label;
  int priority;
} levels[] = {[TD_LOG_ERROR] = {"error: ", LOG_ERR},
              [TD_LOG_WARNING] = {"warning: ", LOG_WARNING},
              [TD_LOG_INFO] = {"", LOG_INFO},
              [TD_LOG_DEBUG] = {"debug: ", LOG_DEBUG}};

typedef struct line {
  struct line *next;
  td_log_level level;
  td_text text;
  int64_t dropped_after; // while this was the last in a full queue
} line;

const char *td_program_name = "tensord";
static bool uses_syslog, shows_times, has_writer;
static atomic_int last_level = TD_LOG_INFO;
static _Atomic int64_t dropped, untold;

// The line that is being written stays first, so an empty queue means that all is out.
static struct {
  pthread_mutex_t lock;
  pthread_cond_t filled;
  line *first, *last;
  _Atomic size_t bytes;
} queue = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

void td_log_to_syslog(void) {
  openlog(td_program_name, LOG_PID, LOG_DAEMON);
  uses_syslog = true;
}

void td_log_set_level(td_log_level level) { last_level = level; }
bool td_log_shows(td_log_level level) { return (int)level <= last_level; }
int64_t td_log_dropped(void) { return dropped; }

// journald names the stream that it reads, and takes a line's priority from a prefix.
static bool writes_to_journal(void) {
  const char *named = getenv("JOURNAL_STREAM");
  struct stat info;
  char own[48];
  if (!named || fstat(STDERR_FILENO, &info)) return false;
  snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)info.st_dev, (uintmax_t)info.st_ino);
  return td_streq(named, own);
}

static void print_prefix(td_text *out, td_log_level level) {
  if (uses_syslog) {
    td_text_puts(out, levels[level].label);
  } else if (writes_to_journal()) {
    td_text_printf(out, "<%d>", levels[level].priority);
  } else {
    if (shows_times) td_text_printf(out, "%s ", td_format_utc(td_wall_time()).text);
    td_text_printf(out, "%s: %s", td_program_name, levels[level].label);
  }
}

// Unicode has more controls than ASCII, and separators of lines and paragraphs.
static bool is_control(const char *at) {
  unsigned char first = (unsigned char)*at;
  return first < ' ' || first == 0x7f || (first == 0xc2 && (unsigned char)at[1] < 0xa0) ||
         td_starts_with(at, "\xe2\x80\xa8") || td_starts_with(at, "\xe2\x80\xa9");
}

static line format_line(td_log_level level, const char *message, size_t size) {
  line out = {.level = level};
  print_prefix(&out.text, level);
  for (size_t at = 0, length; at < size; at += length) {
    length = is_control(message + at) ? 0 : td_utf8_length(message + at, size - at);
    if (length) td_text_append(&out.text, message + at, length);
    else td_text_printf(&out.text, "\\x%02x", (unsigned char)message[at]), length = 1;
  }
  td_text_puts(&out.text, "\n");
  return out;
}

static bool put(const line *self) {
  if (uses_syslog) syslog(levels[self->level].priority, "%s", self->text.data);
  for (size_t done = 0; !uses_syslog && done < self->text.size;) {
    ssize_t count = write(STDERR_FILENO, self->text.data + done, self->text.size - done);
    if (count > 0) done += (size_t)count;
    else if (count < 0 && errno == EAGAIN) poll(&(struct pollfd){STDERR_FILENO, POLLOUT}, 1, -1);
    else if (!count || errno != EINTR) return false;
  }
  return true;
}

static void tell_of_dropped_lines(void) {
  int64_t count = atomic_exchange(&untold, 0);
  if (!count) return;
  char message[96];
  snprintf(message, sizeof message, "%" PRId64 " line%s dropped, because the log took no more",
           count, count == 1 ? " was" : "s were");
  line notice = format_line(TD_LOG_WARNING, message, strlen(message));
  if (!put(&notice)) untold += count;
  td_text_free(&notice.text);
}

static void deliver(const line *self) {
  tell_of_dropped_lines();
  if (put(self)) return;
  dropped++;
  untold++;
}

static void *write_lines(void *unused) {
  (void)unused;
  for (;;) {
    pthread_mutex_lock(&queue.lock);
    while (!queue.first) pthread_cond_wait(&queue.filled, &queue.lock);
    line *first = queue.first;
    pthread_mutex_unlock(&queue.lock);
    deliver(first);
    pthread_mutex_lock(&queue.lock);
    queue.first = first->next;
    pthread_mutex_unlock(&queue.lock);
    untold += first->dropped_after;
    if (first->dropped_after) tell_of_dropped_lines();
    queue.bytes -= first->text.size;
    td_text_free(&first->text);
    free(first);
  }
  return NULL;
}

// Takes over the text, unless the line is dropped.
static void enqueue(line *self) {
  pthread_mutex_lock(&queue.lock);
  if (queue.first && queue.bytes + self->text.size > MAX_QUEUED_BYTES) {
    queue.last->dropped_after++;
    dropped++;
  } else {
    line *kept = memcpy(td_alloc(sizeof *kept), self, sizeof *kept);
    self->text = (td_text){0};
    queue.last = *(queue.first ? &queue.last->next : &queue.first) = kept;
    queue.bytes += kept->text.size;
    pthread_cond_signal(&queue.filled);
  }
  pthread_mutex_unlock(&queue.lock);
}

void td_log_flush(void) {
  for (int64_t start = td_now_ns(); queue.bytes && td_seconds_since(start) < FLUSH_SECONDS;)
    poll(NULL, 0, 1);
}

// A GPU's driver, or a failed assertion, writes there by itself. The pipe is opened again because
// O_NONBLOCK would otherwise reach every process that shares it.
static void stop_pipe_from_blocking(void) {
  int fd = open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK | O_CLOEXEC);
  if (fd < 0) return;
  dup2(fd, STDERR_FILENO);
  close(fd);
}

void td_log_unattended(void) {
  struct stat info = {0};
  pthread_t writer;
  shows_times = true;
  fstat(STDERR_FILENO, &info);
  if (S_ISFIFO(info.st_mode)) stop_pipe_from_blocking();
  if (S_ISREG(info.st_mode) && !uses_syslog) return;
  if (!(has_writer = td_start_thread(&writer, write_lines, NULL))) return;
  pthread_detach(writer);
  atexit(td_log_flush);
}

void td_log(td_log_level level, const char *format, ...) {
  if (!td_log_shows(level)) return;
  td_text message = {0};
  va_list args;
  va_start(args, format);
  td_text_vprintf(&message, format, args);
  va_end(args);
  line self = format_line(level, message.data, message.size);
  if (has_writer) enqueue(&self);
  else deliver(&self);
  td_text_free(&message);
  td_text_free(&self.text);
}

void td_log_status(td_log_level level, td_status status) {
  if (status) td_log(level, "%s", td_status_message(status));
  td_status_free(status);
}
