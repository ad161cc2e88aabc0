#include "daemon/interface/binding.h"

#include <inttypes.h>

#include "daemon/interface/decoding.h"
#include "jit/jit.h"

static td_status hold_region(const td_regions *regions, td_shared_span *span) {
  td_region *region;
  if (!span->name) return TD_OK;
  TD_TRY(td_regions_find(regions, span->name, &region));
  span->region = td_region_retain(region);
  if (span->size <= region->size - span->offset) return td_region_check(region);
  return td_fail(TD_INVALID,
                 "%" PRId64 " bytes from offset %" PRId64
                 " do not lie within the region \"%s\", which has %" PRId64,
                 span->size, span->offset, span->name, region->size);
}

td_status td_hold_regions(const td_regions *regions, td_inference_request *request) {
  for (size_t i = 0; i < request->inputs.count; i++) {
    td_given_input *input = &request->inputs.items[i];
    TD_TRY(td_context(hold_region(regions, &input->shared), "input \"%s\"", input->tensor.name));
  }
  for (size_t i = 0; i < request->outputs.count; i++) {
    td_wanted_output *output = &request->outputs.items[i];
    TD_TRY(td_context(hold_region(regions, &output->shared), "output \"%s\"", output->name));
  }
  return TD_OK;
}

void td_release_regions(td_inference_request *request) {
  for (size_t i = 0; i < request->inputs.count; i++)
    td_region_release(request->inputs.items[i].shared.region);
  for (size_t i = 0; i < request->outputs.count; i++)
    td_region_release(request->outputs.items[i].shared.region);
}

td_status td_check_tensor_limit(const td_tensor *tensor, int64_t max_bytes) {
  if (td_tensor_bytes(tensor) <= (uint64_t)max_bytes) return TD_OK;
  return td_fail(TD_EXHAUSTED, "its shape %s takes more than limits.max_tensor, %" PRId64 " bytes",
                 td_shape_format(&tensor->shape).text, max_bytes);
}

static td_status bind_input(td_arena *arena, const td_port *port, const td_given_input *given,
                            int64_t max_bytes, td_tensor *out) {
  if (out->name) return td_fail(TD_INVALID, "it is given twice");
  TD_TRY(td_check_against_port(port, &given->tensor));
  TD_TRY(td_check_tensor_limit(&given->tensor, max_bytes));
  *out = given->tensor;
  if (given->shared.region) out->data = td_span_data(&given->shared);
  // The client could change the values after they have chosen the program.
  if (given->shared.region && port->decides_shapes &&
      td_shape_elements(&out->shape) <= TD_MAX_DECIDING_ELEMENTS)
    out->data = td_arena_copy(arena, out->data, td_tensor_bytes(out));
  return TD_OK;
}

// The whole body is the only input, whose size gives its one free dimension.
static td_status bind_raw(const td_interface *model, td_bytes body, td_tensor *tensor) {
  *tensor = td_port_usual_tensor(&model->inputs.items[0]);
  if (!td_shape_is_static(&tensor->shape) || td_tensor_bytes(tensor) != body.size)
    *tensor = td_port_tensor(&model->inputs.items[0]);
  int64_t *free_dim = NULL;
  for (int i = 0; i < tensor->shape.rank; i++) {
    if (tensor->shape.dims[i] != TD_FREE_DIM) continue;
    if (free_dim && free_dim != tensor->shape.dims)
      return td_fail(TD_INVALID,
                     "a request without JSON can fill in only one dimension besides the batch");
    *(free_dim = &tensor->shape.dims[i]) = 1;
  }
  TD_TRY(td_check_size(tensor->type, &tensor->shape));
  if (free_dim && td_tensor_bytes(tensor))
    *free_dim = (int64_t)(body.size / td_tensor_bytes(tensor));
  tensor->data = (void *)body.data;
  if (body.size == td_tensor_bytes(tensor)) return TD_OK;
  return td_fail(TD_INVALID, "input \"%s\": it has %zu bytes, but the shape %s needs %zu",
                 tensor->name, body.size, td_shape_format(&tensor->shape).text,
                 td_tensor_bytes(tensor));
}

static td_status bind_inputs(td_arena *arena, const td_interface *model,
                             const td_inference_request *request, int64_t max_bytes,
                             td_binding *out) {
  if (request->is_raw) {
    if (model->inputs.count != 1)
      return td_fail(TD_INVALID, "a request without JSON needs a model with one input");
    TD_TRY(bind_raw(model, request->raw, out->inputs));
    return td_context(td_check_tensor_limit(out->inputs, max_bytes), "input \"%s\"",
                      out->inputs->name);
  }
  for (size_t i = 0; i < request->inputs.count; i++) {
    const td_given_input *given = &request->inputs.items[i];
    size_t index;
    TD_TRY(td_find_port(&model->inputs, "input", given->tensor.name, &index));
    TD_TRY(td_context(
        bind_input(arena, &model->inputs.items[index], given, max_bytes, &out->inputs[index]),
        "input \"%s\"", given->tensor.name));
    if (given->shared.region) out->input_spans[index] = &given->shared;
  }
  return TD_OK;
}

// State that a request gives itself wins, so a client can also keep the state on its own side.
static td_status bind_state(const td_interface *model, const td_inference_request *request,
                            const td_kept_tensor *state, td_tensor *inputs) {
  for (size_t i = 0; i < model->state.count; i++) {
    const td_state_link *link = &model->state.items[i];
    if (inputs[link->input].name) continue;
    if (!request->sequence_id && !model->inputs.items[link->input].is_optional_state)
      return td_fail(TD_INVALID,
                     "the model has state, so a request needs the parameter \"sequence_id\", or "
                     "else input \"%s\"",
                     link->initial.name);
    inputs[link->input] = state ? state[i].tensor : link->initial;
  }
  return TD_OK;
}

// A request of no sequence starts afresh.
static td_status bind_decoder(td_arena *arena, const td_interface *model,
                              const td_kept_tensor *state, td_binding *out) {
  out->is_in_model_layout = TD_NEW_ARRAY(arena, bool, model->inputs.count);
  for (size_t i = 0; i < model->state.count; i++) {
    const td_state_link *link = &model->state.items[i];
    td_tensor *input = &out->inputs[link->input];
    int moved_axis = model->inputs.items[link->input].moved_axis;
    if (input->name) {
      input->shape = td_stored_shape(input->shape, moved_axis);
      out->is_in_model_layout[link->input] = moved_axis;
    } else if (state && link->role != TD_MASK && link->role != TD_POSITIONS) {
      *input = state[i].tensor;
    }
  }
  return td_complete_decoder_inputs(arena, model, state, out);
}

td_status td_store_given_caches(td_arena *arena, const td_interface *model,
                                const td_binding *binding) {
  for (size_t i = 0; binding->is_in_model_layout && i < model->inputs.count; i++) {
    if (!binding->is_in_model_layout[i]) continue;
    int moved_axis = model->inputs.items[i].moved_axis;
    td_tensor given = binding->inputs[i];
    given.shape = td_model_shape(given.shape, moved_axis);
    TD_TRY(td_to_stored_layout(arena, moved_axis, &given));
    binding->inputs[i] = given;
    binding->is_in_model_layout[i] = false;
  }
  return TD_OK;
}

static td_status bind_outputs(td_arena *arena, const td_interface *model,
                              const td_inference_request *request, bool with_state,
                              td_wanted_outputs *out) {
  for (size_t i = 0; i < request->outputs.count; i++) {
    td_wanted_output wanted = request->outputs.items[i];
    TD_TRY(td_find_port(&model->outputs, "output", wanted.name, &wanted.index));
    for (size_t j = 0; j < out->count; j++)
      if (out->items[j].index == wanted.index)
        return td_fail(TD_INVALID, "output \"%s\" is asked for twice", wanted.name);
    TD_PUSH(arena, out, wanted);
  }
  for (size_t i = 0; i < model->outputs.count && !request->outputs.count; i++)
    if (with_state || !td_output_is_internal(model, i))
      TD_PUSH(arena, out,
              (td_wanted_output){model->outputs.items[i].tensor.name, request->wants_binary,
                                 .index = i});
  return TD_OK;
}

td_status td_bind_request(td_arena *arena, const td_interface *model,
                          const td_inference_request *request, const td_kept_tensor *state,
                          int64_t max_tensor_bytes, td_binding *out) {
  *out = (td_binding){TD_NEW_ARRAY(arena, td_tensor, model->inputs.count),
                      TD_NEW_ARRAY(arena, const td_shared_span *, model->inputs.count)};
  TD_TRY(bind_inputs(arena, model, request, max_tensor_bytes, out));
  bool client_keeps_state = false;
  for (size_t i = 0; i < model->state.count && !request->sequence_id; i++) {
    const td_state_link *link = &model->state.items[i];
    client_keeps_state |= link->output != TD_NO_OUTPUT && out->inputs[link->input].name;
  }
  TD_TRY(model->decoder ? bind_decoder(arena, model, state, out)
                        : bind_state(model, request, state, out->inputs));
  for (size_t i = 0; i < model->inputs.count; i++)
    if (!out->inputs[i].name)
      return td_fail(TD_INVALID, "input \"%s\" is missing", model->inputs.items[i].tensor.name);
  return bind_outputs(arena, model, request, client_keeps_state, &out->outputs);
}
