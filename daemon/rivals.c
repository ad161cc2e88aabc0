#include "daemon/rivals.h"

#include <stddef.h>

void td_attempt_begin(td_attempt *self, td_rivals *rivals) {
  if (self->rivals) return;
  *self = (td_attempt){rivals, ++rivals->arrivals, rivals->active > 0};
  rivals->active++;
}

bool td_attempt_had_company(const td_attempt *self) {
  return self->rivals && (self->met_others || self->rivals->arrivals != self->arrival);
}

void td_attempt_again(td_attempt *self, td_waiter *waiter, void (*retry)(void *), void *context) {
  td_rivals *rivals = self->rivals;
  self->rivals = NULL;
  if (--rivals->active) td_wait(&rivals->waiters, waiter, retry, context);
  else retry(context);
}

void td_attempt_end(td_attempt *self) {
  td_rivals *rivals = self->rivals;
  if (!rivals) return;
  self->rivals = NULL;
  rivals->active--;
  td_waiter *next = rivals->waiters.first;
  if (next && td_stop_waiting(next)) next->wake(next->context);
}
