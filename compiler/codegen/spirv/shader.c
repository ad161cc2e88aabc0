// One launch as a compute shader: its entry point, parameters and statements.
#include <math.h>

#include "compiler/codegen/spirv/places.h"
#include "compiler/loops/rewrite.h"
#include "devices/vulkan/interface.h"

// For an extent that the data decides, in estimating how long a launch takes.
enum { USUAL_TURNS = 64 };

typedef struct {
  td_spv_emitter *emitter;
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
  td_spv_emitter *emitter = self->emitter;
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
  td_spv_module *module = &self->emitter->module;
  if (s->branch.condition->type.lanes > 1) {
    self->mask = s->branch.condition;
    emit(self, s->branch.then);
    self->mask = NULL;
    return;
  }
  td_spv_branch branch = td_spv_if(module, td_spv_value(self->emitter, s->branch.condition, 0));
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
  case TD_STORE: td_spv_store(self->emitter, s->store.target, s->store.value, self->mask); break;
  case TD_FOR: emit_loop(self, s); break;
  case TD_IF: emit_branch(self, s); break;
  case TD_CALL: emit_call(self->emitter, s); break;
  default:
    if (s->kind == TD_ALLOCATE) td_spv_place_private(self->emitter, s->allocate.buffer);
    for (size_t i = 0; td_stmt_child(s, i); i++) emit(self, td_stmt_child(s, i));
  }
}

static void declare_parameters(shader *self, size_t count) {
  td_spv_module *module = &self->emitter->module;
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
  td_spv_module *module = &self->emitter->module;
  td_spv_id pointer =
      td_spv_pointer(module, SpvStorageClassUniform, module->word,
                     TD_WORDS(self->parameters, td_spv_number(module, (uint32_t)index)));
  return TD_SPV(module, Load, module->word, pointer);
}

// Returns the built-in variable.
static td_spv_id define_indices(shader *self, SpvBuiltIn built_in, const td_expr *vars) {
  td_spv_module *module = &self->emitter->module;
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
    td_spv_define(self->emitter, vars[axis], 0, 0, index);
  }
  return variable;
}

static void open_entry(shader *self, const td_launch_loops *launch) {
  td_spv_module *module = &self->emitter->module;
  td_spv_id blocks = define_indices(self, SpvBuiltInWorkgroupId, launch->block_index),
            threads = define_indices(self, SpvBuiltInLocalInvocationId, launch->thread_index);
  td_spv_set_entry(module, TD_VULKAN_ENTRY, TD_WORDS(blocks, threads));
  const int64_t *size = launch->grid.threads;
  td_spv_put(module, TD_SPV_HEADER, SpvOpExecutionMode,
             TD_WORDS(module->entry, SpvExecutionModeLocalSize, (uint32_t)size[0],
                      (uint32_t)size[1], (uint32_t)size[2]));
  if (!self->emitter->features.preserves_nan) return;
  td_spv_require(module, SpvCapabilitySignedZeroInfNanPreserve, "SPV_KHR_float_controls");
  td_spv_put(module, TD_SPV_HEADER, SpvOpExecutionMode,
             TD_WORDS(module->entry, SpvExecutionModeSignedZeroInfNanPreserve, 32));
}

static void define_sizes(shader *self, size_t first) {
  td_spv_emitter *emitter = self->emitter;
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
  td_spv_module *module = &self->emitter->module;
  if (!td_accesses(body, buffer)) return;
  td_spv_binding *binding = &self->bindings[self->code->bindings.items[argument]];
  binding->is_written |= td_writes(body, buffer);
  td_spv_id start = parameter(self, TD_OFFSET_PARAMETERS + argument);
  if (offset)
    start = TD_SPV(module, IAdd, module->word, start, td_spv_value(self->emitter, offset, 0));
  td_spv_place_global(self->emitter, buffer, binding, start);
}

// A driver that has cut a loop short does the same to this one, and the shader then says so.
static void watch_loops(shader *self) {
  td_spv_emitter *emitter = self->emitter;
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
    td_spv_place_shared(self->emitter, launch->shared.items[i], launch->body);
  emit(self, launch->body);
}

void td_spv_emit_shader(td_spv_emitter *emitter, const td_gpu_kernel *kernel,
                        const td_launch_loops *launch, const td_gpu_code *code) {
  size_t count = code->bindings.count + 2; // with the parameters' and the alarm's
  shader self = {emitter, kernel, code,
                 .bindings = TD_NEW_ARRAY(emitter->module.arena, td_spv_binding, count)};
  for (uint32_t number = 0; number < count; number++) self.bindings[number].number = number;
  emit_launch(&self, launch);
  if (code->alarm_binding && emitter->module.turns > TD_VULKAN_SAFE_TURNS) watch_loops(&self);
}
