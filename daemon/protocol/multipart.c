#include "daemon/protocol/multipart.h"

#include <string.h>
#include <strings.h>

enum { LONGEST_BOUNDARY = 200, MOST_HEADER_BYTES = 16 << 10 };

static td_bytes after(td_bytes text, size_t count) {
  return (td_bytes){text.data + count, text.size - count};
}

static td_bytes without_leading_blanks(td_bytes text) {
  while (text.size && (*text.data == ' ' || *text.data == '\t')) text = after(text, 1);
  return text;
}

// These two take what they look for off the front of `text`, if it is there.
static bool take_word(td_bytes *text, const char *word) {
  size_t size = strlen(word);
  if (text->size < size || strncasecmp((const char *)text->data, word, size) != 0) return false;
  *text = after(*text, size);
  return true;
}

static bool take_until(td_bytes *text, const char *end, td_bytes *before) {
  const uint8_t *found = text->size ? memmem(text->data, text->size, end, strlen(end)) : NULL;
  if (!found) return false;
  *before = (td_bytes){text->data, (size_t)(found - text->data)};
  *text = after(*text, before->size + strlen(end));
  return true;
}

// Takes a word, or a quoted string without its quotes.
static td_bytes take_value(td_bytes *text) {
  bool is_quoted = take_word(text, "\"");
  td_bytes value = {text->data, 0};
  while (value.size < text->size) {
    uint8_t next = text->data[value.size];
    if (is_quoted ? next == '"' : next == ';' || next == ' ' || next == '\t') break;
    value.size += is_quoted && next == '\\' && value.size + 1 < text->size ? 2 : 1;
  }
  *text = after(*text, value.size);
  return value;
}

// Of a header's value such as: form-data; name="image"; filename="a;b"
static bool find_parameter(td_bytes header, const char *name, td_bytes *out) {
  for (td_bytes key; take_until(&header, ";", &key);) {
    header = without_leading_blanks(header);
    if (!take_until(&header, "=", &key)) break;
    *out = take_value(&header);
    if (take_word(&key, name) && !key.size) return true;
  }
  return false;
}

bool td_is_multipart(const char *content_type) {
  td_bytes type = td_bytes_of(content_type ? content_type : "");
  return take_word(&type, "multipart/form-data");
}

// Takes a part's headers, and the empty line after them.
static td_status take_name(td_bytes *part, td_bytes *name) {
  size_t size = part->size;
  bool is_named = false;
  for (td_bytes line; take_until(part, "\r\n", &line);) {
    if (size - part->size > MOST_HEADER_BYTES)
      return td_fail(TD_EXHAUSTED, "a part's headers take over %d bytes", MOST_HEADER_BYTES);
    if (!line.size) break;
    if (take_word(&line, "Content-Disposition:")) is_named = find_parameter(line, "name", name);
  }
  return is_named ? TD_OK : td_fail(TD_MALFORMED, "a part has no Content-Disposition with a name");
}

static td_status parse_parts(td_arena *arena, const char *delimiter, td_bytes body, td_form *out) {
  const char *first_delimiter = delimiter + strlen("\r\n");
  td_bytes part;
  if (td_bytes_start_with(body, first_delimiter, strlen(first_delimiter)))
    body = after(body, strlen(first_delimiter));
  else if (!take_until(&body, delimiter, &part))
    return td_fail(TD_MALFORMED, "it lacks the boundary that Content-Type names");
  while (!take_word(&body, "--")) {
    body = without_leading_blanks(body);
    if (!take_word(&body, "\r\n") || !take_until(&body, delimiter, &part))
      return td_fail(TD_MALFORMED, "it is truncated: the closing boundary is missing");
    if (out->count == TD_MOST_FORM_FIELDS)
      return td_fail(TD_EXHAUSTED, "it has over %d fields", TD_MOST_FORM_FIELDS);
    td_bytes name;
    TD_TRY(take_name(&part, &name));
    TD_PUSH(arena, out, (td_form_field){name, part});
  }
  return TD_OK;
}

td_status td_multipart_parse(td_arena *arena, const char *content_type, td_bytes body,
                             td_form *out) {
  td_bytes boundary;
  *out = (td_form){0};
  if (!find_parameter(td_bytes_of(content_type), "boundary", &boundary) || !boundary.size ||
      boundary.size > LONGEST_BOUNDARY)
    return td_fail(TD_MALFORMED, "a multipart Content-Type needs a boundary of 1 to %d bytes",
                   LONGEST_BOUNDARY);
  const char *delimiter = td_arena_printf(arena, "\r\n--%.*s", (int)boundary.size, boundary.data);
  return td_context(parse_parts(arena, delimiter, body, out), "the multipart body");
}

const td_bytes *td_form_find(const td_form *form, const char *name) {
  for (size_t i = 0; i < form->count; i++) {
    td_bytes own = form->items[i].name;
    if (own.size == strlen(name) && td_bytes_start_with(own, name, own.size))
      return &form->items[i].value;
  }
  return NULL;
}
