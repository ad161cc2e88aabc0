#include "daemon/models/compatibility.h"

td_description td_client_interface(td_arena *arena, const td_version *version) {
  const td_interface *interface = &version->interface;
  const td_description *model = &version->model.description;
  td_description seen = {model->format, .files = model->files};
  for (size_t i = 0; i < interface->inputs.count; i++)
    if (!td_state_of_input(interface, i)) TD_PUSH(arena, &seen.inputs, interface->inputs.items[i]);
  for (size_t i = 0; i < interface->outputs.count; i++)
    if (!td_output_is_internal(interface, i))
      TD_PUSH(arena, &seen.outputs, interface->outputs.items[i]);
  if (!version->pictures) return seen;
  td_picture_facts facts = *version->pictures->interface.pictures;
  facts.labels = (td_words){0};
  seen.pictures = td_arena_copy(arena, &facts, sizeof facts);
  return seen;
}

static bool takes_all_of(const td_port *fresh, const td_port *old) {
  td_shape taken = fresh->tensor.shape;
  if (fresh->any_rank || old->any_rank) return fresh->any_rank;
  if (fresh->takes_any_batch) taken.dims[0] = TD_FREE_DIM;
  return td_shape_matches(&taken, &old->tensor.shape);
}

// An output's free dimension may only be one that its file leaves unsaid.
static bool may_equal(const td_port *fresh, const td_port *old) {
  const td_shape *a = &fresh->tensor.shape, *b = &old->tensor.shape;
  if (fresh->any_rank || old->any_rank) return true;
  bool agree = a->rank == b->rank;
  for (int i = 0; agree && i < a->rank; i++)
    agree = a->dims[i] == b->dims[i] || a->dims[i] == TD_FREE_DIM || b->dims[i] == TD_FREE_DIM;
  return agree;
}

static td_status check_ports(const td_ports *old, const td_ports *fresh, const char *role,
                             bool (*shape_suits)(const td_port *fresh, const td_port *old)) {
  for (size_t i = 0, index; i < old->count; i++) {
    const td_tensor was = td_port_tensor(&old->items[i]);
    TD_TRY(td_find_port(fresh, role, was.name, &index));
    const td_tensor is = td_port_tensor(&fresh->items[index]);
    if (!td_dtype_equal(is.type, was.type) || !shape_suits(&fresh->items[index], &old->items[i]))
      return td_fail(TD_INVALID, "%s \"%s\" is %s %s, but was %s %s", role, is.name,
                     td_dtype_name_in(TD_NAMING_PROTOCOL, is.type), td_shape_format(&is.shape).text,
                     td_dtype_name_in(TD_NAMING_PROTOCOL, was.type),
                     td_shape_format(&was.shape).text);
  }
  return TD_OK;
}

static bool has_port(const td_ports *ports, const char *name) {
  for (size_t i = 0; i < ports->count; i++)
    if (td_streq(ports->items[i].tensor.name, name)) return true;
  return false;
}

static td_status check_task(const td_picture_facts *old, const td_picture_facts *fresh) {
  if (!old) return TD_OK;
  if (!fresh) return td_fail(TD_INVALID, "it takes no pictures");
  if (td_task_detects(&old->settings) == td_task_detects(&fresh->settings)) return TD_OK;
  return td_fail(TD_INVALID, "it %s a detector",
                 td_task_detects(&fresh->settings) ? "has become" : "is no longer");
}

td_status td_check_compatible(const td_description *old, const td_description *fresh) {
  TD_TRY(check_task(old->pictures, fresh->pictures));
  TD_TRY(check_ports(&old->inputs, &fresh->inputs, "input", takes_all_of));
  for (size_t i = 0; i < fresh->inputs.count; i++)
    if (!has_port(&old->inputs, fresh->inputs.items[i].tensor.name))
      return td_fail(TD_INVALID, "it also needs the input \"%s\"",
                     fresh->inputs.items[i].tensor.name);
  return check_ports(&old->outputs, &fresh->outputs, "output", may_equal);
}

bool td_ports_take(const td_version *version, const td_tensors *inputs) {
  const td_ports *ports = &version->interface.inputs;
  bool is_general = version->general && version->general->program;
  bool fit = ports->count == inputs->count;
  for (size_t i = 0; fit && i < ports->count; i++) {
    const td_tensor *input = &inputs->items[i];
    td_status misfit = td_check_against_port(&ports->items[i], input);
    fit = !misfit && td_streq(ports->items[i].tensor.name, input->name) &&
          (input->data || !ports->items[i].decides_shapes || is_general);
    td_status_free(misfit);
  }
  return fit;
}

td_status td_check_bundle_takes(const td_version *version, const td_tensor *inputs) {
  size_t count = version->interface.inputs.count;
  for (const td_variant *at = version->variants; at; at = at->next) {
    bool fits = at != version->general;
    for (size_t i = 0; fits && i < count; i++)
      fits = td_shape_matches(&at->inputs[i].shape, &inputs[i].shape);
    if (fits) return TD_OK;
  }
  td_text shapes = {0};
  td_signature_print(inputs, count, &shapes);
  td_status status =
      version->general
          ? td_context(td_program_check_shapes(version->general->program, inputs, NULL),
                       "the bundle cannot run %s", td_text_string(&shapes))
          : td_fail(TD_INVALID, "the bundle has no program for %s", td_text_string(&shapes));
  td_text_free(&shapes);
  return status;
}
