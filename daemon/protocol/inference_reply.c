#include "daemon/protocol/inference_reply.h"

#include <inttypes.h>

#include "daemon/inference/classification.h"
#include "daemon/protocol/tensor_json.h"

enum { RANKED_PER_PRINTED = 8 };

typedef struct {
  td_spool json;
  td_body_parts binary; // follows the JSON
  size_t printed_bytes; // of those, which are otherwise the outputs themselves
} encoder;

static void begin_output(td_text *json, const char *name, const char *type, const td_shape *shape) {
  td_text_puts(json, "{\"name\":");
  td_json_quote(json, name);
  td_text_printf(json, ",\"datatype\":\"%s\",\"shape\":%s", type, td_shape_format(shape).text);
}

static void add_binary(encoder *self, const td_bytes *parts, size_t count) {
  size_t size = 0;
  for (size_t i = 0; i < count; i++) {
    TD_PUSH(self->json.arena, &self->binary, parts[i]);
    size += parts[i].size;
  }
  td_text_printf(&self->json.text, ",\"parameters\":{\"binary_data_size\":%zu}", size);
}

static td_status print_classes(td_spool *out, const td_interface *interface,
                               const td_tensor *tensor, const td_classes *classes, bool is_binary) {
  td_text text = {0};
  td_status status = TD_OK;
  for (int64_t i = 0; i < td_shape_elements(&classes->shape) && !status; i++) {
    text.size = 0;
    td_print_class(&text, interface, tensor, classes, i);
    if (is_binary) {
      td_text_append(&out->text, &(uint32_t){(uint32_t)text.size}, sizeof(uint32_t));
      td_text_append(&out->text, text.data, text.size);
    } else {
      if (i) td_text_puts(&out->text, ",");
      td_json_quote(&out->text, text.data);
    }
    status = td_spool_pause(out);
  }
  td_text_free(&text);
  return status;
}

static td_status add_classes(encoder *self, const td_interface *interface,
                             const td_wanted_output *wanted, const td_tensor *tensor) {
  td_spool *json = &self->json, binary = {json->arena, json->turn};
  td_classes classes;
  TD_TRY(td_classify(json->arena, json->turn, interface, tensor, wanted->classes, &classes));
  begin_output(&json->text, wanted->name, "BYTES", &classes.shape);
  if (wanted->is_binary) {
    TD_TRY(td_spool_finish(&binary, print_classes(&binary, interface, tensor, &classes, true)));
    add_binary(self, binary.parts.items, binary.parts.count);
    self->printed_bytes += binary.bytes;
    return TD_OK;
  }
  td_text_puts(&json->text, ",\"data\":[");
  TD_TRY(print_classes(json, interface, tensor, &classes, false));
  td_text_puts(&json->text, "]");
  return TD_OK;
}

static td_status add_output(encoder *self, const td_interface *interface,
                            const td_wanted_output *wanted, const td_tensor *tensor) {
  if (wanted->classes) return add_classes(self, interface, wanted, tensor);
  begin_output(&self->json.text, wanted->name, td_dtype_name_in(TD_NAMING_PROTOCOL, tensor->type),
               &tensor->shape);
  if (wanted->shared.name) return TD_OK;
  if (wanted->is_binary) {
    add_binary(self, &(td_bytes){tensor->data, td_tensor_bytes(tensor)}, 1);
    return TD_OK;
  }
  td_text_puts(&self->json.text, ",\"data\":");
  return td_print_tensor_data(&self->json, tensor);
}

static td_status encode(encoder *self, const td_inference_result *result) {
  td_text *json = &self->json.text;
  td_text_puts(json, "{\"model_name\":");
  td_json_quote(json, result->model);
  td_text_printf(json, ",\"model_version\":\"%" PRId64 "\"", result->version);
  if (result->request_id) {
    td_text_puts(json, ",\"id\":");
    td_json_quote(json, result->request_id);
  }
  td_text_puts(json, ",\"outputs\":[");
  for (size_t i = 0; i < result->wanted->count; i++) {
    const td_wanted_output *wanted = &result->wanted->items[i];
    if (i) td_text_puts(json, ",");
    TD_TRY(td_context(add_output(self, result->interface, wanted, &result->outputs[wanted->index]),
                      "output \"%s\"", wanted->name));
    td_text_puts(json, "}");
  }
  td_text_puts(json, "]}");
  return TD_OK;
}

td_status td_encode_inference(td_arena *arena, td_turn *turn, const td_inference_result *result,
                              td_reply *out, size_t *printed_bytes) {
  encoder self = {{arena, turn}};
  TD_TRY(td_spool_finish(&self.json, encode(&self, result)));
  *printed_bytes = self.json.bytes + self.printed_bytes;
  *out = (td_reply){200, "application/json", .body = self.json.parts};
  if (!self.binary.count) return TD_OK;
  for (size_t i = 0; i < self.binary.count; i++) TD_PUSH(arena, &out->body, self.binary.items[i]);
  out->content_type = "application/octet-stream";
  out->headers = td_arena_printf(arena, TD_JSON_LENGTH_HEADER ": %zu\r\n", self.json.bytes);
  return TD_OK;
}

int64_t td_encoding_cost(const td_inference_result *result) {
  int64_t cost = 0;
  for (size_t i = 0; i < result->wanted->count; i++) {
    const td_wanted_output *wanted = &result->wanted->items[i];
    int64_t elements = td_shape_elements(&result->outputs[wanted->index].shape);
    if (wanted->classes) cost += elements / RANKED_PER_PRINTED;
    else if (!wanted->is_binary && !wanted->shared.name) cost += elements;
  }
  return cost;
}
