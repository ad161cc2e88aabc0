// The schedules that all GPUs share (docs/gpu.md).
#pragma once

#include "compiler/schedules/layer.h"
#include "devices/gpu/machine.h"

enum { TD_GPU_LANES = 4 }; // of the vectors that every dialect has

// A GPU's target selects its host's schedules, for what the GPU leaves. Without the host, it
// selects these.
td_target td_gpu_alone(const td_target *target);
static inline bool td_is_gpu_alone(const td_target *target) { return !target->processor.kind; }

extern const td_algorithm td_gpu_depthwise, td_gpu_winograd, td_gpu_convolution,
    td_gpu_thin_convolution, td_gpu_matmul;
// Right for any stages, other than procedures.
void td_schedule_plain_on_gpu(const td_kernel_site *site, td_schedule *schedule, td_stage *output);
// For a block whose threads work alone.
int64_t td_choose_gpu_threads(const td_kernel_site *site);
// The narrowest that holds a layer's weights, less their zero points.
td_dtype td_gpu_weight_type(const td_layer *layer);
// For a stage that is padded to whole tiles, which ranges alone cannot show of a free extent.
void td_compute_tile_at(td_stage *stage, const td_stage *parent, td_expr axis);
// One thread for each element. Returns the threads' loop, or NULL for a scalar.
td_expr td_bind_elements(td_stage *stage, int64_t threads);
// The largest power of two, up to `most`, that is known to divide the size.
int64_t td_dividing_power(td_size size, int64_t most);
// A power of two between these, which are powers of two.
int64_t td_power_knob(const td_kernel_site *site, const char *name, int64_t usual, int64_t least,
                      int64_t most);
