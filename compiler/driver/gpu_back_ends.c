#include "compiler/driver/gpu_back_ends.h"

#include <inttypes.h>
#include <string.h>

#include "base/digest.h"
#include "compiler/codegen/gpu/opencl.h"
#include "compiler/codegen/gpu/ptx.h"
#include "compiler/codegen/spirv/spirv.h"
#include "compiler/graph/constants.h"
#include "compiler/loops/rewrite.h"
#include "compiler/schedules/gpu/gpu.h"
#include "compiler/schedules/kernel.h"

// A kernel is named after its code, so that a module can hold equal ones once and others together.
static const char unnamed[] = "kernel_xxxxxxxxxxxxxxxx";

static td_bytes with_name(td_arena *arena, td_bytes code, td_digest digest) {
  size_t start = strcspn(unnamed, "x"), length = sizeof unnamed - 1;
  uint8_t *named = td_arena_alloc(arena, code.size + 1), *end = named + code.size;
  if (code.size) memcpy(named, code.data, code.size);
  for (uint8_t *at = named; (at = memmem(at, (size_t)(end - at), unnamed, length));)
    memcpy(at + start, digest.hex, length - start);
  return (td_bytes){named, code.size};
}

// One for each dialect.
static const struct generator {
  const char *dialect;
  td_stmt (*expand)(td_ir *, td_stmt); // optional: writes out what the dialect lacks
  td_status (*supports)(const td_function *, const td_target *);
  td_status (*compile)(td_ir *, const td_gpu_kernel *, const td_target *, td_gpu_code *);
  const char *(*list)(td_arena *, const td_gpu_code *); // for a payload that is not text
} generators[] = {
    {"cuda", td_ptx_expand_math, td_ptx_supports, td_ptx_compile},
    {"opencl", NULL, td_opencl_supports, td_opencl_compile},
    {"vulkan", NULL, td_spirv_supports, td_spirv_compile, td_spirv_list},
};

static const struct generator *generator_for(const td_target *target) {
  const struct generator *generator = generators;
  while (!td_streq(generator->dialect, td_gpu_dialect_of(target)->name)) generator++;
  return generator;
}

static td_status prepare(td_ir *ir, td_function *function, const td_target *target) {
  const struct generator *generator = generator_for(target);
  if (generator->expand) function->body = generator->expand(ir, function->body);
  return generator->supports(function, target);
}

static td_status check_limits(const td_launch_loops *launch, const td_target *target) {
  td_gpu_limits limits = td_gpu_limits_of(target);
  int64_t threads = td_block_threads(&launch->grid), bytes = td_shared_bytes(launch);
  if (threads <= limits.threads && bytes <= limits.shared_bytes) return TD_OK;
  return td_fail(TD_EXHAUSTED,
                 "a block needs %" PRId64 " threads and %" PRId64
                 " bytes of shared memory, but the device has %" PRId64 " and %" PRId64,
                 threads, bytes, limits.threads, limits.shared_bytes);
}

td_status td_compile_for_gpu(td_ir *ir, td_function function, const td_target *target,
                             td_gpu_code *out, td_device_code *formulas) {
  td_gpu_kernel kernel;
  TD_TRY(prepare(ir, &function, target));
  function.name = unnamed;
  TD_TRY(td_plan_launches(ir, &function, &kernel));
  *out = (td_gpu_code){.tensor_count = (int64_t)function.args.count,
                       .size_count = (int64_t)kernel.sizes.count,
                       .size_arguments = (int64_t)kernel.size_vars.count};
  formulas->sizes = kernel.sizes;
  if (td_size_is_fixed(kernel.scratch_bytes))
    out->scratch_bytes = td_size_value(kernel.scratch_bytes);
  else formulas->scratch_bytes = kernel.scratch_bytes;
  for (size_t i = 0; i < kernel.launches.count; i++) {
    TD_TRY(check_limits(&kernel.launches.items[i], target));
    TD_PUSH(&ir->arena, &out->launches, kernel.launches.items[i].grid);
  }
  TD_TRY(generator_for(target)->compile(ir, &kernel, target, out));
  td_digest digest = td_digest_of(out->payload.data, out->payload.size);
  out->payload = with_name(&ir->arena, out->payload, digest);
  for (size_t i = 0; i < out->launches.count; i++) {
    const char **name = &out->launches.items[i].name;
    *name = (const char *)with_name(&ir->arena, td_bytes_of(*name), digest).data;
  }
  return TD_OK;
}

static td_status lower(td_ir *ir, const td_composite *composite, bool use_algorithms,
                       td_lowered_kernel *out) {
  td_target device = td_gpu_alone(composite->target);
  return td_lower_group(ir, &composite->group, &device, use_algorithms, composite->knobs, out);
}

static td_status check_operator(td_ir *ir, td_value node) {
  td_op_call call = td_call_of(ir, node);
  td_te *result;
  TD_TRY(td_define_op(&call, &result));
  td_tes stages = td_te_order(ir, &(td_tes){call.inputs, call.count}, &(td_tes){&result, 1});
  for (size_t i = 0; i < stages.count; i++)
    if (stages.items[i]->procedure)
      return td_fail(TD_UNSUPPORTED, "%s works in sequence, which a GPU is slow at",
                     node->op->name);
  if (!td_dims_are_empty(&node->shape)) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "the result of %s has no elements", node->op->name);
}

// The algorithms keep to the device's limits, and use no operation that the definitions do not.
static td_status check_group(td_ir *ir, const td_composite *composite) {
  td_lowered_kernel kernel;
  for (size_t i = 0; i < composite->group.nodes.count; i++)
    TD_TRY(check_operator(ir, composite->group.nodes.items[i]));
  TD_TRY(lower(ir, composite, false, &kernel));
  return prepare(ir, &kernel.function, composite->target);
}

static td_status supports(const td_composite *composite) {
  td_ir ir = {0};
  td_status status = check_group(&ir, composite);
  td_ir_release(&ir);
  return status;
}

static td_status compile_group(td_ir *ir, const td_composite *composite, td_device_code *out) {
  td_arena *arena = composite->graph->arena;
  td_lowered_kernel kernel;
  td_gpu_code code;
  TD_TRY(lower(ir, composite, true, &kernel));
  TD_TRY(td_compile_for_gpu(ir, kernel.function, composite->target, &code, out));
  out->sizes.items = td_arena_copy(arena, out->sizes.items, out->sizes.count * sizeof(td_size));
  out->sizes.capacity = out->sizes.count;
  out->code = td_gpu_code_print(arena, &code);
  const struct generator *generator = generator_for(composite->target);
  out->listing = generator->list ? generator->list(arena, &code)
                                 : td_arena_strdup(arena, (const char *)code.payload.data);
  out->comment = generator->list ? ";" : NULL;
  out->prelude = td_arena_strdup(arena, code.prelude);
  for (size_t i = 0; i < kernel.inputs.count; i++) {
    td_kernel_input input = kernel.inputs.items[i];
    td_device_argument argument = {input.value};
    if (input.constant)
      TD_TRY(td_compute_constant(composite->graph, input.constant, &argument.constant));
    TD_PUSH(arena, &out->arguments, argument);
  }
  return TD_OK;
}

static td_status compile(const td_composite *composite, td_device_code *out) {
  td_ir ir = {0};
  td_status status = compile_group(&ir, composite, out);
  td_ir_release(&ir);
  return status;
}

const td_back_end td_opencl_back_end = {"opencl", true, .supports = supports, .compile = compile},
                  td_cuda_back_end = {"cuda", true, .supports = supports, .compile = compile},
                  td_vulkan_back_end = {"vulkan", true, .supports = supports, .compile = compile};
