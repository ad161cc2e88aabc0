// Whatever else a board is doing only adds to a time, so the shortest of several runs counts. That
// also leaves out the first, and gives a GPU's clock time to rise.
#include "compiler/driver/gpu_race.h"

#include "base/checked.h"
#include "base/clock.h"
#include "devices/cpu/detect.h"

enum { FEWEST_RUNS = 2, MOST_RUNS = 200 };
static const double seconds_for_each = 0.25, least_share_of_core = 0.9;

static td_run_clocks read_clocks(void) {
  return (td_run_clocks){td_now_ns(), td_clock_ns(CLOCK_THREAD_CPUTIME_ID),
                         td_clock_ns(CLOCK_PROCESS_CPUTIME_ID)};
}

static td_status shortest_run(td_run *run, td_run_clocks *out) {
  int64_t start = td_now_ns();
  *out = (td_run_clocks){INT64_MAX};
  for (int i = 0; i < FEWEST_RUNS || (i < MOST_RUNS && td_seconds_since(start) < seconds_for_each);
       i++) {
    td_run_clocks before = read_clocks();
    TD_TRY(td_run_whole(run));
    int64_t wall = td_max64(td_now_ns() - before.wall, 1);
    td_run_clocks after = read_clocks();
    if (wall < out->wall)
      *out = (td_run_clocks){wall, after.thread - before.thread, after.process - before.process};
  }
  td_thread_pool_rest(run->pool);
  return TD_OK;
}

// The compiler has a low priority, so on a busy board even its best run waits for cores, which the
// daemon's would not.
int64_t td_unhindered_ns(td_run_clocks run, int64_t cores) {
  bool has_waited = run.thread && (double)run.thread < least_share_of_core * (double)run.wall;
  return has_waited ? td_min64(td_max64(run.process / cores, 1), run.wall) : run.wall;
}

td_status td_race_devices(td_run *gpu, td_run *cpu, td_race_times *out) {
  td_run_clocks on_gpu, on_cpu;
  TD_TRY(shortest_run(gpu, &on_gpu));
  TD_TRY(shortest_run(cpu, &on_cpu));
  // Threads beyond the cores wait for each other in the daemon too.
  int64_t cores = td_min64(td_thread_pool_size(cpu->pool), td_cpu_detect()->threads);
  *out = (td_race_times){on_gpu.wall, td_unhindered_ns(on_cpu, cores)};
  return TD_OK;
}
