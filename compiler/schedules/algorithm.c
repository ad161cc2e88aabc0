#include "compiler/schedules/algorithm.h"

#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/gpu/gpu.h"
#include "devices/targets/machine.h"

// In order of preference.
static const td_algorithm *const on_cpu[] = {&td_cpu_depthwise_dots,
                                             &td_cpu_depthwise,
                                             &td_cpu_winograd,
                                             &td_cpu_direct,
                                             &td_cpu_thin_matmul,
                                             &td_cpu_matmul,
                                             &td_cpu_pool,
                                             &td_cpu_rowwise,
                                             &td_cpu_sparse,
                                             &td_cpu_attention_steps,
                                             &td_cpu_attention_chunks,
                                             &td_cpu_attention,
                                             &td_cpu_blockwise,
                                             NULL};
static const td_algorithm *const on_gpu[] = {&td_gpu_depthwise,   &td_gpu_winograd,
                                             &td_gpu_convolution, &td_gpu_thin_convolution,
                                             &td_gpu_matmul,      NULL};

td_te *td_define_with_algorithm(td_kernel_site *site) {
  const td_algorithm *const *next = td_target_has_cpu(site->target)          ? on_cpu
                                    : td_target_has_key(site->target, "gpu") ? on_gpu
                                                                             : NULL;
  for (; next && *next; next++) {
    td_te *result = site->is_piecewise && !(*next)->gives_pieces ? NULL : (*next)->define(site);
    if (!result) continue;
    site->algorithm = *next;
    return result;
  }
  return NULL;
}

static const char *knob_name(const td_kernel_site *site, const char *name) {
  return site->knobs ? td_knob_name(site->knobs->arena, name, site->position) : name;
}

int64_t td_site_setting(const td_kernel_site *site, const char *name) {
  const td_knob *set =
      site->knobs ? td_find_knob(&site->knobs->settings, knob_name(site, name)) : NULL;
  return set ? set->value : 0;
}

int64_t td_site_knob(const td_kernel_site *site, const char *name, int64_t usual, int64_t least,
                     int64_t most) {
  return td_turn_knob(site->knobs, knob_name(site, name), usual, least, most);
}

void td_schedule_producer(const td_kernel_site *site, td_schedule *schedule, const td_stage *parent,
                          td_expr axis) {
  td_stage *input = td_stage_of(schedule, site->call->inputs[0]);
  td_compute_at(input, parent, axis);
  site->producer->algorithm->schedule(site->producer, schedule, input);
}

bool td_all_nodes(const td_group *group, bool (*test)(td_value)) {
  for (size_t i = 0; i < group->nodes.count; i++)
    if (!test(group->nodes.items[i])) return false;
  return true;
}

int64_t td_lanes(const td_target *target, td_dtype type) {
  return target->vector_bytes / (type.bits == 64 ? 8 : 4);
}

void td_inline_all(td_schedule *schedule) {
  for (size_t i = 0; i < schedule->stages.count; i++) {
    td_stage *stage = schedule->stages.items[i];
    if (!stage->is_output && td_can_inline(stage->te)) td_compute_inline(stage);
  }
}
