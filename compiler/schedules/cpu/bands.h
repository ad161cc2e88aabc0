// Tasks for a window that slides over each channel on its own. It does little arithmetic per byte,
// so a task takes a band of rows and a slice of the channels, and prepares its input in cache.
#pragma once

#include "compiler/ops/window.h"
#include "compiler/schedules/algorithm.h"

enum { TD_FREE_TILE_PIXELS = 8 }; // a band's width is a multiple of it, where the image's is free

typedef struct {
  const td_window *window;
  const td_te *sums;
  int64_t lanes;     // slices are multiples of this
  bool copies_input; // even if the kernel does not compute it
} td_sliding;

typedef struct {
  td_expr tasks;
  td_expr rows, pixels, channels; // within a task, in this order
  int64_t height;                 // of a band
} td_band_loops;

// Also has each task compute its piece of the site's producer, if there is one.
td_band_loops td_schedule_bands(const td_kernel_site *site, const td_sliding *sliding,
                                td_schedule *schedule, td_stage *output);
// Has each task copy what it reads of a tensor, `lanes` channels at a time.
void td_copy_band(td_stage *copy, const td_stage *output, const td_band_loops *band, int64_t lanes);
// Whether the input can come in pieces, for a result of this many channels.
bool td_can_take_bands(const td_kernel_site *site, td_size channels);
