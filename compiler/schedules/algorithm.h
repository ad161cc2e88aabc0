// An algorithm is one way to compute an operator: a tensor expression and a schedule for it. Stages
// that read only constants, such as packed weights, are computed at compile time.
#pragma once

#include "compiler/graph/fuse.h"
#include "compiler/schedules/knobs.h"
#include "compiler/te/schedule.h"
#include "devices/target.h"

typedef struct td_algorithm td_algorithm;

// One use of an algorithm: what its definition is given, and what that leaves for its schedule.
typedef struct td_kernel_site {
  const td_op_call *call;
  const td_target *target;
  void *choices;
  td_knobs *knobs; // may be NULL
  int position;    // among the kernel's sites, which tells their knobs apart
  td_weight_sharing shares_weights;
  const td_algorithm *algorithm;
  // Set if the kernel also computes the first input, with an algorithm of its own.
  struct td_kernel_site *producer;
  // Between a producer and its consumer:
  bool is_piecewise; // this is a producer
  int64_t grain;     // pieces of the last axis should be multiples of this
  bool is_banded;    // pieces are bands of an image's rows, of varying height
} td_kernel_site;

struct td_algorithm {
  const char *name;
  // Returns NULL if the algorithm does not suit this call on this target.
  td_te *(*define)(td_kernel_site *site);
  // `output` is the operator's result after the elementwise operators fused behind it. On entry,
  // every stage that can be inlined is.
  void (*schedule)(const td_kernel_site *site, td_schedule *schedule, td_stage *output);

  // What it merges with, asked of a site that it has defined. All are optional.
  // Whether it can compute an input from `source`, a group with no leader, where it reads it.
  bool (*computes_input)(const td_kernel_site *site, size_t input, const td_group *source);
  // Whether it can be a producer, and whether it can have one.
  bool (*gives_pieces)(const td_kernel_site *site);
  bool (*takes_pieces)(const td_kernel_site *site);
  // Whether elementwise operators may follow it, though its operator is no anchor.
  bool takes_epilogue;
};

// Defines the site's call with the first of the target's algorithms that suits it. NULL if none
// does.
td_te *td_define_with_algorithm(td_kernel_site *site);

// td_turn_knob, with a name that is unique within the kernel.
int64_t td_site_knob(const td_kernel_site *site, const char *name, int64_t usual, int64_t least,
                     int64_t most);
// The recorded value of a knob that the tuner no longer turns; 0 if there is none.
int64_t td_site_setting(const td_kernel_site *site, const char *name);
// Has each iteration of `axis` compute the piece of the first input that it reads.
void td_schedule_producer(const td_kernel_site *site, td_schedule *schedule, const td_stage *parent,
                          td_expr axis);

bool td_all_nodes(const td_group *group, bool (*test)(td_value));
static inline bool td_is_elementwise(td_value node) { return node->op->fusion == TD_ELEMENTWISE; }
static inline bool td_only_rearranges(td_value node) {
  return td_is_op(node, "transpose") || td_is_op(node, "reshape");
}

void td_inline_all(td_schedule *schedule);
// Right for any stage: threads over the outer axes, vectors along the last.
void td_schedule_generic(const td_target *target, td_stage *stage);
// The same with vectors of this length.
void td_schedule_in_lanes(const td_target *target, td_stage *stage, int64_t lanes);
// The extent to choose tiles and tasks for. One that is not fixed may well be more than its hint.
int64_t td_planned(td_size extent);
// Its elements, times the terms of each.
double td_work_of(const td_te *te);
// Fuses a loop with all those outside it.
td_expr td_fuse_outer_loops(td_stage *stage, td_expr last);
// How many elements of this type fill a vector register.
int64_t td_lanes(const td_target *target, td_dtype type);
// Computes a tensor whole and first, with the generic schedule, unless it is a constant.
void td_schedule_whole(const td_target *target, td_schedule *schedule, const td_te *te);
