// Whatever else a board is doing only adds to a time, so the shortest of several runs counts. That
// also leaves out the first, and gives a GPU's clock time to rise.
#include "compiler/driver/gpu_race.h"

#include "base/checked.h"
#include "base/clock.h"

enum { FEWEST_RUNS = 2, MOST_RUNS = 200 };
static const double seconds_for_each = 0.25, least_share_of_core = 0.9;

typedef struct {
  int64_t wall, thread, process; // in ns; the last two are time on a core
} durations;

static durations read_clocks(void) {
  return (durations){td_now_ns(), td_clock_ns(CLOCK_THREAD_CPUTIME_ID),
                     td_clock_ns(CLOCK_PROCESS_CPUTIME_ID)};
}

static td_status shortest_run(td_run *run, durations *out) {
  int64_t start = td_now_ns();
  *out = (durations){INT64_MAX};
  for (int i = 0; i < FEWEST_RUNS || (i < MOST_RUNS && td_seconds_since(start) < seconds_for_each);
       i++) {
    durations before = read_clocks();
    TD_TRY(td_run_whole(run));
    int64_t wall = td_max64(td_now_ns() - before.wall, 1);
    durations after = read_clocks();
    if (wall < out->wall)
      *out = (durations){wall, after.thread - before.thread, after.process - before.process};
  }
  td_thread_pool_rest(run->pool);
  return TD_OK;
}

td_status td_race_devices(td_run *gpu, td_run *cpu, td_race_times *out) {
  durations on_gpu, on_cpu;
  TD_TRY(shortest_run(gpu, &on_gpu));
  TD_TRY(shortest_run(cpu, &on_cpu));
  // The compiler has a low priority, so on a busy board even its best run waits for cores, which
  // the daemon's would not.
  bool has_waited = (double)on_cpu.thread < least_share_of_core * (double)on_cpu.wall;
  int64_t unhindered = td_max64(on_cpu.process / td_thread_pool_size(cpu->pool), 1);
  *out = (td_race_times){on_gpu.wall, has_waited && on_cpu.thread ? unhindered : on_cpu.wall};
  return TD_OK;
}
