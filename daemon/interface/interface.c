#include "daemon/interface/interface.h"

#include <string.h>

#include "config/labels.h"

const td_state_link *td_state_of_input(const td_interface *self, size_t input) {
  for (size_t i = 0; i < self->state.count; i++)
    if (self->state.items[i].input == input) return &self->state.items[i];
  return NULL;
}

const td_state_link *td_state_of_output(const td_interface *self, size_t output) {
  for (size_t i = 0; i < self->state.count; i++)
    if (self->state.items[i].output == output) return &self->state.items[i];
  return NULL;
}

bool td_input_is_internal(const td_interface *self, size_t input) {
  const td_state_link *link = td_state_of_input(self, input);
  return link ? link->output != TD_NO_OUTPUT : self->decoder && self->decoder->branch == (int)input;
}

bool td_output_is_internal(const td_interface *self, size_t output) {
  for (size_t i = 0; i < self->state.count; i++)
    if (self->state.items[i].output == output && self->state.items[i].is_internal) return true;
  return self->decoder && td_step_omits(&self->outputs.items[output]);
}

td_status td_check_against_port(const td_port *port, const td_tensor *tensor) {
  if (td_dtype_equal(tensor->type, port->tensor.type))
    return td_port_check_shape(port, &tensor->shape);
  return td_fail(TD_INVALID, "its datatype is %s, but the model takes %s",
                 td_dtype_name_in(TD_NAMING_PROTOCOL, tensor->type),
                 td_dtype_name_in(TD_NAMING_PROTOCOL, port->tensor.type));
}

// The first that the config lists, or else the usual one, with 1 for each free dimension.
static td_shape initial_shape(const td_port *port, const td_shape_sets *sets) {
  for (size_t i = 0; i < sets->count; i++) {
    int found = td_find_tensor(sets->items[i].items, sets->items[i].count, port->tensor.name);
    if (found >= 0) return sets->items[i].items[found].shape;
  }
  td_shape shape = td_port_usual_tensor(port).shape;
  for (int i = 0; i < shape.rank; i++)
    if (shape.dims[i] == TD_FREE_DIM) shape.dims[i] = 1;
  return shape;
}

static td_status make_initial(td_arena *arena, const td_port *port, const td_shape_sets *sets,
                              td_tensor *out) {
  *out = (td_tensor){port->tensor.name, port->tensor.type, initial_shape(port, sets)};
  TD_TRY(td_port_check_shape(port, &out->shape));
  size_t bytes = td_tensor_bytes(out), given = port->initial.size;
  if (given && given != bytes && given != td_dtype_bytes(out->type))
    return td_fail(TD_MALFORMED, "its first value has %zu bytes, not %zu", given, bytes);
  TD_TRY(td_arena_alloc_data(arena, bytes, &out->data));
  memset(out->data, 0, bytes);
  for (size_t at = 0; given && at < bytes; at += given)
    memcpy((char *)out->data + at, port->initial.data, given);
  return TD_OK;
}

static td_status link_state(td_arena *arena, td_interface *self, const td_shape_sets *sets,
                            td_named_text names, bool is_internal) {
  td_state_link link = {.is_internal = is_internal};
  TD_TRY(td_find_port(&self->inputs, "input", names.name, &link.input));
  TD_TRY(td_find_port(&self->outputs, "output", names.value, &link.output));
  if (td_state_of_input(self, link.input)) return TD_OK; // the config has the last word
  const td_port *input = &self->inputs.items[link.input];
  td_dtype type = self->outputs.items[link.output].tensor.type;
  if (!td_dtype_equal(input->tensor.type, type))
    return td_fail(TD_INVALID, "input \"%s\" is %s, but output \"%s\" is %s", names.name,
                   td_dtype_name(input->tensor.type), names.value, td_dtype_name(type));
  TD_TRY(td_context(make_initial(arena, input, sets, &link.initial), "input \"%s\"", names.name));
  TD_PUSH(arena, &self->state, link);
  return TD_OK;
}

static void show_in_model_layout(td_arena *arena, td_ports *ports) {
  ports->items = td_arena_copy(arena, ports->items, ports->count * sizeof(td_port));
  for (td_port *port = ports->items; port < ports->items + ports->count; port++)
    port->tensor.shape = td_model_shape(port->tensor.shape, port->moved_axis);
}

static td_status link_decoder(td_arena *arena, const td_description *model, td_interface *self) {
  td_decoder decoder = {td_find_role(model, TD_TOKENS), td_find_role(model, TD_GROWING_CACHE),
                        td_find_role(model, TD_BRANCH)};
  if (decoder.tokens < 0) return td_fail(TD_MALFORMED, "the decoder has no input for its tokens");
  self->decoder = td_arena_copy(arena, &decoder, sizeof decoder);
  show_in_model_layout(arena, &self->inputs);
  show_in_model_layout(arena, &self->outputs);
  for (size_t i = 0; i < model->inputs.count; i++) {
    td_decoder_role role = td_role_of(model, i);
    if (role == TD_OTHER_INPUT || role == TD_TOKENS || role == TD_BRANCH) continue;
    int present = role == TD_FROM_ENCODER ? -1 : td_present_of(model, i);
    TD_PUSH(arena, &self->state,
            (td_state_link){i, present < 0 ? TD_NO_OUTPUT : (size_t)present,
                            model->inputs.items[i].tensor, true, role});
  }
  return TD_OK;
}

static bool all_have_a_batch(const td_ports *ports) {
  for (size_t i = 0; i < ports->count; i++) {
    td_shape shape = td_port_tensor(&ports->items[i]).shape;
    if (shape.rank < 2 || shape.dims[0] != TD_FREE_DIM) return false;
  }
  return ports->count;
}

static td_status check_joinable(const td_ports *ports, const char *role) {
  for (size_t i = 0; i < ports->count; i++) {
    td_tensor tensor = td_port_tensor(&ports->items[i]);
    if (!tensor.shape.rank || tensor.shape.dims[0] != TD_FREE_DIM)
      return td_fail(TD_INVALID, "%s \"%s\" has the shape %s, whose first dimension is not free",
                     role, tensor.name, td_shape_format(&tensor.shape).text);
    if (ports->items[i].decides_shapes)
      return td_fail(TD_INVALID, "the values of %s \"%s\" decide shapes", role, tensor.name);
  }
  return ports->count ? TD_OK : td_fail(TD_INVALID, "the model has no %s", role);
}

static td_status allow_joining(td_interface *self) {
  if (self->state.count) return td_fail(TD_INVALID, "the model has state");
  TD_TRY(check_joinable(&self->inputs, "input"));
  TD_TRY(check_joinable(&self->outputs, "output"));
  self->can_join = true;
  return TD_OK;
}

td_status td_interface_create(td_arena *arena, const td_description *description,
                              const td_model_config *config, td_interface *out) {
  *out = (td_interface){description->inputs, description->outputs};
  if (td_is_decoder(description)) TD_TRY(link_decoder(arena, description, out));
  for (size_t i = 0; i < config->state.count; i++)
    TD_TRY(td_context(link_state(arena, out, &config->shapes, config->state.items[i], false),
                      "state"));
  for (size_t i = 0; i < out->inputs.count; i++) {
    td_named_text own = {out->inputs.items[i].tensor.name, out->inputs.items[i].fed_by};
    if (own.value) TD_TRY(td_context(link_state(arena, out, &config->shapes, own, true), "state"));
  }
  out->is_batching =
      !out->state.count && all_have_a_batch(&out->inputs) && all_have_a_batch(&out->outputs);
  if (config->batch.size)
    TD_TRY(td_context(allow_joining(out), "batch: requests cannot be joined"));
  if (!config->labels) return TD_OK;
  return td_read_labels(arena, config->labels, &out->labels);
}
