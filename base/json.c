#include "base/json.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/encoding.h"
#include "base/map.h"

static td_status syntax_error(td_bytes text, size_t offset, const char *problem) {
  size_t line = 1, column = 1;
  for (size_t i = 0; i < offset; i++) {
    line += text.data[i] == '\n';
    column = text.data[i] == '\n' ? 1 : column + 1;
  }
  return td_fail(TD_MALFORMED, "malformed JSON at line %zu, column %zu: %s", line, column, problem);
}

// cJSON only says where it stopped, which is at the mistake or just after it.
static const char *guess_problem(td_bytes text, size_t offset) {
  size_t at = offset + (offset < text.size);
  for (size_t back = 0; at && back < 2; back++, at--) {
    if (text.data[at - 1] == '/') return "JSON has no comments";
    if (text.data[at - 1] == '\'') return "strings need double quotes";
    if (text.data[at - 1] == '`') return "this is the fence of a Markdown block";
    if (text.data[at - 1] != '}' && text.data[at - 1] != ']') continue;
    size_t before = at - 1;
    while (before && isspace(text.data[before - 1])) before--;
    if (before && text.data[before - 1] == ',') return "a comma cannot follow the last item";
  }
  return "unexpected text, or truncated";
}

static td_status refuse_duplicate_keys(td_arena *arena, const cJSON *json) {
  td_map seen = {0};
  for (const cJSON *item = json->child; item; item = item->next) {
    if (item->string) {
      if (td_map_get_name(&seen, item->string))
        return td_fail(TD_MALFORMED, "malformed JSON: the key \"%s\" appears twice", item->string);
      td_map_put_name(arena, &seen, item->string, item);
    }
    TD_TRY(refuse_duplicate_keys(arena, item));
  }
  return TD_OK;
}

// cJSON would end the string there without a word, and take "k\u0000x" for "k".
static td_status refuse_nul_escapes(td_bytes text) {
  for (size_t at = 0; at < text.size; at++) {
    if (!text.data[at]) return syntax_error(text, at, "a NUL");
    if (text.data[at] != '\\' || ++at + 4 >= text.size || text.data[at] != 'u') continue;
    char digits[5] = "";
    memcpy(digits, text.data + at + 1, 4);
    if (strspn(digits, "0123456789abcdefABCDEF") != 4 || td_streq(digits, "0000"))
      return syntax_error(text, at - 1, "an escape that is not a character, or is NUL");
  }
  return TD_OK;
}

static td_status parse(td_arena *arena, td_bytes text, cJSON **out) {
  if (text.size == 0) return td_fail(TD_MALFORMED, "malformed JSON: the text is empty");
  const char *start = (const char *)text.data, *end = start;
  errno = 0;
  cJSON *json = cJSON_ParseWithLengthOpts(start, text.size, &end, false);
  size_t offset = (size_t)(end - start);
  if (!json && errno == ENOMEM)
    return td_fail_for_memory(text.size, "out of memory for JSON of %zu bytes", text.size);
  if (!json) return syntax_error(text, offset, guess_problem(text, offset));
  while (offset < text.size && start[offset] && strchr(" \t\r\n", start[offset])) offset++;

  td_status status = offset < text.size ? syntax_error(text, offset, "text after the end")
                                        : refuse_nul_escapes(text);
  if (!status) status = refuse_duplicate_keys(arena, json);
  if (status) cJSON_Delete(json);
  else *out = json;
  return status;
}

td_status td_json_parse(td_bytes text, cJSON **out) {
  td_arena arena = {0};
  *out = NULL;
  td_status status = parse(&arena, td_as_utf8(&arena, text), out);
  td_arena_release(&arena);
  return status;
}

void td_json_finish(td_text *out, cJSON *json, bool indent) {
  char *printed = indent ? cJSON_Print(json) : cJSON_PrintUnformatted(json);
  td_text_puts(out, printed ? printed : "null");
  cJSON_free(printed);
  cJSON_Delete(json);
}

void td_json_quote(td_text *out, const char *string) {
  td_text_puts(out, "\"");
  for (size_t left = strlen(string); left;) {
    size_t length = td_utf8_length(string, left);
    if (length == 0) td_text_puts(out, "\\ufffd");
    else if (*string == '"' || *string == '\\') td_text_printf(out, "\\%c", *string);
    else if ((unsigned char)*string < ' ') td_text_printf(out, "\\u%04x", *string);
    else td_text_append(out, string, length);
    length += length == 0;
    string += length;
    left -= length;
  }
  td_text_puts(out, "\"");
}

const cJSON *td_json_find(const cJSON *object, const char *key) {
  return cJSON_IsObject(object) ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

bool td_json_as_int(const cJSON *json, int64_t *out) {
  if (!cJSON_IsNumber(json) || !(fabs(json->valuedouble) < 0x1p53)) return false;
  *out = (int64_t)json->valuedouble;
  return (double)*out == json->valuedouble;
}

td_status td_json_as_shape(const cJSON *json, td_shape *out) {
  *out = (td_shape){0};
  if (!cJSON_IsArray(json)) return td_fail(TD_MALFORMED, "a shape must be a list of integers");
  for (const cJSON *item = json->child; item; item = item->next) {
    int64_t dim;
    if (!td_json_as_int(item, &dim))
      return td_fail(TD_MALFORMED, "a shape must be a list of integers");
    TD_TRY(td_shape_append(out, dim));
  }
  return TD_OK;
}

static td_status wrong_member(const cJSON *member, const char *key, const char *wanted) {
  return member ? td_fail(TD_MALFORMED, "\"%s\" must be %s", key, wanted)
                : td_fail(TD_MALFORMED, "\"%s\" is missing", key);
}

td_status td_json_int(const cJSON *object, const char *key, int64_t *out) {
  const cJSON *member = td_json_find(object, key);
  return td_json_as_int(member, out) ? TD_OK : wrong_member(member, key, "an integer");
}

td_status td_json_string(const cJSON *object, const char *key, const char **out) {
  const cJSON *member = td_json_find(object, key);
  *out = cJSON_GetStringValue(member);
  return *out ? TD_OK : wrong_member(member, key, "a string");
}

td_status td_json_array(const cJSON *object, const char *key, const cJSON **out) {
  *out = td_json_find(object, key);
  return *out && cJSON_IsArray(*out) ? TD_OK : wrong_member(*out, key, "a list");
}

// Raw, because cJSON would print a large integer with an exponent.
cJSON *td_json_new_int(int64_t value) {
  char digits[24];
  snprintf(digits, sizeof digits, "%" PRId64, value);
  return cJSON_CreateRaw(digits);
}

cJSON *td_json_new_string(const char *string) {
  if (!string) return cJSON_CreateNull();
  td_text quoted = {0};
  td_json_quote(&quoted, string);
  cJSON *json = cJSON_CreateRaw(quoted.data);
  td_text_free(&quoted);
  return json;
}

cJSON *td_json_new_shape(const td_shape *shape) {
  return cJSON_CreateRaw(td_shape_format(shape).text);
}

void td_json_add_int(cJSON *object, const char *key, int64_t value) {
  cJSON_AddItemToObject(object, key, td_json_new_int(value));
}

void td_json_add_string(cJSON *object, const char *key, const char *string) {
  cJSON_AddItemToObject(object, key, td_json_new_string(string));
}

cJSON *td_json_append_object(cJSON *array) {
  cJSON *object = cJSON_CreateObject();
  cJSON_AddItemToArray(array, object);
  return object;
}

cJSON *td_json_new_tensor_info(const td_tensor *tensor) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "name", tensor->name);
  td_json_add_string(json, "datatype", td_dtype_name_in(TD_NAMING_PROTOCOL, tensor->type));
  cJSON_AddItemToObject(json, "shape", td_json_new_shape(&tensor->shape));
  return json;
}

td_status td_json_as_tensor_info(td_arena *arena, const cJSON *json, td_tensor *out) {
  const char *name, *type;
  TD_TRY(td_json_string(json, "name", &name));
  *out = (td_tensor){.name = td_arena_strdup(arena, name)};
  TD_TRY(td_json_string(json, "datatype", &type));
  if (!td_dtype_parse_in(TD_NAMING_PROTOCOL, type, &out->type))
    return td_fail(TD_UNSUPPORTED, "the datatype \"%s\" is not supported", type);
  return td_json_as_shape(td_json_find(json, "shape"), &out->shape);
}
