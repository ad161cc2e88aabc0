#include "jit/bundle_description.h"

#include "graph-runtime/bundle.h"
#include "graph-runtime/heads.h"
#include "jit/decoder.h"
#include "jit/pictures.h"

static td_status add_values(td_arena *arena, const td_bundle *program, td_tensor *input) {
  const td_section *values = td_bundle_find(program, TD_SECTION_VALUES, input->name);
  if (!values) return TD_OK;
  if (!td_shape_is_static(&input->shape) || values->bytes.size != td_tensor_bytes(input))
    return td_fail(TD_MALFORMED, "the values of input \"%s\" do not fit its shape", input->name);
  input->data = td_arena_copy(arena, values->bytes.data, values->bytes.size);
  return TD_OK;
}

typedef TD_LIST(int) axes;

static td_status read_program(td_arena *arena, td_arena *scratch, const td_bundle *program,
                              td_tensors *inputs, td_tensors *outputs, axes *moved) {
  td_plan plan;
  TD_TRY(td_bundle_plan(scratch, program, &plan));
  for (size_t i = 0; i < plan.nodes.count; i++) {
    const td_plan_node *node = &plan.nodes.items[i];
    if (node->function || td_bundle_find(program, TD_SECTION_WEIGHT, node->name)) continue;
    td_tensor input =
        td_entry_tensor(&plan, node->first_output, td_arena_strdup(arena, node->name));
    TD_TRY(add_values(arena, program, &input));
    TD_PUSH(arena, inputs, input);
    TD_PUSH(scratch, moved, (int)node->moved_axis);
  }
  return td_list_results(scratch, &plan, &(td_tensors){0}, outputs);
}

static void widen(td_port *port, const td_tensor *tensor) {
  td_shape *shape = &port->tensor.shape;
  port->decides_shapes |= tensor->data != NULL;
  port->any_rank |= shape->rank != tensor->shape.rank;
  for (int i = 0; i < shape->rank && !port->any_rank; i++)
    if (shape->dims[i] != tensor->shape.dims[i]) shape->dims[i] = TD_FREE_DIM;
}

// A port takes whatever one of the programs does.
static td_status add_to_ports(td_arena *arena, const td_tensors *tensors, bool is_first,
                              td_ports *ports) {
  for (size_t i = 0; is_first && i < tensors->count; i++) {
    const td_tensor *tensor = &tensors->items[i];
    TD_PUSH(arena, ports,
            (td_port){{td_arena_strdup(arena, tensor->name), tensor->type, tensor->shape}});
  }
  bool agree = tensors->count == ports->count;
  for (size_t i = 0; agree && i < tensors->count; i++) {
    const td_tensor *tensor = &tensors->items[i], *known = &ports->items[i].tensor;
    agree = td_streq(tensor->name, known->name) && td_dtype_equal(tensor->type, known->type);
    widen(&ports->items[i], tensor);
  }
  return agree ? TD_OK : td_fail(TD_MALFORMED, "its programs have different inputs or outputs");
}

static bool can_have_moved(const td_ports *ports, int index, int axis) {
  return index >= 0 && !ports->items[index].any_rank &&
         axis < ports->items[index].tensor.shape.rank;
}

static td_status note_moved_axes(const axes *moved, bool is_first, td_description *out) {
  for (size_t i = 0; i < moved->count; i++) {
    td_port *port = &out->inputs.items[i];
    int axis = moved->items[i], present = axis ? td_present_of(out, i) : -1;
    if ((!is_first && axis != port->moved_axis) ||
        (axis && !(can_have_moved(&out->inputs, (int)i, axis) &&
                   can_have_moved(&out->outputs, present, axis))))
      return td_fail(TD_MALFORMED, "the moved axis of input \"%s\" does not fit",
                     port->tensor.name);
    port->moved_axis = axis;
    if (axis) out->outputs.items[present].moved_axis = axis;
  }
  return TD_OK;
}

static bool has_ports(const td_tensors *tensors, const td_ports *ports) {
  bool has = tensors->count == ports->count;
  for (size_t i = 0; has && i < ports->count; i++)
    has = td_signatures_are_equal(&tensors->items[i], &ports->items[i].tensor, 1) &&
          td_dtype_equal(tensors->items[i].type, ports->items[i].tensor.type);
  return has;
}

static td_status describe_for_pictures(td_arena *arena, td_arena *scratch, const td_bundle *program,
                                       td_bytes section, td_description *out) {
  td_tensors inputs = {0}, outputs = {0};
  const td_picture_facts *facts;
  cJSON *json;
  TD_TRY(td_json_parse(section, &json));
  td_status status = td_picture_facts_read(arena, json, &facts);
  cJSON_Delete(json);
  TD_TRY(status);
  TD_TRY(read_program(arena, scratch, program, &inputs, &outputs, &(axes){0}));
  td_describe_pictures(arena, facts, out);
  TD_PUSH(arena, &out->programs, inputs.items);
  if (has_ports(&inputs, &out->inputs) && has_ports(&outputs, &out->outputs)) return TD_OK;
  return td_fail(TD_MALFORMED, "its program for pictures has other inputs or outputs");
}

static td_status describe(td_arena *arena, td_arena *scratch, td_bytes file, td_description *out) {
  td_bundle bundle;
  TD_TRY(td_bundle_parse(scratch, file, &bundle));
  out->target = td_arena_strdup(arena, bundle.target);
  size_t count = td_bundle_program_count(&bundle);
  const td_section *pictures = td_bundle_find(&bundle, TD_SECTION_PICTURES, TD_PICTURES_SECTION);
  if (count && pictures) { // it is the last
    td_description *own = TD_NEW(arena, td_description);
    *own = (td_description){TD_BUNDLE_FORMAT, .first_program = --count, .bundle_bytes = file.size};
    td_bundle program = td_bundle_program(scratch, &bundle, count);
    TD_TRY(describe_for_pictures(arena, scratch, &program, pictures->bytes, own));
    out->for_pictures = own;
  }
  if (!count) return td_fail(TD_MALFORMED, "the bundle has no graph");
  for (size_t i = 0; i < count; i++) {
    td_arena own = {0};
    td_tensors inputs = {0}, outputs = {0};
    axes moved = {0};
    td_bundle program = td_bundle_program(&own, &bundle, i);
    td_status status = read_program(arena, &own, &program, &inputs, &outputs, &moved);
    if (!status) status = add_to_ports(arena, &inputs, !i, &out->inputs);
    if (!status) status = add_to_ports(arena, &outputs, !i, &out->outputs);
    if (!status) status = note_moved_axes(&moved, !i, out);
    td_arena_release(&own);
    TD_TRY(status);
    TD_PUSH(arena, &out->programs, inputs.items);
  }
  return TD_OK;
}

td_status td_describe_bundle(td_arena *arena, td_bytes file, td_description *out) {
  td_arena scratch = {0};
  td_status status = describe(arena, &scratch, file, out);
  td_arena_release(&scratch);
  TD_TRY(status);
  for (size_t i = 0; i < out->inputs.count; i++) {
    td_port *port = &out->inputs.items[i];
    td_shape first = out->programs.items[0][i].shape, taken = td_port_tensor(port).shape;
    if (td_shape_is_static(&first) && !td_shape_is_static(&taken) && !td_is_decoder(out))
      port->usual = first;
  }
  out->format = TD_BUNDLE_FORMAT;
  out->bundle_bytes = file.size;
  return TD_OK;
}
