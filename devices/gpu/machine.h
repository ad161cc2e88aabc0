// What schedules may know about a GPU. They ask what it can do, and never whose it is.
#pragma once

#include "devices/target.h"

enum { TD_GPU_GRID_SIDE = 65535 }; // the blocks along y and along z that every GPU allows

// A way to program one.
typedef struct {
  const char *name; // a target's key, and the name of its code generator and of its driver
  bool has_room_for_large_tiles; // in registers and shared memory, which mobile GPUs are short of
  bool driver_unrolls;           // with an optimiser that knows how many registers there are
  bool (*has_tensor_cores)(const td_target *); // optional
  int64_t least_shared_bytes; // optional: what a target that does not say may count on
} td_gpu_dialect;

// Rough figures for one compute unit, in cycles. The tuner corrects what they get wrong.
typedef struct {
  double products_per_cycle, tensor_products_per_cycle, bytes_per_cycle;
  double latency_of_step, latency_of_launch;
  int64_t busy_threads; // that keep it busy
} td_compute_unit;

typedef struct {
  const td_gpu_dialect *dialect;
  const td_compute_unit *unit;
  int64_t compute_units;
  int64_t threads, shared_bytes; // of a block
  int64_t grid_side;             // blocks along y and along z
  bool has_tensor_cores, allows_float16;
} td_gpu_limits;

const td_gpu_dialect *td_gpu_dialect_of(const td_target *target);
td_gpu_limits td_gpu_limits_of(const td_target *target);
