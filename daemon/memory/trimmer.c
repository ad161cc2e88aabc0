#include "daemon/memory/trimmer.h"

#include "daemon/timer.h"

enum { UNNEEDED_SECONDS = 10, LOOK_SECONDS = 2 };

static void trim(void *context) {
  td_trimmer *self = context;
  self->has_more = td_device_set_trim(self->devices, UNNEEDED_SECONDS);
}

static void after_trimming(void *context) {
  td_trimmer *self = context;
  self->is_working = false;
  if (self->has_more) td_trimmer_wake(self);
}

static void on_timer(evutil_socket_t fd, short events, void *context) {
  (void)fd, (void)events;
  td_trimmer *self = context;
  if (self->is_working) {
    td_trimmer_wake(self);
    return;
  }
  self->is_working = true;
  self->work = (td_work){trim, after_trimming, self};
  td_worker_submit(self->janitor->worker, &self->work);
}

void td_trimmer_start(td_trimmer *self, struct event_base *base, td_janitor *janitor,
                      td_device_set *devices) {
  *self = (td_trimmer){janitor, devices, evtimer_new(base, on_timer, self)};
}

void td_trimmer_stop(td_trimmer *self) {
  if (self->timer) event_free(self->timer);
}

void td_trimmer_wake(td_trimmer *self) {
  if (!evtimer_pending(self->timer, NULL)) td_timer_start(self->timer, LOOK_SECONDS);
}
