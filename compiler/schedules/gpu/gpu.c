#include "compiler/schedules/gpu/gpu.h"

#include "base/checked.h"

td_target td_gpu_alone(const td_target *target) {
  td_target gpu = *target;
  gpu.processor = (td_target_spec){0};
  return gpu;
}

static int log2_of(int64_t power) { return 63 - __builtin_clzll((uint64_t)power); }

int64_t td_power_knob(const td_kernel_site *site, const char *name, int64_t usual, int64_t least,
                      int64_t most) {
  usual = td_min64(td_max64(usual, least), most);
  if (!site->call)
    return INT64_C(1) << log2_of(usual); // such kernels have no workload to tell them apart
  return INT64_C(1) << td_site_knob(site, name, log2_of(usual), log2_of(least), log2_of(most));
}

int64_t td_choose_gpu_threads(const td_kernel_site *site) {
  enum { FEWEST = 16, MOST = 256 };
  td_gpu_limits limits = td_gpu_limits_of(site->target);
  int64_t most = td_min64(limits.threads, MOST);
  return td_power_knob(site, "log_threads", limits.family->block_threads, td_min64(most, FEWEST),
                       most);
}

td_dtype td_gpu_weight_type(const td_layer *layer) {
  return !layer->is_quantized ? layer->conv.sum_type : layer->is_symmetric ? TD_I8 : TD_I16;
}

int64_t td_dividing_power(td_size size, int64_t most) {
  while (most > 1 && !td_size_is(td_size_mod(size, most), 0)) most /= 2;
  return most;
}

void td_compute_tile_at(td_stage *stage, const td_stage *parent, td_expr axis) {
  td_compute_at(stage, parent, axis);
  stage->has_whole_tiles = true;
}

td_expr td_bind_elements(td_stage *stage, int64_t threads) {
  const td_te *te = stage->te;
  if (!td_rank(te)) return NULL;
  td_split_axes parts =
      td_split(stage, td_fuse_all(stage, (size_t)td_rank(te), te->axes),
               td_min64(threads, td_max64(td_size_range(td_element_count(te)).high, 1)));
  td_bind(stage, parts.outer, TD_BLOCK_X);
  td_bind(stage, parts.inner, TD_THREAD_X);
  return parts.inner;
}
