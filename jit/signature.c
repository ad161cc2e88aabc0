#include "jit/signature.h"

#include <inttypes.h>
#include <string.h>

static bool has_values_of(const td_tensor *input, const td_tensor *wanted) {
  return !wanted->data ||
         (input->data && memcmp(wanted->data, input->data, td_tensor_bytes(wanted)) == 0);
}

bool td_signature_takes(const td_tensor *signature, const td_tensor *inputs, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!td_shape_matches(&signature[i].shape, &inputs[i].shape) ||
        !has_values_of(&inputs[i], &signature[i]))
      return false;
  return true;
}

bool td_signatures_are_equal(const td_tensor *a, const td_tensor *b, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!td_shape_equal(&a[i].shape, &b[i].shape) || !a[i].data != !b[i].data ||
        !has_values_of(&a[i], &b[i]))
      return false;
  return true;
}

bool td_signature_fixes_shapes(const td_tensor *signature, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (!td_shape_is_static(&signature[i].shape)) return false;
  return true;
}

td_tensor *td_signature_copy(td_arena *arena, const td_tensor *signature, size_t count) {
  td_tensor *copy = td_arena_copy(arena, signature, count * sizeof *copy);
  for (size_t i = 0; i < count; i++)
    if (copy[i].data) copy[i].data = td_arena_copy(arena, copy[i].data, td_tensor_bytes(&copy[i]));
  return copy;
}

td_status td_signature_sample(td_arena *arena, const td_tensor *signature, size_t count,
                              td_tensor **out) {
  *out = td_arena_copy(arena, signature, count * sizeof(td_tensor));
  for (size_t i = 0; i < count; i++) {
    td_tensor *input = &(*out)[i];
    TD_TRY(td_arena_alloc_data(arena, td_tensor_bytes(input), &input->data));
    if (signature[i].data) memcpy(input->data, signature[i].data, td_tensor_bytes(input));
    else memset(input->data, 0, td_tensor_bytes(input));
  }
  return TD_OK;
}

void td_print_values(const td_tensor *tensor, td_text *out) {
  for (int64_t i = 0; i < td_shape_elements(&tensor->shape); i++) {
    td_scalar value = td_load_scalar(tensor->type, tensor->data, i);
    if (td_is_float(tensor->type)) td_text_printf(out, "%s%.17g", i ? "," : "", value.real);
    else td_text_printf(out, "%s%" PRId64, i ? "," : "", value.integer);
  }
}

void td_signature_print(const td_tensor *signature, size_t count, td_text *out) {
  for (size_t i = 0; i < count; i++) {
    td_text_printf(out, "%s%s %s", i ? ", " : "", signature[i].name,
                   td_shape_format(&signature[i].shape).text);
    if (!signature[i].data) continue;
    td_text_puts(out, " = ");
    td_print_values(&signature[i], out);
  }
}

cJSON *td_signature_to_json(const td_tensor *signature, size_t count) {
  cJSON *json = cJSON_CreateObject();
  for (size_t i = 0; i < count; i++)
    cJSON_AddItemToObject(json, signature[i].name, td_json_new_shape(&signature[i].shape));
  return json;
}
