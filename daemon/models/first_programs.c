#include "daemon/models/first_programs.h"

#include "base/log.h"
#include "daemon/models/compatibility.h"
#include "daemon/models/making.h"
#include "jit/precompiled.h"

static td_program *general_program(const td_version *version) {
  return version->general ? version->general->program : NULL;
}

// A model that can have none still serves, by compiling each shape.
static td_status add_general(td_loading *self) {
  td_version *version = self->version;
  const td_description *model = &version->model.description;
  td_tensor *signature = td_general_signature(&self->arena, model);
  if (!td_freedom_of(model, signature)) return TD_OK;
  version->general = td_version_variant_for(version, signature);
  version->general->is_configured = true;
  // One that takes other batches without saying so may well never meet any.
  if (td_description_is_static(model) && !self->was_general) return TD_OK;
  td_status failure = td_variant_compile_now(version->general);
  if (!failure || td_is_passing_failure(failure)) return failure;
  // What would have sent the whole model to the CPU ends its load.
  if (version->model.needs_gpu && td_status_code(failure) != TD_UNSUPPORTED) return failure;
  td_version_go_without_general(version, failure);
  td_status_free(failure);
  return TD_OK;
}

// Without one of these, its requests go to the general program or get one of their own.
static td_status add_for_decoder(td_loading *self) {
  td_version *version = self->version;
  for (td_decoder_program program = 0; program < TD_DECODER_PROGRAMS; program++) {
    td_tensor *signature = td_decoder_signature(&self->arena, &version->model.description, program);
    td_status failure = signature ? td_version_compile_now(version, signature, true) : TD_OK;
    if (failure && td_is_passing_failure(failure)) return failure;
    td_log_status(TD_LOG_WARNING, td_context(failure, "model \"%s\" goes on without its %s program",
                                             version->name, td_decoder_program_names[program]));
  }
  return TD_OK;
}

static td_status add_bundled(td_version *version) {
  const td_description *model = &version->model.description;
  for (size_t i = model->programs.count; i--;) {
    td_tensor *signature = model->programs.items[i];
    TD_TRY(td_version_compile_now(version, signature, true));
    if (td_is_general_signature(model, signature))
      version->general = td_version_find_variant(version, signature);
  }
  return TD_OK;
}

static td_status read_shapes(td_loading *self, const td_shape_set *shapes, td_tensor **out) {
  const td_interface *interface = &self->version->interface;
  const td_ports *ports = &interface->inputs;
  td_tensor *inputs = *out = TD_NEW_ARRAY(&self->arena, td_tensor, ports->count);
  for (size_t i = 0; i < ports->count; i++) {
    const td_state_link *state = td_state_of_input(interface, i);
    inputs[i] = state ? state->initial : td_port_usual_tensor(&ports->items[i]);
  }
  for (size_t i = 0; i < shapes->count; i++) {
    size_t index;
    TD_TRY(td_context(td_find_port(ports, "input", shapes->items[i].name, &index), "shapes"));
    TD_TRY(td_context(td_port_check_shape(&ports->items[index], &shapes->items[i].shape),
                      "shapes: input \"%s\"", inputs[index].name));
    if (!td_shape_equal(&inputs[index].shape, &shapes->items[i].shape)) inputs[index].data = NULL;
    inputs[index].shape = shapes->items[i].shape;
  }
  for (size_t i = 0; i < ports->count; i++)
    if (!td_shape_is_static(&inputs[i].shape))
      return td_fail(TD_INVALID, "shapes: input \"%s\" has free dimensions, and needs a shape too",
                     inputs[i].name);
  return TD_OK;
}

static td_status compile_configured(td_loading *self, const td_shape_set *shapes) {
  td_version *version = self->version;
  const td_ports *ports = &version->interface.inputs;
  td_tensor *inputs;
  TD_TRY(read_shapes(self, shapes, &inputs));
  if (version->model.description.programs.count)
    return shapes->count ? td_context(td_check_bundle_takes(version, inputs), "shapes") : TD_OK;
  for (size_t i = 0; i < ports->count; i++) {
    if (!ports->items[i].decides_shapes || inputs[i].data) continue;
    if (self->check.inputs) inputs[i] = self->check.inputs[i];
    if (self->check.inputs || general_program(version)) continue;
    td_log(TD_LOG_WARNING,
           "model \"%s\" is compiled on first use, since the values of input \"%s\" decide "
           "shapes; a check would supply them",
           self->config->name, inputs[i].name);
    return TD_OK;
  }
  return td_version_compile_now(version, inputs, true);
}

// Unless the cache has it, it is compiled once the version serves.
static td_status defer_usual(td_loading *self) {
  td_tensor *inputs;
  TD_TRY(read_shapes(self, &(td_shape_set){0}, &inputs));
  td_variant *usual = td_version_variant_for(self->version, inputs);
  usual->is_configured = true;
  td_status_free(td_variant_recall_now(usual));
  usual->is_background = !usual->program;
  return TD_OK;
}

static td_status add_usual(td_loading *self) {
  const td_description *model = &self->version->model.description;
  const td_program *general =
      td_description_is_static(model) ? NULL : general_program(self->version);
  if (general && !td_cpu_stands_in(self->version) && !td_is_precompiled(model) && !self->replaces &&
      !self->check.inputs)
    return defer_usual(self);
  td_status failure = compile_configured(self, &(td_shape_set){0});
  if (!failure || !general || td_is_passing_failure(failure)) return failure;
  // Converters store any size for a free dimension, so only the general program has to compile.
  td_log_status(TD_LOG_WARNING, td_context(failure, "model \"%s\" goes on without its usual shapes",
                                           self->config->name));
  return TD_OK;
}

// Sets `out` to a variant that runs these inputs, and compiles one only if there is none.
static td_status provide_for(td_loading *self, const td_tensor *inputs, td_variant **out) {
  td_version *version = self->version;
  const td_description *model = &version->model.description;
  const td_program *general = general_program(version);
  for (*out = version->variants; *out; *out = (*out)->next)
    if (*out != version->general && !(*out)->is_step &&
        td_signature_takes((*out)->inputs, inputs, model->inputs.count))
      return TD_OK;
  if (general && !td_cpu_stands_in(version) &&
      td_signature_takes(version->general->inputs, inputs, model->inputs.count)) {
    *out = version->general;
    td_status status = td_program_check_shapes(general, inputs, NULL);
    if (!status) td_history_touch(&version->history, model, inputs);
    if (!status || td_status_code(status) != TD_UNSUPPORTED) return status;
    td_status_free(status);
  }
  if (td_is_precompiled(model))
    return td_fail(TD_INVALID, "the bundle has no program for these inputs");
  TD_TRY(td_version_compile_now(version, inputs, false));
  *out = td_version_find_variant(version, inputs);
  return TD_OK;
}

static bool has_proved_itself(const td_version *version) {
  for (const td_variant *at = version->variants; at; at = at->next)
    if (at != version->general) return true;
  return version->history.count;
}

// So that the traffic meets no compiler after the swap. A version that can do none of what its
// predecessor did, and nothing else that is known either, is broken.
static td_status provide_for_recent(td_loading *self) {
  td_status failure = TD_OK;
  for (size_t i = self->recent.count; i--;) {
    if (!td_ports_take(self->version, &self->recent.items[i])) continue;
    td_status_free(failure);
    failure = provide_for(self, self->recent.items[i].items, &(td_variant *){NULL});
  }
  if (!has_proved_itself(self->version))
    return td_context(failure, "it fails on the shapes in use (to swap it in, list others under "
                               "shapes)");
  td_status_free(failure);
  return TD_OK;
}

// Compiling finds the shapes of outputs, which the model itself may leave vague.
static void learn_output_shapes(td_version *version) {
  const td_tensors *found = &version->variants->program->declared_outputs;
  td_ports *ports = &version->interface.outputs;
  ports->items = td_arena_copy(&version->arena, ports->items, ports->count * sizeof(td_port));
  for (size_t i = 0; i < ports->count; i++) {
    ports->items[i].tensor.shape = found->items[i].shape;
    ports->items[i].any_rank = false;
  }
}

// It is run with the first shapes that the config lists, or else with those of the check.
static void prepare_race(td_loading *self, td_race *race) {
  td_version *version = self->version;
  const td_ports *ports = &version->interface.inputs;
  const td_shape_sets *sets = &self->config->shapes;
  race->threads = td_thread_pool_size(self->engine->pool);
  for (size_t i = 0; sets->count && i < sets->items[0].count; i++) {
    td_tensor input = {td_arena_strdup(&version->arena, sets->items[0].items[i].name),
                       .shape = sets->items[0].items[i].shape};
    TD_PUSH(&version->arena, &race->shapes, input);
  }
  for (size_t i = 0; !sets->count && self->check.inputs && i < ports->count; i++)
    TD_PUSH(&version->arena, &race->shapes,
            (td_tensor){ports->items[i].tensor.name, .shape = self->check.inputs[i].shape});
}

td_status td_compile_first_programs(td_loading *self) {
  td_version *version = self->version;
  const td_description *model = &version->model.description;
  const td_shape_sets *shapes = &self->config->shapes;
  bool is_static = td_description_is_static(model);
  if (version->model.race) prepare_race(self, version->model.race);
  TD_TRY(model->programs.count ? add_bundled(version) : add_general(self));
  if (!model->programs.count) TD_TRY(add_for_decoder(self));
  if (is_static || (!shapes->count && td_description_has_usual_shapes(model)))
    TD_TRY(add_usual(self));
  if (is_static) learn_output_shapes(version);
  for (size_t i = 0; i < shapes->count; i++) TD_TRY(compile_configured(self, &shapes->items[i]));
  if (self->check.inputs)
    TD_TRY(td_context(provide_for(self, self->check.inputs, &self->checked), "check"));
  return provide_for_recent(self);
}
