// A kernel's launches as compute shaders: their bindings, parameters and statements.
#include <math.h>

#include "compiler/codegen/spirv/emitter.h"
#include "compiler/codegen/spirv/spirv.h"
#include "compiler/loops/rewrite.h"
#include "devices/vulkan/interface.h"

// For an extent that the data decides, in estimating how long a launch takes.
enum { USUAL_TURNS = 64 };

typedef struct {
  td_spv_emitter emitter;
  const td_gpu_kernel *kernel;
  const td_gpu_code *code;
  td_spv_id parameters;
  td_spv_binding *bindings; // by their numbers
  td_expr mask;             // within a partial vector
} shader;

static void emit(shader *self, td_stmt s);

static double likely_extent(td_expr extent, double most) {
  td_size size;
  return fmax(td_size_of_expr(extent, &size) ? (double)td_size_hint(size) : fmin(most, USUAL_TURNS),
              1);
}

static void emit_loop(shader *self, td_stmt s) {
  td_spv_emitter *emitter = &self->emitter;
  td_expr extent = s->loop.extent;
  double most =
      fmin((double)td_spv_range(emitter, extent).high, (double)td_most_values(s->loop.var));
  td_spv_loop loop = td_spv_for(&emitter->module, td_spv_value(emitter, extent, 0), fmax(most, 0),
                                likely_extent(extent, most));
  for (td_spv_space space = 0; space < TD_SPV_SPACES; space++) td_spv_note_change(emitter, space);
  td_spv_define(emitter, s->loop.var, 0, 0, loop.index);
  emit(self, s->loop.body);
  td_spv_end_for(&emitter->module, &loop);
}

static void emit_branch(shader *self, td_stmt s) {
  td_spv_module *module = &self->emitter.module;
  if (s->branch.condition->type.lanes > 1) {
    self->mask = s->branch.condition;
    emit(self, s->branch.then);
    self->mask = NULL;
    return;
  }
  td_spv_branch branch = td_spv_if(module, td_spv_value(&self->emitter, s->branch.condition, 0));
  emit(self, s->branch.then);
  td_spv_else(module, &branch);
  emit(self, s->branch.otherwise);
  td_spv_end_if(module, &branch);
}

static void emit_call(td_spv_emitter *emitter, td_stmt s) {
  td_spv_module *module = &emitter->module;
  if (s != td_barrier())
    td_ir_fail(emitter->ir, TD_UNSUPPORTED, "vulkan has no operation %s", s->call.name);
  td_spv_id block = td_spv_number(module, SpvScopeWorkgroup),
            order = td_spv_number(module, SpvMemorySemanticsAcquireReleaseMask |
                                              SpvMemorySemanticsWorkgroupMemoryMask);
  TD_SPV(module, ControlBarrier, 0, block, block, order);
  td_spv_note_change(emitter, TD_SPV_SHARED);
}

static void emit(shader *self, td_stmt s) {
  switch (s->kind) {
  case TD_STORE: td_spv_store(&self->emitter, s->store.target, s->store.value, self->mask); break;
  case TD_FOR: emit_loop(self, s); break;
  case TD_IF: emit_branch(self, s); break;
  case TD_CALL: emit_call(&self->emitter, s); break;
  default:
    if (s->kind == TD_ALLOCATE) td_spv_place_private(&self->emitter, s->allocate.buffer);
    for (size_t i = 0; td_stmt_child(s, i); i++) emit(self, td_stmt_child(s, i));
  }
}

static void declare_parameters(shader *self, size_t count) {
  td_spv_module *module = &self->emitter.module;
  td_spv_id *members = TD_NEW_ARRAY(module->arena, td_spv_id, count);
  for (size_t i = 0; i < count; i++) members[i] = module->word;
  td_spv_id block = td_spv_declare(module, SpvOpTypeStruct, 0, (td_spv_words){count, members}),
            variable = self->parameters = td_spv_variable(module, SpvStorageClassUniform, block);
  td_spv_decorate(module, SpvOpDecorate, TD_WORDS(block, SpvDecorationBlock));
  for (uint32_t i = 0; i < count; i++)
    td_spv_decorate(module, SpvOpMemberDecorate,
                    TD_WORDS(block, i, SpvDecorationOffset, i * (uint32_t)sizeof i));
  td_spv_decorate(module, SpvOpDecorate, TD_WORDS(variable, SpvDecorationDescriptorSet, 0));
  td_spv_decorate(module, SpvOpDecorate,
                  TD_WORDS(variable, SpvDecorationBinding, TD_PARAMETER_BINDING));
}

static td_spv_id parameter(shader *self, size_t index) {
  td_spv_module *module = &self->emitter.module;
  td_spv_id pointer =
      td_spv_pointer(module, SpvStorageClassUniform, module->word,
                     TD_WORDS(self->parameters, td_spv_number(module, (uint32_t)index)));
  return TD_SPV(module, Load, module->word, pointer);
}

// Returns the built-in variable.
static td_spv_id define_indices(shader *self, SpvBuiltIn built_in, const td_expr *vars) {
  td_spv_module *module = &self->emitter.module;
  td_spv_id type = td_spv_vector_type(module, module->word, TD_GPU_AXES),
            variable = td_spv_variable(module, SpvStorageClassInput, type),
            all = TD_SPV(module, Load, type, variable);
  td_spv_decorate(module, SpvOpDecorate, TD_WORDS(variable, SpvDecorationBuiltIn, built_in));
  for (uint32_t axis = 0; axis < TD_GPU_AXES; axis++) {
    if (!vars[axis]) continue;
    td_spv_id index = TD_SPV(module, CompositeExtract, module->word, all, axis);
    if (built_in == SpvBuiltInWorkgroupId)
      index = TD_SPV(module, IAdd, module->word, index,
                     parameter(self, TD_FIRST_BLOCK_PARAMETER + axis));
    td_spv_define(&self->emitter, vars[axis], 0, 0, index);
  }
  return variable;
}

static void open_entry(shader *self, const td_launch_loops *launch) {
  td_spv_module *module = &self->emitter.module;
  td_spv_id blocks = define_indices(self, SpvBuiltInWorkgroupId, launch->block_index),
            threads = define_indices(self, SpvBuiltInLocalInvocationId, launch->thread_index);
  td_spv_set_entry(module, TD_VULKAN_ENTRY, TD_WORDS(blocks, threads));
  const int64_t *size = launch->grid.threads;
  td_spv_put(module, TD_SPV_HEADER, SpvOpExecutionMode,
             TD_WORDS(module->entry, SpvExecutionModeLocalSize, (uint32_t)size[0],
                      (uint32_t)size[1], (uint32_t)size[2]));
  if (!self->emitter.features.preserves_nan) return;
  td_spv_require(module, SpvCapabilitySignedZeroInfNanPreserve, "SPV_KHR_float_controls");
  td_spv_put(module, TD_SPV_HEADER, SpvOpExecutionMode,
             TD_WORDS(module->entry, SpvExecutionModeSignedZeroInfNanPreserve, 32));
}

static void define_sizes(shader *self, size_t first) {
  td_spv_emitter *emitter = &self->emitter;
  for (size_t i = 0; i < self->kernel->size_vars.count; i++) {
    td_expr size = self->kernel->size_vars.items[i];
    td_spv_define(emitter, size, 0, 0, parameter(self, first + i));
    emitter->known =
        td_assume_range(&emitter->known, size, (td_interval){-TD_GPU_MAX_SIZE, TD_GPU_MAX_SIZE});
  }
}

// `argument` counts the tensors, and then the scratch memory.
static void bind(shader *self, td_stmt body, const td_buffer *buffer, size_t argument,
                 td_expr offset) {
  td_spv_module *module = &self->emitter.module;
  if (!td_accesses(body, buffer)) return;
  td_spv_binding *binding = &self->bindings[self->code->bindings.items[argument]];
  binding->is_written |= td_writes(body, buffer);
  td_spv_id start = parameter(self, TD_OFFSET_PARAMETERS + argument);
  if (offset)
    start = TD_SPV(module, IAdd, module->word, start, td_spv_value(&self->emitter, offset, 0));
  td_spv_place_global(&self->emitter, buffer, binding, start);
}

// A driver that has cut a loop short does the same to this one, and the shader then says so.
static void watch_loops(shader *self) {
  td_spv_emitter *emitter = &self->emitter;
  td_ir *ir = emitter->ir;
  td_expr zero = td_index(ir, 0), turns = td_var(ir, "turns", (td_interval){0, 2}),
          turn = td_counter(ir, "turn", 2);
  td_buffer *buffers = TD_NEW_ARRAY(&ir->arena, td_buffer, 2);
  for (int i = 0; i < 2; i++) buffers[i] = (td_buffer){"watch", TD_U32, 1, {td_index(ir, 1)}};
  td_expr left = td_load(ir, &buffers[0], 1, &zero), alarm = td_load(ir, &buffers[1], 1, &zero);
  td_spv_binding *binding = &self->bindings[self->code->alarm_binding];
  binding->is_written = true;
  td_spv_place_private(emitter, left->buffer);
  td_spv_place_global(emitter, alarm->buffer, binding, td_spv_number(&emitter->module, 0));
  td_spv_define(emitter, turns, 0, 0, parameter(self, TD_PROBE_TURNS_PARAMETER));
  // Halving, since a driver could work out where counting would end.
  emit(self, td_store(ir, left, td_cast(ir, TD_U32, turns)));
  emit(self, td_for(ir, TD_SERIAL, turn, turns, td_store(ir, left, td_divi(ir, left, 2))));
  emit(self, td_if(ir, td_cast(ir, TD_BOOL, left), td_store(ir, alarm, left), td_nothing()));
}

static void emit_launch(shader *self, const td_launch_loops *launch) {
  const td_gpu_kernel *kernel = self->kernel;
  size_t tensors = kernel->function->args.count, first_size = TD_OFFSET_PARAMETERS + tensors + 1;
  declare_parameters(self, first_size + kernel->size_vars.count);
  open_entry(self, launch);
  define_sizes(self, first_size);
  for (size_t i = 0; i < tensors; i++)
    bind(self, launch->body, kernel->function->args.items[i], i, NULL);
  for (size_t i = 0; i < kernel->scratch.count; i++)
    bind(self, launch->body, kernel->scratch.items[i].buffer, tensors,
         kernel->scratch.items[i].offset);
  for (size_t i = 0; i < launch->shared.count; i++)
    td_spv_place_shared(&self->emitter, launch->shared.items[i], launch->body);
  emit(self, launch->body);
}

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
static td_status assign_bindings(td_arena *arena, const td_gpu_kernel *kernel, int64_t most,
                                 td_gpu_code *out) {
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
  int64_t shared = wanted > most ? ++last : 0;
  for (size_t i = 0; i < count; i++) TD_PUSH(arena, &out->bindings, shares[i] ? shared : ++last);
  TD_PUSH(arena, &out->bindings, kernel->scratch.count ? ++last : 0);
  if (out->alarm_binding) out->alarm_binding = ++last;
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

// Clears `is_done` if a launch turns out to need the alarm, and there is none.
static td_status emit_kernel(td_ir *ir, const td_gpu_kernel *kernel, const td_target_spec *spec,
                             td_gpu_code *out, bool *is_done) {
  int64_t most =
      td_spec_number(spec, "max_per_stage_descriptor_storage_buffer", TD_VULKAN_LEAST_BINDINGS);
  out->bindings.count = 0;
  TD_TRY(assign_bindings(&ir->arena, kernel, most - (out->alarm_binding != 0), out));
  td_text payload = {0};
  *is_done = true;
  for (size_t i = 0; i < kernel->launches.count && *is_done; i++) {
    size_t count = out->bindings.count + 2;
    shader self = {{.ir = ir, .features = features_of(spec), .known = {ir}},
                   kernel,
                   out,
                   .bindings = TD_NEW_ARRAY(&ir->arena, td_spv_binding, count)};
    td_spv_module *module = &self.emitter.module;
    for (uint32_t number = 0; number < count; number++) self.bindings[number].number = number;
    td_spv_begin(module, &ir->arena);
    emit_launch(&self, &kernel->launches.items[i]);
    if (module->turns > TD_VULKAN_SAFE_TURNS && (*is_done = out->alarm_binding)) watch_loops(&self);
    td_bytes words = td_spv_finish(module);
    td_text_append(&payload, words.data, words.size);
    out->launches.items[i].module_bytes = (int64_t)words.size;
    out->launches.items[i].steps = (int64_t)fmin(module->likely_steps, INT32_MAX);
  }
  out->payload = (td_bytes){td_arena_adopt(&ir->arena, payload.data), payload.size};
  return td_ir_take_error(ir);
}

td_status td_spirv_compile(td_ir *ir, const td_gpu_kernel *kernel, const td_target *target,
                           td_gpu_code *out) {
  bool is_done;
  out->prelude = "";
  TD_TRY(emit_kernel(ir, kernel, &target->spec, out, &is_done));
  if (is_done) return TD_OK;
  out->alarm_binding = true; // until it has its number
  return emit_kernel(ir, kernel, &target->spec, out, &is_done);
}
