// A kernel as SPIR-V: which binding each argument gets, and a module for each launch.
#include <math.h>

#include "compiler/codegen/spirv/emitter.h"
#include "compiler/codegen/spirv/spirv.h"
#include "compiler/loops/rewrite.h"
#include "devices/vulkan/interface.h"

static bool may_share(const td_gpu_kernel *kernel, size_t tensor) {
  for (size_t i = 0; i < kernel->launches.count; i++)
    if (td_writes(kernel->launches.items[i].body, kernel->function->args.items[tensor]))
      return false;
  return true;
}

static int64_t bytes_or_most(const td_buffer *buffer) {
  int64_t elements = td_buffer_elements(buffer);
  return elements < 0 ? INT64_MAX : elements * (int64_t)td_dtype_bytes(buffer->type);
}

// If there are too few bindings, the smallest inputs share one, which may cost the driver a copy.
static td_status assign_bindings(td_arena *arena, const td_gpu_kernel *kernel,
                                 const td_target_spec *spec, bool has_alarm, td_gpu_code *out) {
  int64_t most =
      td_spec_number(spec, "max_per_stage_descriptor_storage_buffer", TD_VULKAN_LEAST_BINDINGS) -
      has_alarm;
  size_t count = kernel->function->args.count;
  const td_buffer *const *tensors = kernel->function->args.items;
  bool *shares = TD_NEW_ARRAY(arena, bool, count);
  int64_t wanted = (int64_t)count + (kernel->scratch.count > 0), last = TD_PARAMETER_BINDING;
  for (int64_t sharing = 0; wanted > most && sharing <= wanted - most; sharing++) {
    size_t least = count;
    for (size_t i = 0; i < count; i++)
      if (!shares[i] && may_share(kernel, i) &&
          (least == count || bytes_or_most(tensors[i]) < bytes_or_most(tensors[least])))
        least = i;
    if (least == count)
      return td_fail(TD_EXHAUSTED, "a kernel writes more buffers than the device can bind");
    shares[least] = true;
  }
  out->bindings.count = 0;
  int64_t shared = wanted > most ? ++last : 0;
  for (size_t i = 0; i < count; i++) TD_PUSH(arena, &out->bindings, shares[i] ? shared : ++last);
  TD_PUSH(arena, &out->bindings, kernel->scratch.count ? ++last : 0);
  out->alarm_binding = has_alarm ? ++last : 0;
  return TD_OK;
}

static td_spv_features features_of(const td_target_spec *spec) {
  return (td_spv_features){.computes_half = td_spec_number(spec, "supports_float16", 0) &&
                                            td_streq(td_spec_text(spec, "precision", ""), "half"),
                           .has_dot_products =
                               td_spec_number(spec, "supports_integer_dot_product", 0),
                           .preserves_nan = td_spec_number(spec, "supports_float_controls", 0),
                           .stores_bytes = td_spec_number(spec, "supports_8bit_buffer", 0),
                           .stores_shorts = td_spec_number(spec, "supports_16bit_buffer", 0)};
}

// Returns the most turns that a thread may make in its loops.
static double emit_modules(td_ir *ir, const td_gpu_kernel *kernel, const td_target_spec *spec,
                           td_gpu_code *out) {
  td_text payload = {0};
  double turns = 0;
  for (size_t i = 0; i < kernel->launches.count; i++) {
    td_spv_emitter emitter = {.ir = ir, .features = features_of(spec), .known = {ir}};
    td_spv_begin(&emitter.module, &ir->arena);
    td_spv_emit_shader(&emitter, kernel, &kernel->launches.items[i], out);
    td_bytes words = td_spv_finish(&emitter.module);
    td_text_append(&payload, words.data, words.size);
    out->launches.items[i].module_bytes = (int64_t)words.size;
    out->launches.items[i].steps = (int64_t)fmin(emitter.module.likely_steps, INT32_MAX);
    turns = fmax(turns, emitter.module.turns);
  }
  out->prelude = "";
  out->payload = (td_bytes){td_arena_adopt(&ir->arena, payload.data), payload.size};
  return turns;
}

// The alarm takes a binding, and only the finished code shows whether it is needed.
td_status td_spirv_compile(td_ir *ir, const td_gpu_kernel *kernel, const td_target *target,
                           td_gpu_code *out) {
  TD_TRY(assign_bindings(&ir->arena, kernel, &target->spec, false, out));
  if (emit_modules(ir, kernel, &target->spec, out) > TD_VULKAN_SAFE_TURNS) {
    TD_TRY(assign_bindings(&ir->arena, kernel, &target->spec, true, out));
    emit_modules(ir, kernel, &target->spec, out);
  }
  return td_ir_take_error(ir);
}
