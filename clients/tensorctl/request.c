#include "clients/tensorctl/request.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "base/npy.h"
#include "clients/c/client.h"
#include "clients/c/tensors.h"

enum { POLL_MICROSECONDS = 20000 };

typedef TD_LIST(td_tensor) tensors;

td_status td_await_model(td_invocation *self) {
  for (bool has_said = !isatty(STDERR_FILENO);; has_said = true) {
    cJSON *status;
    TD_TRY(td_fetch_status(self, &status));
    const cJSON *model = td_json_find(td_json_find(status, "models"), self->words.items[0]);
    bool is_loading = td_streq(td_text_of(model, "state"), "LOADING");
    cJSON_Delete(status);
    if (!is_loading) return TD_OK;
    if (!has_said) td_log(TD_LOG_INFO, "waiting for %s to load", self->words.items[0]);
    usleep(POLL_MICROSECONDS);
  }
}

uint64_t td_new_sequence_id(void) { return td_hash_mix(getpid(), td_now_ns()) | 1; }

static bool has_input(const tensors *inputs, const char *name) {
  return td_find_tensor(inputs->items, inputs->count, name) >= 0;
}

static td_status read_files(td_invocation *self, tensors *inputs) {
  for (size_t i = 1; i < self->words.count; i++) {
    const char *word = self->words.items[i];
    const char *equals = access(word, F_OK) ? strchr(word, '=') : NULL;
    td_tensor input;
    TD_TRY(td_npy_read(&self->arena, equals ? equals + 1 : word, &input));
    input.name = td_arena_strndup(&self->arena, word, equals ? (size_t)(equals - word) : 0);
    TD_PUSH(&self->arena, inputs, input);
  }
  return TD_OK;
}

static td_status name_files(td_arena *arena, const tensord_model *model, tensors *inputs) {
  for (size_t i = 0, next = 0; i < inputs->count; i++) {
    for (; !*inputs->items[i].name; next++) {
      if (next == model->input_count)
        return td_fail(TD_INVALID, "there are more files than the model has inputs");
      if (!has_input(inputs, model->inputs[next].name))
        inputs->items[i].name = td_arena_strdup(arena, model->inputs[next].name);
    }
  }
  return TD_OK;
}

// That of one of the model's specialisations, or else 1 for each free dimension.
static td_status guess_shape(const cJSON *specialised, td_tensor *input) {
  const cJSON *known = cJSON_GetObjectItemCaseSensitive(specialised, input->name);
  if (known) TD_TRY(td_json_as_shape(known, &input->shape));
  for (int i = 0; i < input->shape.rank; i++)
    if (input->shape.dims[i] == TD_FREE_DIM) input->shape.dims[i] = 1;
  td_log(TD_LOG_INFO, "%s has free dimensions and no --shape: using %s", input->name,
         td_shape_format(&input->shape).text);
  return TD_OK;
}

static td_status make_up_input(td_arena *arena, const tensord_tensor *port, const char *shape,
                               const cJSON *specialised, tensors *inputs) {
  td_tensor input;
  TD_TRY(td_private_tensor(port, &input));
  input.name = td_arena_strdup(arena, port->name);
  if (shape) TD_TRY(td_shape_parse(shape, &input.shape));
  if (!td_shape_is_static(&input.shape)) TD_TRY(guess_shape(specialised, &input));
  TD_TRY(td_check_size(input.type, &input.shape));
  TD_TRY(td_arena_alloc_data(arena, td_tensor_bytes(&input), &input.data));
  // Wide integers are indices, masks or extents, for which 1 is the likeliest to be valid.
  for (int64_t i = 0, count = td_shape_elements(&input.shape); i < count; i++)
    td_store_scalar(input.type, input.data, i,
                    td_is_float(input.type) ? (td_scalar){.real = drand48()}
                    : input.type.bits == 8  ? (td_scalar){lrand48()}
                                            : (td_scalar){1});
  TD_PUSH(arena, inputs, input);
  return TD_OK;
}

static td_status make_up_shaped_input(td_arena *arena, const tensord_model *model,
                                      const char *option, tensors *inputs) {
  const char *equals = strrchr(option, '=');
  if (!equals) td_exit_usage("--shape takes INPUT=1x3x224x224, not %s", option);
  const char *name = td_arena_strndup(arena, option, (size_t)(equals - option));
  if (has_input(inputs, name))
    return td_fail(TD_INVALID, "the input has a file or a shape already");
  for (size_t i = 0; i < model->input_count; i++)
    if (td_streq(model->inputs[i].name, name))
      return make_up_input(arena, &model->inputs[i], equals + 1, NULL, inputs);
  return td_fail(TD_INVALID, "the model has no such input");
}

static bool is_optional(const cJSON *config, size_t input) {
  const cJSON *port = cJSON_GetArrayItem(td_json_find(config, "input"), (int)input);
  return cJSON_IsTrue(td_json_find(port, "optional"));
}

static td_status make_up_inputs(td_invocation *self, const tensord_model *model,
                                const cJSON *config, const cJSON *specialised, tensors *inputs) {
  for (size_t i = 0; i < self->shapes.count; i++)
    TD_TRY(td_context(make_up_shaped_input(&self->arena, model, self->shapes.items[i], inputs),
                      "--shape %s", self->shapes.items[i]));
  // Shapes from two sources need not go together.
  if (inputs->count) specialised = NULL;
  for (size_t i = 0; i < model->input_count; i++)
    if (!has_input(inputs, model->inputs[i].name) && !is_optional(config, i))
      TD_TRY(make_up_input(&self->arena, &model->inputs[i], NULL, specialised, inputs));
  return TD_OK;
}

static const cJSON *first_specialised(const cJSON *status, const char *model) {
  const char *path[] = {"models", model, "shapes", "specialised"};
  for (size_t i = 0; i < TD_COUNT(path); i++)
    status = cJSON_GetObjectItemCaseSensitive(status, path[i]);
  return cJSON_GetArrayItem(status, 0);
}

static td_status fetch_config(td_invocation *self, const char *model, cJSON **out) {
  const char *path, *reply;
  TD_TRY(td_model_path(&self->arena, "/v2/models/", model, NULL, "/config", &path));
  TD_TRY(td_called(self->client, tensord_get(self->client, path, &reply)));
  return td_json_parse(td_bytes_of(reply), out);
}

td_status td_prepare_request(td_invocation *self, bool make_up, td_model_request *out) {
  const char *name = self->words.items[0];
  tensors inputs = {0};
  tensord_model model = {0};
  TD_TRY(read_files(self, &inputs));
  TD_TRY(td_await_model(self));
  cJSON *status = NULL, *config = NULL; // fetched first, since the client's next call ends `model`
  if (make_up) TD_TRY(td_fetch_status(self, &status));
  td_status failure = make_up ? fetch_config(self, name, &config) : TD_OK;
  if (!failure) failure = td_called(self->client, tensord_describe(self->client, name, &model));
  if (!failure) failure = name_files(&self->arena, &model, &inputs);
  if (!failure && make_up)
    failure = make_up_inputs(self, &model, config, first_specialised(status, name), &inputs);
  cJSON_Delete(config);
  cJSON_Delete(status);
  TD_TRY(failure);

  tensord_tensor *given = TD_NEW_ARRAY(&self->arena, tensord_tensor, inputs.count);
  for (size_t i = 0; i < inputs.count; i++) given[i] = td_public_tensor(&inputs.items[i]);
  out->request = (tensord_request){name,
                                   given,
                                   inputs.count,
                                   .sequence_id = model.has_state ? td_new_sequence_id() : 0,
                                   .sequence_start = model.has_state,
                                   .sequence_end = model.has_state};
  out->outputs = TD_NEW_ARRAY(&self->arena, tensord_wanted, model.output_count);
  out->output_count = model.output_count;
  for (size_t i = 0; i < model.output_count; i++)
    out->outputs[i].name = td_arena_strdup(&self->arena, model.outputs[i].name);
  return TD_OK;
}
