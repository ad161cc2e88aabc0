#include "jit/decoder.h"

#include <string.h>

#include "base/memory.h"

const char *const td_decoder_program_names[] = {
    [TD_FIRST_PROGRAM] = "first", [TD_STEP_PROGRAM] = "step"};

static const struct {
  const char *name;
  td_decoder_role role;
} named_inputs[] = {
    {"input_ids", TD_TOKENS},
    {"decoder_input_ids", TD_TOKENS},
    {"inputs_embeds", TD_TOKENS},
    {"attention_mask", TD_MASK},
    {"decoder_attention_mask", TD_MASK},
    {"position_ids", TD_POSITIONS},
    {"cache_position", TD_POSITIONS},
    {"use_cache_branch", TD_BRANCH},
    {"encoder_hidden_states", TD_FROM_ENCODER},
    {"encoder_attention_mask", TD_FROM_ENCODER},
};

// What follows "past_key_values" or "past" in a cache's name; otherwise NULL.
static const char *cache_suffix(const char *name) {
  static const char *const prefixes[] = {"past_key_values", "past"};
  for (size_t i = 0; i < TD_COUNT(prefixes); i++)
    if (td_starts_with(name, prefixes[i])) return name + strlen(prefixes[i]);
  return NULL;
}

int td_present_of(const td_description *model, size_t input) {
  static const char prefix[] = "present";
  const char *suffix = cache_suffix(model->inputs.items[input].tensor.name);
  for (size_t i = 0; suffix && i < model->outputs.count; i++) {
    const char *name = model->outputs.items[i].tensor.name;
    if (td_starts_with(name, prefix) && td_streq(name + strlen(prefix), suffix)) return (int)i;
  }
  return -1;
}

// An input of another form than the usual one is left to the client.
static bool can_play(const td_port *port, td_decoder_role role) {
  const td_shape *shape = &port->tensor.shape;
  switch (role) {
  case TD_TOKENS: return shape->rank >= 2;
  case TD_MASK: return shape->rank == 2;
  case TD_POSITIONS: return shape->rank >= 1;
  case TD_BRANCH:
    return td_is_bool(port->tensor.type) && td_shape_is_static(shape) &&
           td_shape_elements(shape) == 1;
  default: return true;
  }
}

static td_decoder_role role_by_name(const td_port *port) {
  for (size_t i = 0; i < TD_COUNT(named_inputs) && !port->any_rank; i++)
    if (td_streq(port->tensor.name, named_inputs[i].name) && can_play(port, named_inputs[i].role))
      return named_inputs[i].role;
  return TD_OTHER_INPUT;
}

// Such a model has the encoder within it, whose inputs have the plain names.
static bool names_its_decoder(const td_description *model) {
  for (size_t i = 0; i < model->inputs.count; i++)
    if (td_streq(model->inputs.items[i].tensor.name, "decoder_input_ids")) return true;
  return false;
}

static td_decoder_role role_among(const td_description *model, const td_port *port) {
  td_decoder_role role = role_by_name(port);
  bool is_encoders = (role == TD_TOKENS || role == TD_MASK) && names_its_decoder(model) &&
                     !td_starts_with(port->tensor.name, "decoder_");
  return is_encoders ? TD_FROM_ENCODER : role;
}

static bool is_merged(const td_description *model) {
  for (size_t i = model->inputs.count; i--;)
    if (role_by_name(&model->inputs.items[i]) == TD_BRANCH) return true;
  return false;
}

int td_length_axis(const td_port *cache) {
  const td_shape *shape = &cache->tensor.shape;
  if (cache->moved_axis) return 0;
  for (int axis = shape->rank - 2; axis > 0; axis--)
    if (shape->dims[axis] == TD_FREE_DIM) return axis;
  return shape->rank > 1 && shape->dims[shape->rank - 1] == TD_FREE_DIM ? shape->rank - 1 : -1;
}

td_decoder_role td_role_of(const td_description *model, size_t input) {
  const td_port *port = &model->inputs.items[input];
  const char *suffix = cache_suffix(port->tensor.name);
  if (port->moved_axis) return TD_GROWING_CACHE;
  if (!suffix || port->any_rank) return role_among(model, port);
  bool is_paired = td_present_of(model, input) >= 0;
  if (strstr(suffix, ".encoder.") || strstr(suffix, "_cross"))
    return is_paired && is_merged(model) ? TD_CROSS_CACHE : TD_FROM_ENCODER;
  if (!is_paired) return TD_OTHER_INPUT;
  return td_length_axis(port) < 0 ? TD_FIXED_CACHE : TD_GROWING_CACHE;
}

int td_find_role(const td_description *model, td_decoder_role role) {
  for (size_t i = 0; i < model->inputs.count; i++)
    if (td_role_of(model, i) == role) return (int)i;
  return -1;
}

bool td_is_decoder(const td_description *model) {
  for (size_t i = 0; i < model->inputs.count; i++)
    if (model->inputs.items[i].moved_axis) return true;
  return false;
}

static void store_length_first(td_port *past, td_port *present) {
  int axis = td_length_axis(past);
  past->moved_axis = present->moved_axis = axis;
  past->tensor.shape = present->tensor.shape = td_stored_shape(past->tensor.shape, axis);
  past->usual.rank = 0;
  present->any_rank = false;
}

td_status td_describe_as_decoder(td_description *model) {
  if (td_find_role(model, TD_GROWING_CACHE) < 0)
    return td_fail(TD_INVALID, "the model has no input past_key_values.* with a free length and an "
                               "output present.* to match: export it with its past");
  if (td_find_role(model, TD_TOKENS) < 0)
    return td_fail(TD_INVALID, "the model has no input input_ids or inputs_embeds");
  for (size_t i = 0; i < model->inputs.count; i++) {
    td_port *port = &model->inputs.items[i];
    td_decoder_role role = td_role_of(model, i);
    if (role == TD_BRANCH) port->decides_shapes = true;
    if (role == TD_GROWING_CACHE)
      store_length_first(port, &model->outputs.items[td_present_of(model, i)]);
  }
  return TD_OK;
}

td_shape td_stored_shape(td_shape shape, int moved_axis) {
  td_shape stored = shape;
  for (int i = 0; i <= moved_axis; i++) stored.dims[i] = shape.dims[i ? i - 1 : moved_axis];
  return stored;
}

td_shape td_model_shape(td_shape stored, int moved_axis) {
  td_shape shape = stored;
  for (int i = 0; i <= moved_axis; i++) shape.dims[i ? i - 1 : moved_axis] = stored.dims[i];
  return shape;
}

// Transposes the matrix whose rows are the axes [0, split) and whose columns are [split, end).
static td_status transpose(td_arena *arena, td_tensor *tensor, int split, int end) {
  const char *from = tensor->data;
  size_t bytes = td_tensor_bytes(tensor), rows = 1, columns = 1;
  TD_TRY(td_arena_alloc_data(arena, bytes, &tensor->data));
  if (!bytes) return TD_OK;
  for (int i = 0; i < end; i++) *(i < split ? &rows : &columns) *= (size_t)tensor->shape.dims[i];
  size_t cell = bytes / rows / columns;
  for (size_t row = 0; row < rows; row++)
    for (size_t column = 0; column < columns; column++, from += cell)
      memcpy((char *)tensor->data + (column * rows + row) * cell, from, cell);
  return TD_OK;
}

td_status td_to_stored_layout(td_arena *arena, int moved_axis, td_tensor *tensor) {
  TD_TRY(transpose(arena, tensor, moved_axis, moved_axis + 1));
  tensor->shape = td_stored_shape(tensor->shape, moved_axis);
  return TD_OK;
}

td_status td_to_model_layout(td_arena *arena, int moved_axis, td_tensor *tensor) {
  TD_TRY(transpose(arena, tensor, moved_axis > 0, moved_axis ? moved_axis + 1 : 0));
  tensor->shape = td_model_shape(tensor->shape, moved_axis);
  return TD_OK;
}

void *td_branch_value(bool has_past) {
  static const uint8_t values[] = {false, true};
  return (void *)&values[has_past];
}

// The axes [first, end) get the extent, where they are free.
static void fix_axes(td_shape *shape, int first, int end, int64_t extent) {
  for (int axis = first; axis < end && axis < shape->rank; axis++)
    if (shape->dims[axis] == TD_FREE_DIM) shape->dims[axis] = extent;
}

static void fix_for_step(td_shape *shape, td_decoder_role role) {
  switch (role) {
  case TD_OTHER_INPUT:
  case TD_BRANCH: break;
  case TD_TOKENS: fix_axes(shape, 0, 2, 1); break;
  case TD_GROWING_CACHE: fix_axes(shape, 1, shape->rank, 1); break;
  case TD_POSITIONS:
  case TD_FIXED_CACHE: fix_axes(shape, 0, shape->rank, 1); break;
  default: fix_axes(shape, 0, 1, 1);
  }
}

td_tensor *td_decoder_signature(td_arena *arena, const td_description *model,
                                td_decoder_program program) {
  if (!td_is_decoder(model)) return NULL;
  td_tensor *signature = td_general_signature(arena, model);
  for (size_t i = 0; i < model->inputs.count; i++) {
    td_decoder_role role = td_role_of(model, i);
    if (program == TD_STEP_PROGRAM) fix_for_step(&signature[i].shape, role);
    else if (role == TD_BRANCH) signature[i].data = td_branch_value(false);
  }
  return td_is_general_signature(model, signature) ? NULL : signature;
}

bool td_is_decoder_signature(const td_description *model, const td_tensor *signature,
                             td_decoder_program program) {
  td_arena arena = {0};
  const td_tensor *own = td_decoder_signature(&arena, model, program);
  bool is = own && td_signatures_are_equal(signature, own, model->inputs.count);
  td_arena_release(&arena);
  return is;
}

bool td_step_omits(const td_port *output) { return strstr(output->tensor.name, "attentions"); }

void td_fill_in_decoder_shapes(const td_description *model, td_decoder_sizes sizes,
                               td_tensor *inputs) {
  td_shape *tokens = &inputs[td_find_role(model, TD_TOKENS)].shape;
  int branch = td_find_role(model, TD_BRANCH);
  if (branch >= 0 && inputs[branch].data && !*(const uint8_t *)inputs[branch].data) sizes.past = 0;
  fix_axes(tokens, 0, 1, sizes.batch);
  fix_axes(tokens, 1, 2, sizes.tokens);
  for (size_t i = 0; i < model->inputs.count; i++) {
    td_shape *shape = &inputs[i].shape;
    td_decoder_role role = td_role_of(model, i);
    if (role == TD_GROWING_CACHE) fix_axes(shape, 0, 1, sizes.past);
    else if (role == TD_MASK) fix_axes(shape, 1, 2, sizes.past + tokens->dims[1]);
    else if (role == TD_POSITIONS) fix_axes(shape, shape->rank - 1, shape->rank, tokens->dims[1]);
    else fix_axes(shape, 1, shape->rank, sizes.encoded);
    fix_axes(shape, 0, shape->rank, tokens->dims[0]);
  }
}
