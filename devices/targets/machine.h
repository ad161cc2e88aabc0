// What schedules may know about a family of CPU cores, beside the sizes in td_target.
#pragma once

#include "devices/target.h"

typedef enum {
  TD_FLOAT32_FMA,     // vfmadd, fmla
  TD_FLOAT16_FMA,     // ARM's fmla, whose sums are float16 too
  TD_BFLOAT16_DOT,    // vdpbf16ps, bfdot
  TD_BFLOAT16_MATRIX, // bfmmla
  TD_INT8_DOT,        // vpdpbusd, sdot
  TD_INT8_MATRIX,     // smmla
  TD_DOT_KINDS
} td_dot_kind;

typedef struct {
  int ports;   // multiply-adds of its widest vectors that start in one cycle, and as many loads
  int latency; // from one multiply-add to the next on the same sum, in cycles
  // Products in a cycle, relative to float32; 0 if the family has no such instruction. Whether a
  // target may use one is up to its features.
  double speeds[TD_DOT_KINDS];

  int line_bytes, l1_ways, l1_way_bytes;
  int l1_bytes, l2_bytes;        // one core's share, for a target that does not give its own
  double memory_bytes_per_cycle; // that one core streams in, while the others do so too
  // Where memory is small: the multiply-adds that each run must save for a weight to be stored at
  // twice its size in the model.
  int weight_price;
  int prefetch_bytes; // far enough ahead to hide the wait for memory

  int address_registers; // that an inner loop has left for rows of its input
  // Work is counted in elements of an elementwise kernel, or in bytes read and written over 8.
  int64_t least_shared_work; // waking the other threads costs about as much
  int64_t most_task_work;
  int least_tasks;  // with which threads finish close together
  bool is_in_order; // so that each load takes time from the arithmetic
} td_core;

// Whether its keys, or its host's, say that it is a CPU.
bool td_target_has_cpu(const td_target *target);

// Decided by the first of -mtune, -mcpu and -model that names a family, and so by the target's
// text.
const td_core *td_core_of(const td_target *target);

// Whether loads take time from the arithmetic, and a multiply-add can repeat any lane of a vector.
bool td_prefers_operands_by_lane(const td_target *target);

// How many tasks to cut this much work into, at least. It is 1 if threads would not pay.
int64_t td_task_count(const td_target *target, double work);
