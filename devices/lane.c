#include "devices/lane.h"

#include <math.h>

#include "base/checked.h"

enum {
  SLICE_NS = 2000000, // how far a holder may get ahead of an equal, since a change cools the caches
  PATIENCE_NS = 19 * SLICE_NS,
  HALF_LIFE_NS = 100000000,
};

static int64_t usage_at(const td_usage *usage, int64_t now) {
  double age = (double)td_max64(now - usage->as_of_ns, 0);
  return (int64_t)((double)usage->ns * exp2(-age / HALF_LIFE_NS));
}

static td_turn *most_deserving(const td_lane *self, int64_t now) {
  td_turn *best = self->waiting;
  for (td_turn *at = best ? best->next : NULL; at; at = at->next)
    if (at->rank != best->rank ? at->rank < best->rank
                               : usage_at(at->usage, now) < usage_at(best->usage, now))
      best = at;
  return best;
}

static td_turn *longest_passed_over(const td_lane *self, const td_turn *favourite) {
  td_turn *found = self->waiting;
  while (found && found->rank <= favourite->rank) found = found->next;
  return found;
}

static void append(td_lane *self, td_turn *turn) {
  td_turn **link = &self->waiting;
  while (*link) link = &(*link)->next;
  *link = turn;
  turn->next = NULL;
}

static void unlink_waiting(td_lane *self, const td_turn *turn) {
  td_turn **link = &self->waiting;
  while (*link != turn) link = &(*link)->next;
  *link = turn->next;
}

static void grant(td_lane *self, int64_t now) {
  td_turn *next = most_deserving(self, now), *overdue = NULL;
  if (next && self->mercy_ns && now >= self->mercy_ns) overdue = longest_passed_over(self, next);
  if ((self->is_merciful = overdue)) next = overdue;
  if (!next || overdue) self->mercy_ns = 0;
  if (!(self->holder = next)) return;
  unlink_waiting(self, next);
  next->granted_ns = now;
  sem_post(&next->wake);
}

static int64_t end_of_turn(const td_lane *self, int64_t now) {
  const td_turn *holder = self->holder, *rival = most_deserving(self, now);
  int64_t start = holder->granted_ns;
  if (!rival) return 0;
  if (self->is_merciful) return start + SLICE_NS;
  if (rival->rank != holder->rank) return rival->rank < holder->rank ? now : self->mercy_ns;
  int64_t lead = usage_at(holder->usage, start) - usage_at(rival->usage, now),
          end = td_max64(start + SLICE_NS - lead, now);
  return self->mercy_ns ? td_min64(end, self->mercy_ns) : end;
}

// After any change to who holds or waits.
static void settle(td_lane *self, int64_t now) {
  if (!self->holder) grant(self, now);
  if (!self->holder) return;
  if (!longest_passed_over(self, self->holder)) self->mercy_ns = 0;
  else if (!self->mercy_ns) self->mercy_ns = now + PATIENCE_NS;
  self->holder->ends_ns = end_of_turn(self, now);
}

static void step_down(td_lane *self, int64_t now) {
  td_turn *turn = self->holder;
  int64_t held = now - atomic_exchange(&turn->granted_ns, 0);
  turn->held_ns += held;
  // A turn of many half-lives counts for no more than many short ones would.
  double counted = HALF_LIFE_NS / M_LN2 * (1 - exp2(-(double)held / HALF_LIFE_NS));
  turn->usage->ns = usage_at(turn->usage, now) + (int64_t)counted;
  turn->usage->as_of_ns = now;
  self->holder = NULL;
}

void td_turn_init(td_turn *turn, int64_t rank, td_usage *usage) {
  *turn = (td_turn){rank, usage};
  sem_init(&turn->wake, 0, 0);
}

void td_turn_release(td_turn *turn) {
  if (turn->usage) sem_destroy(&turn->wake);
  td_status_free(turn->cancellation);
  *turn = (td_turn){0};
}

void td_turn_queue(td_turn *turn, td_lane *lane) {
  if (turn->lane != lane) td_turn_leave(turn);
  pthread_mutex_lock(&lane->lock);
  int64_t now = turn->queued_ns = td_now_ns();
  if (lane->holder == turn) step_down(lane, now);
  turn->lane = lane;
  append(lane, turn);
  settle(lane, now);
  pthread_mutex_unlock(&lane->lock);
}

void td_turn_leave(td_turn *turn) {
  td_lane *lane = turn->lane;
  if (!lane) return;
  pthread_mutex_lock(&lane->lock);
  int64_t now = td_now_ns();
  if (lane->holder == turn) step_down(lane, now);
  else unlink_waiting(lane, turn);
  settle(lane, now);
  pthread_mutex_unlock(&lane->lock);
  turn->lane = NULL;
  turn->queued_ns = 0;
}

// Whoever gets the lane does one piece of work before it looks again, so every turn makes progress.
static void await_grant(td_turn *turn) {
  do sem_wait(&turn->wake);
  while (!turn->granted_ns && !turn->cancellation);
  if (turn->cancellation) return;
  if (turn->has_begun) turn->waited_ns += td_now_ns() - turn->queued_ns;
  turn->has_begun = true;
  turn->queued_ns = 0;
  if (turn->resumes) turn->resumes(turn->context);
}

td_status td_turn_take(td_turn *turn, td_lane *lane) {
  if (!turn) return TD_OK;
  if (!turn->cancellation && (turn->lane != lane || (!turn->queued_ns && td_turn_is_over(turn))))
    td_turn_queue(turn, lane);
  if (!turn->cancellation && turn->queued_ns) await_grant(turn);
  return td_status_copy(turn->cancellation);
}

void td_turn_cancel(td_turn *turn, td_status reason) {
  if (atomic_compare_exchange_strong(&turn->cancellation, &(td_status){TD_OK}, reason))
    sem_post(&turn->wake);
  else td_status_free(reason);
}

int64_t td_turn_held_ns(const td_turn *turn) {
  int64_t earlier = turn->held_ns, start = turn->granted_ns;
  return earlier + (start ? td_now_ns() - start : 0);
}
