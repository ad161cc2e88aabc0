#pragma once

#include <stdint.h>
#include <stdio.h>
#include <time.h>

static inline int64_t td_clock_ns(clockid_t clock) {
  struct timespec now;
  clock_gettime(clock, &now);
  return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

// Monotonic time, for durations.
static inline int64_t td_now_ns(void) { return td_clock_ns(CLOCK_MONOTONIC); }

static inline double td_seconds_since(int64_t start_ns) {
  return (double)(td_now_ns() - start_ns) * 1e-9;
}

static inline struct timespec td_wall_time(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return now;
}

typedef struct {
  char text[48];
} td_time_text;

// As in RFC 3339, to the millisecond.
static inline td_time_text td_format_utc(struct timespec time) {
  td_time_text out;
  size_t length = strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%S",
                           gmtime_r(&time.tv_sec, &(struct tm){0}));
  snprintf(out.text + length, sizeof out.text - length, ".%03dZ", (int)(time.tv_nsec / 1000000));
  return out;
}
