#include "daemon/protocol/tensor_json.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { DEPTH_OF_A_PARAMETER = 2, DEPTH_OF_AN_INPUT = 3, MAX_DEPTH = 100 };
enum { MAX_REST_BYTES = 1 << 20, MAX_NUMBER_BYTES = 400, BYTES_PER_TURN = 32 << 10 };

// For a reader that has come to `at`, and last gave way at `*last`.
static td_status pause_at(td_turn *turn, size_t at, size_t *last) {
  if (at - *last < BYTES_PER_TURN) return TD_OK;
  *last = at;
  return td_turn_go_on(turn);
}

static td_status too_deep(void) {
  return td_fail(TD_EXHAUSTED, "the JSON is nested more than %d deep", MAX_DEPTH);
}

static size_t skip_space(td_bytes text, size_t at) {
  while (at < text.size && (text.data[at] == ' ' || text.data[at] == '\n' ||
                            text.data[at] == '\r' || text.data[at] == '\t'))
    at++;
  return at;
}

// The position after the string or the single character at `at`, with its effect on the depth.
static size_t step(td_bytes text, size_t at, int *depth) {
  uint8_t c = text.data[at++];
  *depth += (c == '[' || c == '{') - (c == ']' || c == '}');
  if (c != '"') return at;
  for (; at < text.size && text.data[at] != '"'; at++) at += text.data[at] == '\\';
  return at < text.size ? at + 1 : text.size;
}

// Where the value starts if the text at `at` is this key, and otherwise 0.
static size_t start_of_value(td_bytes json, size_t at, const char *quoted_key) {
  if (json.data[at] != '"' || !td_bytes_start_with((td_bytes){json.data + at, json.size - at},
                                                   quoted_key, strlen(quoted_key)))
    return 0;
  at = skip_space(json, at + strlen(quoted_key));
  if (at == json.size || json.data[at] != ':') return 0;
  at = skip_space(json, at + 1);
  return at < json.size ? at : 0;
}

static td_bytes integer_at(td_bytes json, size_t start) {
  size_t end = start;
  while (end < json.size && isdigit(json.data[end])) end++;
  bool is_whole = end < json.size && !strchr(".eE", json.data[end]);
  return (td_bytes){json.data + start, is_whole ? end - start : 0};
}

td_status td_cut_json_apart(td_arena *arena, td_turn *turn, td_bytes json, td_cut_json *out) {
  td_text *rest = &out->rest;
  size_t copied = 0, paused = 0;
  int depth = 0;
  for (size_t at = 0; at < json.size;) {
    size_t id = depth == DEPTH_OF_A_PARAMETER ? start_of_value(json, at, "\"sequence_id\"") : 0;
    if (id) out->sequence_id = integer_at(json, id);
    size_t start = depth == DEPTH_OF_AN_INPUT ? start_of_value(json, at, "\"data\"") : 0;
    if (json.data[start] != '[') start = 0;
    at = step(json, start ? start : at, &depth);
    if (depth > MAX_DEPTH) return too_deep();
    if (rest->size + at - copied > MAX_REST_BYTES)
      return td_fail(TD_EXHAUSTED, "tensor data aside, the JSON is larger than %d bytes",
                     MAX_REST_BYTES);
    if (!start) continue;
    td_text_append(rest, json.data + copied, start - copied);
    td_text_printf(rest, "[%zu]", out->arrays.count);
    for (; at < json.size && depth > DEPTH_OF_AN_INPUT; at = step(json, at, &depth)) {
      if (depth > MAX_DEPTH) return too_deep();
      TD_TRY(pause_at(turn, at, &paused));
      if (json.data[at] == '\n' && rest->size < MAX_REST_BYTES / 2) td_text_puts(rest, "\n");
    }
    TD_PUSH(arena, &out->arrays, (td_bytes){json.data + start, at - start});
    copied = at;
  }
  td_text_append(rest, json.data + copied, json.size - copied);
  return TD_OK;
}

bool td_take_cut_array(td_cut_json *cut, const cJSON *data, td_bytes *out) {
  int64_t position;
  if (!cJSON_IsArray(data) || !td_json_as_int(data->child, &position) || data->child->next ||
      (uint64_t)position >= cut->arrays.count)
    return false;
  // Only once: a key spelt with escapes was not cut, and must not borrow another input's list.
  *out = cut->arrays.items[position];
  cut->arrays.items[position].data = NULL;
  return out->data;
}

static bool parse_integer(const char *word, td_dtype type, int64_t *out) {
  char *end;
  errno = 0;
  *out = *word == '-' ? strtoll(word, &end, 10) : (int64_t)strtoull(word, &end, 10);
  if (errno || *end || end == word) {
    // Clients with one type of number write 3.0 or 1e3.
    double real;
    if (!td_parse_real(word, &real) || !(fabs(real) < 0x1p53) || real != floor(real)) return false;
    *out = (int64_t)real;
  }
  return *word == '-' ? *out >= td_lowest_integer(type)
                      : (uint64_t)*out <= (uint64_t)td_highest_integer(type);
}

static bool parse_element(const char *word, td_dtype type, td_scalar *out) {
  if (td_is_bool(type) && (td_streq(word, "true") || td_streq(word, "false")))
    word = *word == 't' ? "1" : "0";
  if (!td_is_float(type)) return parse_integer(word, type, &out->integer);
  if (!td_parse_real(td_streq(word, "null") ? "NaN" : word, &out->real)) return false;
  // From these on, a number would round to infinity.
  double too_large = type.bits == 16 ? 65520 : type.bits == 32 ? 0x1.ffffffp127 : INFINITY;
  return !isfinite(out->real) || fabs(out->real) < too_large;
}

static td_status read_element(td_bytes array, size_t *at, const td_tensor *tensor, int64_t index,
                              int64_t capacity) {
  char word[MAX_NUMBER_BYTES];
  size_t length = 0;
  for (; *at < array.size && length < sizeof word - 1 && array.data[*at] > ' ' &&
         array.data[*at] != ',' && array.data[*at] != ']';
       ++*at)
    word[length++] = (char)array.data[*at];
  word[length] = '\0';
  td_scalar value;
  if (!parse_element(word, tensor->type, &value))
    return td_fail(TD_INVALID, "element %" PRId64 ", \"%.40s\", is not a value of type %s", index,
                   word, td_dtype_name_in(TD_NAMING_PROTOCOL, tensor->type));
  if (index < capacity) td_store_scalar(tensor->type, tensor->data, index, value);
  return TD_OK;
}

td_status td_parse_tensor_data(td_turn *turn, td_bytes array, const td_tensor *tensor) {
  int64_t count = 0, needed = td_shape_elements(&tensor->shape);
  enum { AFTER_OPEN, AFTER_COMMA, AFTER_VALUE } state = AFTER_COMMA;
  for (size_t at = 0, paused = 0; (at = skip_space(array, at)) < array.size;) {
    TD_TRY(pause_at(turn, at, &paused));
    uint8_t c = array.data[at];
    bool fits = c == ']' ? state != AFTER_COMMA : (c == ',') == (state == AFTER_VALUE);
    if (!fits)
      return td_fail(TD_MALFORMED, "malformed JSON in \"data\", after %" PRId64 " elements", count);
    state = c == '[' ? AFTER_OPEN : c == ',' ? AFTER_COMMA : AFTER_VALUE;
    if (c == '[' || c == ']' || c == ',') at++;
    else TD_TRY(read_element(array, &at, tensor, count++, needed));
  }
  if (count == needed) return TD_OK;
  return td_fail(TD_INVALID, "\"data\" has %" PRId64 " elements, but the shape %s needs %" PRId64,
                 count, td_shape_format(&tensor->shape).text, needed);
}

td_status td_print_tensor_data(td_spool *spool, const td_tensor *tensor) {
  td_text *out = &spool->text;
  td_dtype type = tensor->type;
  td_text_puts(out, "[");
  for (int64_t i = 0, count = td_shape_elements(&tensor->shape); i < count; i++) {
    td_scalar value = td_load_scalar(type, tensor->data, i);
    if (i) td_text_puts(out, ",");
    if (td_is_bool(type)) td_text_puts(out, value.integer ? "true" : "false");
    else if (!td_is_float(type))
      td_text_printf(out, td_is_signed(type) ? "%" PRId64 : "%" PRIu64, value.integer);
    else if (!isfinite(value.real))
      td_text_puts(out, isnan(value.real) ? "NaN" : value.real > 0 ? "Infinity" : "-Infinity");
    else td_text_printf(out, "%.*g", type.bits == 64 ? 17 : 9, value.real);
    TD_TRY(td_spool_pause(spool));
  }
  td_text_puts(out, "]");
  return TD_OK;
}
