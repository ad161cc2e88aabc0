// tensorctl infer.
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/map.h"
#include "base/npy.h"
#include "clients/c/tensors.h"
#include "clients/tensorctl/predict.h"
#include "clients/tensorctl/request.h"

enum { SHOWN_ELEMENTS = 10, SHOWN_DIGITS = 6 };

static td_status save_outputs(td_invocation *self, const tensord_result *result) {
  td_map used = {0};
  TD_TRY(td_make_folders(self->output_folder));
  for (size_t i = 0; i < result->output_count; i++) {
    td_tensor output;
    TD_TRY(td_private_tensor(&result->outputs[i], &output));
    // A name from the model must not lead out of the folder, or onto another output's file.
    char *stem = td_arena_strdup(&self->arena, output.name);
    for (char *slash = stem; (slash = strchr(slash, '/'));) *slash = '_';
    while (td_map_get_name(&used, stem)) stem = td_arena_printf(&self->arena, "%s_", stem);
    td_map_put_name(&self->arena, &used, stem, stem);
    TD_TRY(td_npy_write(td_arena_printf(&self->arena, "%s/%s.npy", self->output_folder, stem),
                        &output));
  }
  return TD_OK;
}

// As JSON, with every digit that the type holds.
static void print_element(td_text *out, const td_tensor *tensor, int64_t index, bool as_json) {
  td_scalar value = td_load_scalar(tensor->type, tensor->data, index);
  int all_digits = tensor->type.bits == 64 ? 17 : 9;
  if (td_is_bool(tensor->type)) td_text_puts(out, value.integer ? "true" : "false");
  else if (!td_is_float(tensor->type))
    td_text_printf(out, td_is_signed(tensor->type) ? "%" PRId64 : "%" PRIu64, value.integer);
  else if (as_json && !isfinite(value.real)) td_text_puts(out, "null");
  else td_text_printf(out, "%.*g", as_json ? all_digits : SHOWN_DIGITS, value.real);
}

static void print_numbers(const td_tensor *tensor) {
  td_text line = {0};
  int64_t count = td_shape_elements(&tensor->shape);
  for (int64_t i = 0; i < td_min64(count, SHOWN_ELEMENTS); i++) {
    td_text_puts(&line, "  ");
    print_element(&line, tensor, i, false);
  }
  printf("%s: %s%s\n%s%s\n", tensor->name, td_dtype_name(tensor->type),
         td_shape_format(&tensor->shape).text, td_text_string(&line),
         count > SHOWN_ELEMENTS ? "  ..." : "");
  td_text_free(&line);
}

static cJSON *numbers_as_json(const td_tensor *tensor) {
  td_text data = {0};
  td_text_puts(&data, "[");
  for (int64_t i = 0, count = td_shape_elements(&tensor->shape); i < count; i++) {
    if (i) td_text_puts(&data, ", ");
    print_element(&data, tensor, i, true);
  }
  td_text_puts(&data, "]");
  cJSON *json = td_json_new_tensor_info(tensor);
  cJSON_AddRawToObject(json, "data", data.data);
  td_text_free(&data);
  return json;
}

// The classes of a batch come as one row for each item.
static size_t row_count(const tensord_tensor *top) { return top->rank > 1 ? top->shape[0] : 1; }

static void print_classes(const tensord_tensor *top) {
  const tensord_class *next = top->data;
  for (size_t row = 0, rows = row_count(top); row < rows; row++) {
    if (rows > 1) printf("%s[%zu]:\n", top->name, row);
    else printf("%s:\n", top->name);
    for (size_t i = 0; i < tensord_elements(top) / rows; i++, next++)
      printf("  %" PRId64 ": %.15g%s%s\n", next->index, next->value, next->label ? "  " : "",
             next->label ? next->label : "");
  }
}

static cJSON *classes_as_json(const tensord_tensor *top) {
  const tensord_class *next = top->data;
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "name", top->name);
  cJSON *list = cJSON_AddArrayToObject(json, "top");
  for (size_t row = 0, rows = row_count(top); row < rows; row++) {
    cJSON *classes = cJSON_CreateArray();
    cJSON_AddItemToArray(list, classes);
    for (size_t i = 0; i < tensord_elements(top) / rows; i++, next++) {
      cJSON *class = td_json_append_object(classes);
      td_json_add_int(class, "index", next->index);
      cJSON_AddNumberToObject(class, "value", next->value);
      td_json_add_string(class, "label", next->label);
    }
  }
  return json;
}

// Adds it to `list`, or with none, prints it.
static td_status show_output(const tensord_tensor *output, cJSON *list) {
  td_tensor numbers;
  bool is_top = output->type == TENSORD_CLASS;
  if (!is_top) TD_TRY(td_private_tensor(output, &numbers));
  if (list)
    cJSON_AddItemToArray(list, is_top ? classes_as_json(output) : numbers_as_json(&numbers));
  else if (is_top) print_classes(output);
  else print_numbers(&numbers);
  return TD_OK;
}

static td_status show_result(td_invocation *self, const tensord_result *result, double ms) {
  cJSON *json = self->json ? cJSON_CreateObject() : NULL;
  cJSON *list = json ? cJSON_AddArrayToObject(json, "outputs") : NULL;
  td_status status = TD_OK;
  for (size_t i = 0; !status && i < result->output_count; i++)
    status = show_output(&result->outputs[i], list);
  if (json) {
    td_json_add_string(json, "version", result->version);
    cJSON_AddNumberToObject(json, "latency_ms", ms);
    td_print_json(json);
  } else if (fflush(stdout) == 0) {
    fprintf(stderr, "latency: %.3f ms\n", ms);
  } else if (!status) {
    status = td_fail_errno("cannot write the output");
  }
  return status;
}

static td_status run_timed(td_invocation *self, const tensord_request *request,
                           tensord_result *result, double *ms) {
  int64_t start = td_now_ns();
  tensord_code code = tensord_infer(self->client, request, result);
  *ms = td_seconds_since(start) * 1e3;
  return td_called(self->client, code);
}

static td_status count_labels(td_invocation *self, int64_t *out) {
  cJSON *status;
  TD_TRY(td_fetch_status(self, &status));
  const cJSON *model = td_json_find(td_json_find(status, "models"), self->words.items[0]);
  *out = (int64_t)td_number_of(model, "labels");
  cJSON_Delete(status);
  return TD_OK;
}

// The config's labels name no output, and on a detector's boxes they would be nonsense. A model's
// only output must be the one that is meant, so there it is enough that each class has a label.
static bool labels_fit(int64_t labels, const tensord_tensor *whole, const tensord_tensor *top,
                       bool is_only_output) {
  if (!tensord_elements(top)) return true;
  int64_t classes = (int64_t)(tensord_elements(whole) / row_count(top));
  if (labels == classes || (whole->rank && labels == whole->shape[whole->rank - 1])) return true;
  bool has_spare_labels = is_only_output && labels > classes;
  td_log(TD_LOG_WARNING, "there are %" PRId64 " labels for the %" PRId64 " elements of %s, so %s",
         labels, classes, top->name, has_spare_labels ? "it takes the first" : "they are left off");
  return has_spare_labels;
}

static const tensord_class *without_labels(td_arena *arena, const tensord_tensor *top) {
  const tensord_class *given = top->data;
  tensord_class *out = TD_NEW_ARRAY(arena, tensord_class, tensord_elements(top));
  for (size_t i = 0; i < tensord_elements(top); i++)
    out[i] = (tensord_class){.value = given[i].value, .index = given[i].index};
  return out;
}

// The daemon has the labels, and sends either an output or its classes. So where there are labels,
// `result` comes with the whole outputs, whose shapes say which of them the labels fit.
static td_status run_for_classes(td_invocation *self, td_model_request *model, int64_t labels,
                                 tensord_result *result, double *ms) {
  size_t whole_count = result->output_count;
  tensord_tensor *wholes = TD_NEW_ARRAY(&self->arena, tensord_tensor, whole_count);
  for (size_t i = 0; i < whole_count; i++) {
    wholes[i] = result->outputs[i];
    wholes[i].name = td_arena_strdup(&self->arena, wholes[i].name);
  }
  for (size_t i = 0; i < model->output_count; i++) model->outputs[i].top = (int)self->top;
  model->request.outputs = model->outputs;
  model->request.output_count = model->output_count;
  TD_TRY(run_timed(self, &model->request, result, ms));

  tensord_tensor *tops = TD_NEW_ARRAY(&self->arena, tensord_tensor, result->output_count);
  for (size_t i = 0; i < result->output_count; i++) {
    tops[i] = result->outputs[i];
    for (size_t j = 0; labels && j < whole_count; j++)
      if (td_streq(wholes[j].name, tops[i].name) &&
          !labels_fit(labels, &wholes[j], &tops[i], whole_count == 1))
        tops[i].data = without_labels(&self->arena, &tops[i]);
  }
  result->outputs = tops;
  return TD_OK;
}

td_status td_command_infer(td_invocation *self) {
  if (td_is_given_a_picture(self)) return td_infer_on_picture(self);
  td_model_request model;
  tensord_result result = {0};
  double ms = 0;
  TD_TRY(td_prepare_request(self, false, &model));
  int64_t labels = 0;
  if (self->top) TD_TRY(count_labels(self, &labels));
  if (self->output_folder || !self->top || labels)
    TD_TRY(run_timed(self, &model.request, &result, &ms));
  if (self->output_folder) TD_TRY(save_outputs(self, &result));
  if (self->top) TD_TRY(run_for_classes(self, &model, labels, &result, &ms));
  return show_result(self, &result, ms);
}
