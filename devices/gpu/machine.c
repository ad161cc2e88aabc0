#include "devices/gpu/machine.h"

#include "base/checked.h"
#include "base/memory.h"
#include "devices/cuda/arch.h"

// For a target that names no device: about a Jetson Orin Nano.
enum { USUAL_COMPUTE_UNITS = 8, USUAL_THREADS = 256 };
enum { MOST_SHARED_BYTES = 48 << 10 };

static const td_compute_unit usual_unit = {.products_per_cycle = 112,
                                           .tensor_products_per_cycle = 512,
                                           .bytes_per_cycle = 32,
                                           .latency_of_step = 600,
                                           .latency_of_launch = 4000,
                                           .busy_threads = 512};

static bool is_volta_or_later(const td_target *target) { return td_cuda_arch(target) >= 70; }

// The last also stands for a GPU that the target does not name.
static const td_gpu_dialect dialects[] = {
    {"cuda", .has_room_for_large_tiles = true, .has_tensor_cores = is_volta_or_later},
    {"vulkan", .driver_unrolls = true, .least_shared_bytes = 16 << 10},
    {"opencl", .driver_unrolls = true},
};

const td_gpu_dialect *td_gpu_dialect_of(const td_target *target) {
  size_t i = 0;
  while (i + 1 < TD_COUNT(dialects) && !td_spec_has_key(&target->spec, dialects[i].name)) i++;
  return &dialects[i];
}

td_gpu_limits td_gpu_limits_of(const td_target *target) {
  const td_target_spec *spec = &target->spec;
  const td_gpu_dialect *dialect = td_gpu_dialect_of(target);
  int64_t threads = td_spec_number(spec, "max_num_threads", USUAL_THREADS),
          shared = td_spec_number(spec, "max_shared_memory_per_block",
                                  dialect->least_shared_bytes ? dialect->least_shared_bytes
                                                              : MOST_SHARED_BYTES),
          units = td_spec_number(spec, "compute_units", USUAL_COMPUTE_UNITS);
  threads = td_min64(threads, td_spec_number(spec, "max_threads_per_block", threads));
  return (td_gpu_limits){dialect,
                         &usual_unit,
                         td_min64(td_max64(units, 1), 1 << 16),
                         td_max64(threads, 1),
                         td_min64(shared, MOST_SHARED_BYTES),
                         TD_GPU_GRID_SIDE,
                         dialect->has_tensor_cores && dialect->has_tensor_cores(target),
                         td_streq(td_spec_text(spec, "precision", ""), "fp16")};
}
