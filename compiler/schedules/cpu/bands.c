#include "compiler/schedules/cpu/bands.h"

#include <math.h>

#include "base/checked.h"
#include "devices/targets/machine.h"

enum {
  SLICE_VECTORS = 4,
  MAX_PLAIN_ROWS = 8,
  MIN_PREPARED_ROWS = 4,
  MAX_PREPARED_ROWS = 256,
  FREE_BAND_PIXELS = 8 * TD_FREE_TILE_PIXELS,
};

// The time of this many equal tasks, idle threads included, on the usual numbers of cores.
static double with_idle_threads(const td_core *core, int64_t tasks) {
  double time = 0;
  for (int64_t threads = 2; threads <= core->least_tasks / 2; threads *= 2)
    time += (double)td_round_up(tasks, threads);
  return time;
}

// Neighbouring bands both prepare the rows between them, so there should be just enough to keep
// the threads busy, and each in cache.
static int64_t count_prepared_bands(const td_target *target, const td_window *window,
                                    int64_t height, int64_t slices, int64_t row_bytes) {
  td_window_axis down =
      window->rank > 1 ? window->axes[window->rank - 2] : (td_window_axis){1, 1, 1};
  int64_t best = 1;
  double least = INFINITY;
  for (int64_t rows = td_min64(height, MAX_PREPARED_ROWS); rows > 0; rows--) {
    int64_t bands = td_ceil_div(height, rows),
            prepared = (rows - 1) * down.stride + td_planned(td_window_reach(&down));
    if (rows > MIN_PREPARED_ROWS && prepared > target->l2_bytes / 4 / row_bytes) continue;
    double time = (double)prepared * with_idle_threads(td_core_of(target), bands * slices);
    if (time >= least) continue;
    least = time;
    best = bands;
  }
  return best;
}

static int64_t choose_rows(const td_kernel_site *site, const td_sliding *sliding, const td_te *out,
                           int64_t slice) {
  const td_te *input = site->call->inputs[0];
  int last = td_rank(out) - 1;
  int64_t height = td_max64(td_planned(td_extent(out, last - 2)), 1),
          slices = td_max64(td_ceil_div(td_planned(td_extent(out, last)), slice), 1),
          row_bytes = td_max64(td_planned(td_extent(input, last - 1)), 1) * slice *
                      (int64_t)td_dtype_bytes(td_type(input));
  int64_t bands =
      site->producer || sliding->copies_input
          ? count_prepared_bands(site->target, sliding->window, height, slices, row_bytes)
          : td_max64(td_ceil_div(height, MAX_PLAIN_ROWS),
                     td_ceil_div(td_task_count(site->target, td_work_of(sliding->sums)), slices));
  return td_ceil_div(height, td_site_knob(site, "bands", td_min64(bands, height), 1, height));
}

static int64_t choose_slice(const td_kernel_site *site, const td_sliding *sliding,
                            td_size channels) {
  int64_t grain = site->producer ? site->producer->grain : sliding->lanes;
  return grain * td_site_knob(site, "slice",
                              site->producer || sliding->copies_input ? 1 : SLICE_VECTORS, 1,
                              td_ceil_div(td_max64(td_planned(channels), 1), grain));
}

td_band_loops td_schedule_bands(const td_kernel_site *site, const td_sliding *sliding,
                                td_schedule *schedule, td_stage *output) {
  const td_te *out = output->te;
  int last = td_rank(out) - 1, row = last - 2;
  int64_t slice = choose_slice(site, sliding, td_extent(out, last)),
          height = choose_rows(site, sliding, out, slice);
  td_split_axes rows = td_split(output, out->axes[row], height),
                channels = td_split(output, out->axes[last], slice);
  td_expr pixels = out->axes[row + 1];
  // A band of any width would not stay in cache.
  if (!td_size_is_fixed(td_extent(out, row + 1))) {
    td_split_axes columns = td_split(output, pixels, FREE_BAND_PIXELS);
    TD_REORDER(output, columns.outer, rows.inner);
    pixels = columns.inner;
  }
  TD_REORDER(output, channels.outer, rows.inner, pixels);
  td_expr tasks = td_fuse_outer_loops(output, channels.outer);
  if (site->producer || td_task_count(site->target, td_work_of(sliding->sums)) > 1)
    td_parallel(output, tasks);
  if (site->producer) {
    site->producer->is_banded = !td_size_at_most(td_extent(out, row), height);
    td_schedule_producer(site, schedule, output, tasks);
  }
  return (td_band_loops){tasks, rows.inner, pixels, channels.inner, height};
}

void td_copy_band(td_stage *copy, const td_stage *output, const td_band_loops *band,
                  int64_t lanes) {
  td_compute_at(copy, output, band->tasks);
  td_split_axes vectors = td_split(copy, copy->te->axes[td_rank(copy->te) - 1], lanes);
  td_unroll(copy, vectors.outer);
  td_vectorize(copy, vectors.inner);
}

bool td_can_take_bands(const td_kernel_site *site, td_size channels) {
  const td_te *input = site->call->inputs[0];
  return td_rank(input) == 4 && td_size_is(td_extent(input, 3), channels) &&
         (td_dtype_equal(td_type(input), TD_F32) || td_type(input).bits == 8);
}
