// A layer's input as the left matrix of its product. A row's depth is a few runs of neighbouring
// elements. The input is copied first if it needs padding, another type or computing, and is
// otherwise read where it lies.
#pragma once

#include "compiler/schedules/cpu/layer.h"

// What a run is.
typedef enum {
  TD_MATRIX, // a group's channels, in an input that has one row for each pixel of the result
  TD_PIXELS, // a group's channels under one tap
  TD_ROWS,   // all channels under a row of taps
  TD_LINES,  // the same, with so few channels that they and the width are copied as one axis
  TD_PLANES, // one channel under a row of taps, in an input that lies channels first
} td_input_form;

typedef struct {
  const td_layer *layer;
  td_input_form form;
  td_dims outer; // the axes that count the runs
  int64_t run;
  td_window window; // over `te`
  td_te *te;
  bool is_copied;
} td_staging;

// The first `batch_rank` axes of the result are batches, and the others but the last are the rows.
td_staging td_stage_input(const td_kernel_site *site, const td_layer *layer,
                          const td_dot_instruction *dot, int batch_rank);
// The weight and the input that meet at a place in a run. `pixel` is a row of a matrix, and
// otherwise the result's indices without the last.
td_expr td_weight_in_run(const td_staging *self, const td_expr *outer, td_expr place,
                         td_expr column);
td_expr td_input_in_run(const td_staging *self, const td_expr *outer, td_expr place, td_expr column,
                        const td_expr *pixel);
// In elements, from one pixel's run to that of the next in its row.
int64_t td_pixel_stride(const td_staging *self);
void td_schedule_copy(const td_target *target, td_stage *staged);
