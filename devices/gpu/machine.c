// Only what a row's comment states has a source. All other figures, and so every rate and latency
// but VideoCore's products, are estimates: none has been timed on a GPU.
#include "devices/gpu/machine.h"

#include <string.h>

#include "base/checked.h"
#include "base/memory.h"
#include "devices/cuda/arch.h"

enum { USUAL_THREADS = 256, MOST_SHARED_BYTES = 48 << 10 };

// The last also stands for a GPU that the target does not name.
static const td_gpu_dialect dialects[] = {
    {"cuda", .least_shared_bytes = MOST_SHARED_BYTES},
    {"vulkan", .driver_unrolls = true, .least_shared_bytes = 16 << 10},
    {"opencl", .driver_unrolls = true, .least_shared_bytes = MOST_SHARED_BYTES},
};

// clang-format off
// The first is also that of any CUDA device, and the last that of all others, such as Intel's.
static const td_gpu_family families[] = {
    // Estimates for a Jetson Orin Nano.
    {"nvidia", "NVIDIA", .has_local_memory = true, .has_room_for_large_tiles = true,
     .registers = 128, .subgroup_threads = 32, .compute_units = 8, .block_threads = 128,
     .busy_threads = 512, .products_per_cycle = 112, .tensor_products_per_cycle = 512,
     .bytes_per_cycle = 32, .latency_of_step = 600, .latency_of_launch = 4000,
     .memory_bytes_per_cycle = 64},
    // Arm's OpenCL developer guide: local memory is mapped into main memory and only costs copies,
    // a thread has 64 registers, and Valhall runs 16 threads in step. The units are an RK3588's.
    {"mali", "Mali",
     .registers = 64, .subgroup_threads = 16, .compute_units = 4, .block_threads = 64,
     .busy_threads = 512, .products_per_cycle = 64, .bytes_per_cycle = 16,
     .cached_bytes_per_cycle = 64, .latency_of_step = 150, .latency_of_launch = 20000,
     .memory_bytes_per_cycle = 20},
    // Mesa's freedreno_devices.py: 48 to 96 registers of four lanes are divided among the waves,
    // which have 64 threads or twice that. So 64 for each thread keep three to six in flight.
    {"adreno", "Adreno", .has_local_memory = true,
     .registers = 64, .subgroup_threads = 64, .compute_units = 2, .block_threads = 128,
     .busy_threads = 512, .products_per_cycle = 128, .bytes_per_cycle = 32,
     .latency_of_step = 400, .latency_of_launch = 15000,
     .memory_bytes_per_cycle = 24},
    // Mesa's Broadcom compiler: local memory is reached through the texture unit, like any other,
    // and the 16 threads of a group share a file of 64 registers with other groups. A unit is a
    // slice, which py-videocore6 puts at 16 products a cycle.
    {"videocore", "V3D",
     .registers = 48, .subgroup_threads = 16, .compute_units = 3, .block_threads = 64,
     .busy_threads = 128, .products_per_cycle = 16, .bytes_per_cycle = 8,
     .cached_bytes_per_cycle = 16, .latency_of_step = 100, .latency_of_launch = 30000,
     .memory_bytes_per_cycle = 8},
    // Mesa's lavapipe, on a CPU. It computes with vectors of 8 threads, but loads for one thread at
    // a time (gallivm's emit_load_mem), so sums that spill are far cheaper than operands.
    {"llvmpipe", "llvmpipe", .emulates_float16 = true,
     .registers = 320, .subgroup_threads = 8, .compute_units = 2, .block_threads = 32,
     .busy_threads = 64, .products_per_cycle = 8, .bytes_per_cycle = 32,
     .cached_bytes_per_cycle = 1, .latency_of_step = 1, .latency_of_launch = 100000,
     .memory_bytes_per_cycle = 4, .price_of_sum = 4000},
    // Estimates, mostly those for NVIDIA.
    {"other", "", .has_local_memory = true,
     .registers = 64, .subgroup_threads = 16, .compute_units = 8, .block_threads = 128,
     .busy_threads = 512, .products_per_cycle = 112, .bytes_per_cycle = 32,
     .latency_of_step = 600, .latency_of_launch = 4000,
     .memory_bytes_per_cycle = 32},
};
// clang-format on

const td_gpu_dialect *td_gpu_dialect_of(const td_target *target) {
  size_t i = 0;
  while (i + 1 < TD_COUNT(dialects) && !td_spec_has_key(&target->spec, dialects[i].name)) i++;
  return &dialects[i];
}

static bool is_cuda(const td_target *target) { return td_spec_has_key(&target->spec, "cuda"); }

static const td_gpu_family *family_of(const td_target *target) {
  for (size_t i = 0; i < TD_COUNT(families); i++)
    if (td_streq(td_spec_text(&target->spec, "device", ""), families[i].name)) return &families[i];
  const td_gpu_family *family = families;
  while (!is_cuda(target) && !strstr(td_spec_text(&target->spec, "model", ""), family->model))
    family++;
  return family;
}

// From the table of arithmetic throughput in NVIDIA's programming guide. sm_61 has float16 too, at
// a 64th of float32's speed.
static void add_cuda_arithmetic(int arch, td_gpu_limits *limits) {
  limits->has_tensor_cores = arch >= 70;
  limits->has_float16 = arch >= 53 && arch != 61;
  limits->has_int8_dots = arch >= 61;
}

td_gpu_limits td_gpu_limits_of(const td_target *target) {
  const td_target_spec *spec = &target->spec;
  const td_gpu_dialect *dialect = td_gpu_dialect_of(target);
  const td_gpu_family *family = family_of(target);
  int64_t threads = td_spec_number(spec, "max_num_threads", USUAL_THREADS),
          shared = td_spec_number(spec, "max_shared_memory_per_block", dialect->least_shared_bytes),
          units = td_spec_number(spec, "compute_units", family->compute_units),
          subgroup = td_spec_number(spec, "thread_warp_size", 1);
  threads = td_max64(td_min64(threads, td_spec_number(spec, "max_threads_per_block", threads)), 1);
  td_gpu_limits limits = {dialect,
                          family,
                          td_min64(td_max64(units, 1), 1 << 16),
                          td_min64(subgroup > 1 ? subgroup : family->subgroup_threads, threads),
                          threads,
                          td_min64(shared, MOST_SHARED_BYTES),
                          TD_GPU_GRID_SIDE,
                          .has_float16 = td_spec_number(spec, "supports_float16", 0),
                          .has_int8_dots = td_spec_number(spec, "supports_integer_dot_product", 0)};
  if (is_cuda(target)) add_cuda_arithmetic(td_cuda_arch(target), &limits);
  return limits;
}
