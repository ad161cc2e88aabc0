#include "daemon/interface/decoding.h"

#include <inttypes.h>
#include <string.h>

#include "base/checked.h"

typedef struct {
  td_arena *arena;
  int64_t batch, tokens, past;
  const td_tensor *mask; // NULL if the model takes none
} step;

static td_status allocate(td_arena *arena, td_tensor *tensor) {
  TD_TRY(td_check_size(tensor->type, &tensor->shape));
  return td_arena_alloc_data(arena, td_tensor_bytes(tensor), &tensor->data);
}

static int64_t load(const td_tensor *tensor, int64_t index) {
  td_scalar value = td_load_scalar(tensor->type, tensor->data, index);
  return td_is_float(tensor->type) ? value.real != 0 : value.integer;
}

static void store(const td_tensor *tensor, int64_t index, int64_t value) {
  td_store_scalar(tensor->type, tensor->data, index,
                  td_is_float(tensor->type) ? (td_scalar){.real = (double)value}
                                            : (td_scalar){.integer = value});
}

static bool is_matrix(const td_tensor *tensor, int64_t rows, int64_t columns) {
  return tensor && tensor->name && td_shape_equal(&tensor->shape, &TD_SHAPE(rows, columns));
}

static td_status start_cache(const step *self, const td_port *port, td_decoder_role role,
                             td_tensor *out) {
  td_port stored = *port;
  stored.tensor.shape = td_stored_shape(port->tensor.shape, port->moved_axis);
  int length = role == TD_FIXED_CACHE ? -1 : td_length_axis(&stored);
  *out = stored.tensor;
  for (int i = 0; i < out->shape.rank; i++)
    if (out->shape.dims[i] == TD_FREE_DIM) out->shape.dims[i] = i == length ? 0 : self->batch;
  TD_TRY(allocate(self->arena, out));
  memset(out->data, 0, td_tensor_bytes(out));
  return TD_OK;
}

// Fills `count` of the mask's columns, from `first` on, with the last of a matrix or else with
// ones. The matrix has more of them if the model cuts its cache to a window.
static void fill_columns(const td_tensor *mask, int64_t first, int64_t count,
                         const td_tensor *from) {
  int64_t rows = mask->shape.dims[0], columns = mask->shape.dims[1];
  size_t size = td_dtype_bytes(mask->type), bytes = (size_t)count * size;
  int64_t width = from ? from->shape.dims[1] : 0;
  bool is_given = from && width >= count && is_matrix(from, rows, width);
  for (int64_t row = 0; row < rows && count; row++) {
    if (is_given)
      memcpy((char *)mask->data + (size_t)(row * columns + first) * size,
             (const char *)from->data + (size_t)((row + 1) * width - count) * size, bytes);
    for (int64_t i = 0; !is_given && i < count; i++) store(mask, row * columns + first + i, 1);
  }
}

// What was masked stays so. A mask for just the new tokens, as a tokeniser gives it, is appended.
static td_status complete_mask(const step *self, const td_port *port, const td_tensor *earlier,
                               td_tensor *mask) {
  td_tensor given = *mask;
  if (given.name && !(self->past && earlier && is_matrix(&given, self->batch, self->tokens))) {
    if (given.shape.dims[0] == self->batch && given.shape.dims[1] >= self->past + self->tokens)
      return TD_OK;
    return td_fail(TD_INVALID,
                   "input \"%s\": its shape is %s, but there are %" PRId64 " past and %" PRId64
                   " new tokens in a batch of %" PRId64,
                   given.name, td_shape_format(&given.shape).text, self->past, self->tokens,
                   self->batch);
  }
  *mask = (td_tensor){port->tensor.name, port->tensor.type,
                      TD_SHAPE(self->batch, self->past + self->tokens)};
  TD_TRY(allocate(self->arena, mask));
  fill_columns(mask, 0, self->past, earlier);
  fill_columns(mask, self->past, self->tokens, &given);
  return TD_OK;
}

void td_attend_to_all(const td_interface *model, const td_tensor *inputs) {
  for (size_t i = 0; i < model->state.count; i++) {
    const td_tensor *mask = &inputs[model->state.items[i].input];
    if (model->state.items[i].role == TD_MASK) fill_columns(mask, 0, mask->shape.dims[1], NULL);
  }
}

static bool is_attended(const step *self, int64_t row, int64_t column) {
  return !self->mask || load(self->mask, row * (self->past + self->tokens) + column);
}

// Positions go on from the last, or else count the tokens that the mask lets through.
static void number_row(const step *self, int64_t row, const td_tensor *earlier,
                       const td_tensor *positions) {
  int64_t next = 0, sample = row % self->batch;
  int64_t width = earlier ? earlier->shape.dims[earlier->shape.rank - 1] : 0;
  if (self->past && width && (row + 1) * width <= td_shape_elements(&earlier->shape) &&
      is_attended(self, sample, self->past - 1))
    next = td_wrapping_add(load(earlier, (row + 1) * width - 1), 1);
  else
    for (int64_t i = 0; i < self->past; i++) next += is_attended(self, sample, i);
  for (int64_t i = 0; i < self->tokens; i++) {
    bool counts = is_attended(self, sample, self->past + i);
    store(positions, row * self->tokens + i, counts ? next : 1); // 1 is what transformers gives
    next = td_wrapping_add(next, counts);
  }
}

static td_status make_positions(step self, const td_port *port, const td_tensor *earlier,
                                td_tensor *out) {
  *out = port->tensor;
  int rank = out->shape.rank;
  for (int i = 0; i < rank - 1; i++)
    if (out->shape.dims[i] == TD_FREE_DIM) out->shape.dims[i] = i == rank - 2 ? self.batch : 1;
  out->shape.dims[rank - 1] = self.tokens;
  TD_TRY(allocate(self.arena, out));
  // A vector has the places in the cache, which padding takes up too.
  if (rank == 1 || !is_matrix(self.mask, self.batch, self.past + self.tokens)) self.mask = NULL;
  for (int64_t row = 0; row * self.tokens < td_shape_elements(&out->shape); row++)
    number_row(&self, row, earlier, out);
  return TD_OK;
}

// The longest of the growing caches, which must be for as many sequences as the tokens are.
static td_status measure_past(const td_interface *model, const td_tensor *inputs, step *self) {
  for (size_t i = 0; i < model->state.count; i++) {
    const td_port *port = &model->inputs.items[model->state.items[i].input];
    const td_tensor *cache = &inputs[model->state.items[i].input];
    if (!port->moved_axis || !cache->name || cache->shape.dims[0] <= self->past) continue;
    td_shape declared = td_stored_shape(port->tensor.shape, port->moved_axis);
    for (int axis = 1; axis < declared.rank; axis++)
      if (declared.dims[axis] == TD_FREE_DIM && cache->shape.dims[axis] != self->batch)
        return td_fail(TD_INVALID,
                       "the tokens have a batch of %" PRId64 ", but \"%s\" has %" PRId64,
                       self->batch, cache->name, cache->shape.dims[axis]);
    self->past = cache->shape.dims[0];
  }
  return TD_OK;
}

static void choose_branch(const td_port *port, td_binding *binding, td_tensor *branch) {
  if (branch->name) binding->has_past = *(const uint8_t *)branch->data;
  *branch = port->tensor;
  branch->data = td_branch_value(binding->has_past);
}

td_status td_complete_decoder_inputs(td_arena *arena, const td_interface *model,
                                     const td_kept_tensor *state, td_binding *binding) {
  const td_decoder *decoder = model->decoder;
  const td_port *ports = model->inputs.items;
  td_tensor *inputs = binding->inputs;
  const td_tensor *tokens = &inputs[decoder->tokens];
  if (!tokens->name)
    return td_fail(TD_INVALID, "input \"%s\" is missing", ports[decoder->tokens].tensor.name);
  step self = {arena, tokens->shape.dims[0], tokens->shape.dims[1]};
  if (!td_tensor_bytes(tokens))
    return td_fail(TD_INVALID, "input \"%s\" has no tokens", tokens->name);
  TD_TRY(measure_past(model, inputs, &self));
  binding->has_past = self.past;
  if (decoder->branch >= 0)
    choose_branch(&ports[decoder->branch], binding, &inputs[decoder->branch]);
  if (!binding->has_past) self.past = 0;
  binding->positions = self.past + self.tokens;
  // A cache that the client gave may be any other than the sequence's.
  if (binding->is_in_model_layout[decoder->cache]) state = NULL;

  for (size_t i = 0; i < model->state.count; i++) {
    const td_state_link *link = &model->state.items[i];
    td_tensor *input = &inputs[link->input];
    if (link->role == TD_MASK) {
      TD_TRY(complete_mask(&self, &ports[link->input], state ? &state[i].tensor : NULL, input));
      self.mask = input;
    } else if (!input->name && link->output != TD_NO_OUTPUT && !binding->has_past) {
      // Beside a past it stays missing, since an empty one would give wrong answers.
      TD_TRY(start_cache(&self, &ports[link->input], link->role, input));
    }
  }
  for (size_t i = 0; i < model->state.count; i++) {
    const td_state_link *link = &model->state.items[i];
    if (link->role == TD_POSITIONS && !inputs[link->input].name)
      TD_TRY(make_positions(self, &ports[link->input], state ? &state[i].tensor : NULL,
                            &inputs[link->input]));
  }
  return TD_OK;
}

static td_status out_of_positions(const td_binding *binding, const char *limit, int64_t most) {
  return td_fail(TD_INVALID, TD_OUT_OF_POSITIONS ": it would have %" PRId64 ", but %s %" PRId64,
                 binding->positions, limit, most);
}

td_status td_check_positions(const td_binding *binding, int64_t most) {
  if (!most || binding->positions <= most) return TD_OK;
  return out_of_positions(binding, "max_positions is", most);
}

// Whether the program takes inputs like these that come to `positions`: one more token after a
// past, or else a prompt of that many.
static bool takes_length(const td_interface *model, const td_program *program, td_tensor *inputs,
                         bool has_past, int64_t positions) {
  int64_t tokens = has_past ? 1 : positions;
  inputs[model->decoder->tokens].shape.dims[1] = tokens;
  for (size_t i = 0; i < model->state.count; i++) {
    const td_state_link *link = &model->state.items[i];
    td_shape *shape = &inputs[link->input].shape;
    if (link->role == TD_GROWING_CACHE) shape->dims[0] = positions - tokens;
    if (link->role == TD_MASK) shape->dims[1] = positions;
    if (link->role == TD_POSITIONS) shape->dims[shape->rank - 1] = tokens;
  }
  td_status refusal = td_program_check_shapes(program, inputs, NULL);
  bool takes = !refusal;
  td_status_free(refusal);
  return takes;
}

td_status td_explain_length(const td_interface *model, const td_program *program,
                            const td_binding *binding, td_status failure) {
  td_arena arena = {0};
  td_tensor *inputs = td_arena_copy(&arena, binding->inputs, model->inputs.count * sizeof *inputs);
  int64_t taken = 2, refused = binding->positions;
  bool is_too_long = taken < refused &&
                     takes_length(model, program, inputs, binding->has_past, taken) &&
                     !takes_length(model, program, inputs, binding->has_past, refused);
  while (is_too_long && taken + 1 < refused) {
    int64_t middle = taken + (refused - taken) / 2;
    *(takes_length(model, program, inputs, binding->has_past, middle) ? &taken : &refused) = middle;
  }
  td_arena_release(&arena);
  if (!is_too_long) return failure;
  td_status_free(failure);
  return out_of_positions(binding, "the model has", taken);
}
