#include "daemon/protocol/inference_request.h"

#include <inttypes.h>
#include <string.h>

#include "base/encoding.h"
#include "daemon/protocol/tensor_json.h"

enum { MAX_SEQUENCE_ID_BYTES = 256 };

typedef struct {
  td_arena *arena;
  td_turn *turn;
  td_cut_json cut;
  td_bytes binary; // what is left of it
  td_inference_request *out;
} decoder;

td_status td_inference_json_bytes(const td_request *request, size_t *out) {
  const char *header = td_request_header(request, TD_JSON_LENGTH_HEADER);
  int64_t length = (int64_t)request->body.size;
  if (header &&
      (!td_parse_int(header, &length) || length < 0 || (uint64_t)length > request->body.size))
    return td_fail(TD_INVALID, TD_JSON_LENGTH_HEADER " is \"%s\", but the body has %zu bytes",
                   header, request->body.size);
  *out = (size_t)length;
  return TD_OK;
}

// Clients that serialise a record write null for what they leave out.
static const cJSON *optional(const cJSON *object, const char *key) {
  const cJSON *member = td_json_find(object, key);
  return cJSON_IsNull(member) ? NULL : member;
}

// `out` is NULL if there are none.
static td_status find_parameters(const cJSON *object, const cJSON **out) {
  *out = optional(object, "parameters");
  return !*out || cJSON_IsObject(*out) ? TD_OK
                                       : td_fail(TD_INVALID, "\"parameters\" must be an object");
}

// These three leave `out` alone if the parameter is absent.
static td_status read_flag(const cJSON *parameters, const char *name, bool *out) {
  const cJSON *flag = optional(parameters, name);
  if (flag) *out = cJSON_IsTrue(flag);
  return !flag || cJSON_IsBool(flag)
             ? TD_OK
             : td_fail(TD_INVALID, "the parameter \"%s\" must be true or false", name);
}

static td_status read_count(const cJSON *parameters, const char *name, int64_t *out) {
  const cJSON *count = optional(parameters, name);
  // Beyond what a double holds exactly, one limit is as good as another.
  if (cJSON_IsNumber(count) && count->valuedouble >= 0x1p53) *out = INT64_C(1) << 53;
  else if (count && (!td_json_as_int(count, out) || *out < 0))
    return td_fail(TD_INVALID, "the parameter \"%s\" must be a whole number of at least 0", name);
  return TD_OK;
}

static td_status read_text(decoder *self, const cJSON *object, const char *name, const char **out) {
  if (!optional(object, name)) return TD_OK;
  TD_TRY(td_json_string(object, name, out));
  *out = td_arena_strdup(self->arena, *out);
  return TD_OK;
}

static td_status read_span(decoder *self, const cJSON *parameters, td_shared_span *out) {
  out->size = -1;
  TD_TRY(read_text(self, parameters, "shared_memory_region", &out->name));
  TD_TRY(read_count(parameters, "shared_memory_byte_size", &out->size));
  TD_TRY(read_count(parameters, "shared_memory_offset", &out->offset));
  if (!out->name == (out->size < 0)) return TD_OK;
  return td_fail(TD_INVALID,
                 "\"shared_memory_region\" and \"shared_memory_byte_size\" must come together");
}

static td_status check_byte_size(const td_tensor *tensor, int64_t size) {
  if ((uint64_t)size == td_tensor_bytes(tensor)) return TD_OK;
  return td_fail(TD_INVALID, "it has %" PRId64 " bytes, but the shape %s needs %zu", size,
                 td_shape_format(&tensor->shape).text, td_tensor_bytes(tensor));
}

static td_status read_list(decoder *self, const cJSON *data, td_tensor *tensor) {
  td_bytes array;
  if (!td_take_cut_array(&self->cut, data, &array))
    return td_fail(TD_INVALID, "\"data\" must be a list");
  // Checked before any memory is set aside: an element takes at least two characters.
  if ((uint64_t)td_shape_elements(&tensor->shape) > array.size / 2)
    return td_fail(TD_INVALID, "\"data\" has too few elements for the shape %s",
                   td_shape_format(&tensor->shape).text);
  TD_TRY(td_arena_alloc_data(self->arena, td_tensor_bytes(tensor), &tensor->data));
  return td_parse_tensor_data(self->turn, array, tensor);
}

static td_status read_input(decoder *self, const cJSON *json, td_given_input *out) {
  const cJSON *parameters, *data = optional(json, "data");
  int64_t binary_size = -1;
  TD_TRY(td_json_as_tensor_info(self->arena, json, &out->tensor));
  TD_TRY(td_check_size(out->tensor.type, &out->tensor.shape));
  TD_TRY(find_parameters(json, &parameters));
  TD_TRY(read_count(parameters, "binary_data_size", &binary_size));
  TD_TRY(read_span(self, parameters, &out->shared));
  if ((data != NULL) + (binary_size >= 0) + (out->shared.name != NULL) != 1)
    return td_fail(TD_INVALID, "it needs exactly one of \"data\", the parameter "
                               "\"binary_data_size\" and the parameter \"shared_memory_region\"");
  if (data) return read_list(self, data, &out->tensor);
  if (out->shared.name) return check_byte_size(&out->tensor, out->shared.size);
  td_bytes bytes;
  TD_TRY(check_byte_size(&out->tensor, binary_size));
  TD_TRY(td_take(&self->binary, (uint64_t)binary_size, &bytes));
  out->tensor.data = (void *)bytes.data;
  return TD_OK;
}

static td_status read_inputs(decoder *self, const cJSON *json) {
  const cJSON *list, *item;
  TD_TRY(td_json_array(json, "inputs", &list));
  cJSON_ArrayForEach (item, list) {
    const char *name;
    td_given_input input = {0};
    TD_TRY(td_context(td_json_string(item, "name", &name), "an input"));
    TD_TRY(td_context(read_input(self, item, &input), "input \"%s\"", name));
    TD_PUSH(self->arena, &self->out->inputs, input);
  }
  return self->binary.size ? td_fail(TD_INVALID, "%zu bytes are left over after the binary inputs",
                                     self->binary.size)
                           : TD_OK;
}

static td_status read_output(decoder *self, const cJSON *json, td_wanted_output *out) {
  const cJSON *parameters;
  TD_TRY(find_parameters(json, &parameters));
  TD_TRY(read_flag(parameters, "binary_data", &out->is_binary));
  TD_TRY(read_count(parameters, "classification", &out->classes));
  TD_TRY(read_span(self, parameters, &out->shared));
  return out->classes && out->shared.name
             ? td_fail(TD_INVALID, "a classification cannot go to shared memory")
             : TD_OK;
}

static td_status read_outputs(decoder *self, const cJSON *json) {
  const cJSON *list = optional(json, "outputs"), *item;
  if (list) TD_TRY(td_json_array(json, "outputs", &list));
  cJSON_ArrayForEach (item, list) {
    const char *name;
    TD_TRY(td_context(td_json_string(item, "name", &name), "an output"));
    td_wanted_output wanted = {td_arena_strdup(self->arena, name), self->out->wants_binary};
    TD_TRY(td_context(read_output(self, item, &wanted), "output \"%s\"", name));
    TD_PUSH(self->arena, &self->out->outputs, wanted);
  }
  return TD_OK;
}

static bool fits_64_bits(const char *digits) {
  static const char largest[] = "18446744073709551615";
  size_t length = strlen(digits);
  return length &&
         (length < strlen(largest) || (length == strlen(largest) && strcmp(digits, largest) <= 0));
}

static td_status read_sequence_id(decoder *self, const cJSON *id, const char **out) {
  int64_t number;
  td_bytes digits = self->cut.sequence_id;
  if (cJSON_IsString(id) && strlen(id->valuestring) <= MAX_SEQUENCE_ID_BYTES) {
    if (*id->valuestring) *out = td_arena_printf(self->arena, "\"%s\"", id->valuestring);
    return TD_OK;
  }
  if (td_json_as_int(id, &number) && number >= 0) {
    if (number) *out = td_arena_printf(self->arena, "%" PRId64, number);
    return TD_OK;
  }
  *out = td_arena_strndup(self->arena, (const char *)digits.data, digits.size);
  if (cJSON_IsNumber(id) && fits_64_bits(*out)) return TD_OK;
  return td_fail(TD_INVALID,
                 "\"sequence_id\" must be an unsigned 64-bit integer, or a string of at most %d "
                 "bytes",
                 MAX_SEQUENCE_ID_BYTES);
}

static td_status read_parameters(decoder *self, const cJSON *json) {
  td_inference_request *out = self->out;
  const cJSON *parameters;
  TD_TRY(find_parameters(json, &parameters));
  TD_TRY(read_flag(parameters, "binary_data_output", &out->wants_binary));
  TD_TRY(read_count(parameters, "priority", &out->priority));
  TD_TRY(read_count(parameters, "timeout", &out->timeout_microseconds));
  TD_TRY(read_flag(parameters, "sequence_start", &out->starts_sequence));
  TD_TRY(read_flag(parameters, "sequence_end", &out->ends_sequence));
  const cJSON *id = optional(parameters, "sequence_id");
  if (id) TD_TRY(read_sequence_id(self, id, &out->sequence_id));
  if (!out->sequence_id && (out->starts_sequence || out->ends_sequence))
    return td_fail(TD_INVALID, "\"sequence_start\" and \"sequence_end\" need a \"sequence_id\"");
  return TD_OK;
}

static td_status read_request(decoder *self, const cJSON *json) {
  TD_TRY(read_text(self, json, "id", &self->out->id));
  TD_TRY(read_parameters(self, json));
  TD_TRY(read_inputs(self, json));
  return read_outputs(self, json);
}

td_status td_decode_inference(td_request *request, td_turn *turn, td_inference_request *out) {
  *out = (td_inference_request){0};
  decoder self = {&request->arena, turn, .binary = request->body, .out = out};
  size_t json_bytes = 0;
  td_bytes text;
  TD_TRY(td_inference_json_bytes(request, &json_bytes));
  if (json_bytes == 0 && td_request_header(request, TD_JSON_LENGTH_HEADER)) {
    *out = (td_inference_request){.wants_binary = true, .is_raw = true, .raw = request->body};
    return TD_OK;
  }
  TD_TRY(td_take(&self.binary, json_bytes, &text));
  TD_TRY(td_convert_to_utf8(self.arena, &text));

  cJSON *json = NULL;
  td_text *rest = &self.cut.rest;
  td_status status = td_cut_json_apart(self.arena, turn, text, &self.cut);
  if (!status) status = td_json_parse((td_bytes){(const uint8_t *)rest->data, rest->size}, &json);
  if (!status) status = read_request(&self, json);
  cJSON_Delete(json);
  td_text_free(rest);
  return status;
}
