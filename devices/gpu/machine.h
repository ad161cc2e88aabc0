// What schedules may know about a GPU. They ask what it can do, and never whose it is.
#pragma once

#include "devices/target.h"

enum { TD_GPU_GRID_SIDE = 65535 }; // the blocks along y and along z that every GPU allows

// A way to program one.
typedef struct {
  const char *name;    // a target's key, and the name of its code generator and of its driver
  bool driver_unrolls; // with an optimiser that knows how many registers there are
  int64_t least_shared_bytes; // what a target that does not say may count on
} td_gpu_dialect;

// What the GPUs of one design have in common, in any dialect.
typedef struct {
  const char *name, *model;      // the target's -device, or else a word in its -model
  bool has_local_memory;         // as opposed to ordinary memory that stands in for it
  bool has_room_for_large_tiles; // in local memory
  bool emulates_float16;         // so that only narrower weights pay, and not narrower sums
  int64_t registers;             // of 32 bits, that a thread can use without slowing down
  int64_t subgroup_threads, compute_units; // unless the target says
  int64_t block_threads, busy_threads;     // a good block, and what keeps a compute unit busy

  // Rough figures for one compute unit, in cycles. The tuner corrects what they get wrong.
  double products_per_cycle, tensor_products_per_cycle;
  double bytes_per_cycle;        // that a block fetches
  double cached_bytes_per_cycle; // that its threads then read, if there is no local memory
  double latency_of_step, latency_of_launch;
  double memory_bytes_per_cycle; // for all units together
  // What each sum in a thread's tile must save, where large tiles are slow to compile.
  double price_of_sum;
} td_gpu_family;

typedef struct {
  const td_gpu_dialect *dialect;
  const td_gpu_family *family;
  int64_t compute_units, subgroup_threads;
  int64_t threads, shared_bytes; // of a block
  int64_t grid_side;             // blocks along y and along z
  bool has_tensor_cores, has_float16, has_int8_dots;
} td_gpu_limits;

const td_gpu_dialect *td_gpu_dialect_of(const td_target *target);
td_gpu_limits td_gpu_limits_of(const td_target *target);
