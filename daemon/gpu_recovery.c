// Faults are counted in a file for each driver, with a line for each, since they end the process.
#include "daemon/gpu_recovery.h"

#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "daemon/timer.h"
#include "devices/drivers.h"

enum {
  FIRST_RETRY_SECONDS = 1,
  LONGEST_RETRY_SECONDS = 64,
  FAULTS_TO_REST = 3,
  FIRST_REST_SECONDS = 60,
  LONGEST_REST_SECONDS = 960,
  FORGOTTEN_SECONDS = 3600,
};

typedef struct {
  const char *path;
  int64_t count, seconds_ago;
} fault_record;

// A clock that was set back, as on a board without a battery, forgets them too.
static fault_record read_record(const td_gpu_recovery *self, td_arena *arena, const char *kind) {
  if (!self->cache_folder) return (fault_record){0};
  fault_record out = {td_arena_printf(arena, "%s/crashes/%s", self->cache_folder, kind)};
  struct stat info;
  td_bytes lines = {0};
  if (stat(out.path, &info)) return out;
  out.seconds_ago = td_wall_time().tv_sec - info.st_mtime;
  if (out.seconds_ago >= 0 && out.seconds_ago < FORGOTTEN_SECONDS)
    td_status_free(td_read_file(arena, out.path, &lines));
  for (size_t i = 0; i < lines.size; i++) out.count += lines.data[i] == '\n';
  return out;
}

static td_status record_fault(const td_gpu_recovery *self, td_arena *arena,
                              const td_gpu_inventory *gpus) {
  fault_record record = read_record(self, arena, gpus->kind);
  if (!record.path) return TD_OK;
  TD_TRY(td_make_folders(td_path_folder(arena, record.path)));
  int fd =
      open(record.path, O_WRONLY | O_CREAT | O_CLOEXEC | (record.count ? O_APPEND : O_TRUNC), 0666);
  td_status status = fd < 0 || dprintf(fd, "%s\n", gpus->loss) < 0
                         ? td_fail_errno("cannot write %s", record.path)
                         : TD_OK;
  if (fd >= 0) close(fd);
  return status;
}

// Otherwise a broken GPU would restart the daemon for ever, and the CPU's models with it.
static void rest_if_due(td_gpu_recovery *self, td_gpu_inventory *gpus) {
  td_arena arena = {0};
  fault_record record = read_record(self, &arena, gpus->kind);
  td_arena_release(&arena);
  self->recent_faults += record.count;
  double seconds = fmin(FIRST_REST_SECONDS * exp2((double)(record.count - FAULTS_TO_REST)),
                        LONGEST_REST_SECONDS) -
                   (double)record.seconds_ago;
  if (record.count < FAULTS_TO_REST || seconds <= 0) return;
  td_log(TD_LOG_WARNING, "%s rests for %.0f s, after %" PRId64 " faults", gpus->kind, seconds,
         record.count);
  gpus->rests_until_ns = td_now_ns() + (int64_t)(seconds * 1e9);
}

bool td_gpu_is_lost(void) {
  for (td_gpu_inventory *const *at = td_gpu_inventories; *at; at++)
    if ((*at)->loss) return true;
  return false;
}

static void report_losses(td_gpu_recovery *self) {
  td_arena arena = {0};
  for (td_gpu_inventory *const *at = td_gpu_inventories; *at; at++) {
    if (!(*at)->loss) continue;
    td_log(TD_LOG_ERROR, "the GPU is lost, so the daemon restarts: %s", (*at)->loss);
    td_log_status(TD_LOG_WARNING, record_fault(self, &arena, *at));
  }
  td_arena_release(&arena);
  self->is_lost = true;
  self->lost(self->context);
}

static void plan_search(td_gpu_recovery *self) {
  bool is_missed = false;
  for (td_gpu_inventory *const *at = td_gpu_inventories; *at; at++) is_missed |= (*at)->is_missed;
  if (!is_missed || self->is_searching || evtimer_pending(self->timer, NULL)) return;
  self->retry_seconds =
      fmin(fmax(2 * self->retry_seconds, FIRST_RETRY_SECONDS), LONGEST_RETRY_SECONDS);
  td_timer_start(self->timer, self->retry_seconds);
}

static void search(void *context) {
  td_gpu_recovery *self = context;
  self->has_found = false;
  for (td_gpu_inventory *const *at = td_gpu_inventories; *at; at++) {
    if (!td_gpu_has_returned(*at)) continue;
    td_log(TD_LOG_INFO, "%s has a device now, so the models are loaded again", (*at)->kind);
    self->has_found = true;
  }
}

static void after_searching(void *context) {
  td_gpu_recovery *self = context;
  self->is_searching = false;
  if (self->has_found) self->found(self->context);
  plan_search(self);
}

static void on_timer(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  td_gpu_recovery *self = context;
  self->is_searching = true;
  self->search = (td_work){search, after_searching, self};
  td_worker_submit(self->worker, &self->search);
}

static void on_alarm(evutil_socket_t fd, short events, void *context) {
  (void)events;
  td_gpu_recovery *self = context;
  eventfd_read(fd, &(eventfd_t){0});
  if (!td_gpu_is_lost()) plan_search(self);
  else if (!self->is_lost) report_losses(self);
}

static void raise_alarm(void *self) { eventfd_write(((td_gpu_recovery *)self)->alarm_fd, 1); }

td_status td_gpu_recovery_start(td_gpu_recovery *self, struct event_base *base) {
  self->alarm_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (self->alarm_fd < 0) return td_fail_errno("cannot create an eventfd");
  self->alarm = event_new(base, self->alarm_fd, EV_READ | EV_PERSIST, on_alarm, self);
  self->timer = evtimer_new(base, on_timer, self);
  event_add(self->alarm, NULL);
  td_gpu_report_trouble_to(raise_alarm, self);
  for (td_gpu_inventory *const *at = td_gpu_inventories; *at; at++) rest_if_due(self, *at);
  return TD_OK;
}

void td_gpu_recovery_stop(td_gpu_recovery *self) {
  if (!self->alarm) return;
  td_gpu_report_trouble_to(NULL, NULL);
  event_free(self->alarm);
  event_free(self->timer);
  close(self->alarm_fd);
}
