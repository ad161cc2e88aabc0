#include "daemon/models/check.h"

#include "base/compare.h"
#include "base/npy.h"
#include "daemon/interface/binding.h"

static td_status read_arrays(td_arena *arena, const td_named_texts *files, const td_ports *ports,
                             const char *role, td_tensor **out) {
  *out = TD_NEW_ARRAY(arena, td_tensor, ports->count);
  for (size_t i = 0; i < files->count; i++) {
    size_t index;
    TD_TRY(td_find_port(ports, role, files->items[i].name, &index));
    TD_TRY(td_npy_read(arena, files->items[i].value, &(*out)[index]));
    (*out)[index].name = ports->items[index].tensor.name;
  }
  return TD_OK;
}

// As those of a sequence's first request.
static td_status complete_inputs(td_arena *arena, const td_interface *interface, td_check *check) {
  td_inference_request request = {.sequence_id = "check"};
  td_binding binding;
  for (size_t i = 0; i < interface->inputs.count; i++)
    if (check->inputs[i].data) TD_PUSH(arena, &request.inputs, (td_given_input){check->inputs[i]});
  TD_TRY(td_bind_request(arena, interface, &request, NULL, TD_MAX_TENSOR_BYTES, &binding));
  check->inputs = binding.inputs;
  return td_store_given_caches(arena, interface, &binding);
}

td_status td_check_read(td_arena *arena, const td_check_config *config,
                        const td_interface *interface, td_check *out) {
  *out = (td_check){.output_count = interface->outputs.count, .tolerance = config->tolerance};
  if (!config->outputs.count) return TD_OK;
  TD_TRY(read_arrays(arena, &config->inputs, &interface->inputs, "input", &out->inputs));
  TD_TRY(complete_inputs(arena, interface, out));
  TD_TRY(read_arrays(arena, &config->outputs, &interface->outputs, "output", &out->expected));
  for (size_t i = 0; i < interface->outputs.count; i++) {
    int moved_axis = interface->outputs.items[i].moved_axis;
    if (moved_axis && moved_axis < out->expected[i].shape.rank)
      TD_TRY(td_to_stored_layout(arena, moved_axis, &out->expected[i]));
  }
  return TD_OK;
}

td_status td_check_outputs(const td_check *check, const td_tensor *outputs) {
  for (size_t i = 0; i < check->output_count; i++) {
    td_tolerance tolerance = {check->tolerance,
                              td_is_float(outputs[i].type) ? check->tolerance : 0};
    if (check->expected[i].data)
      TD_TRY(td_context(td_compare_tensors(&outputs[i], &check->expected[i], tolerance),
                        "the check failed: output \"%s\"", check->expected[i].name));
  }
  return TD_OK;
}
