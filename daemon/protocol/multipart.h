// The fields of a multipart/form-data body (RFC 7578). They point into the body.
#pragma once

#include "base/arena.h"
#include "base/reader.h"

enum { TD_MOST_FORM_FIELDS = 64 };

typedef struct {
  td_bytes name, value;
} td_form_field;
typedef TD_LIST(td_form_field) td_form;

// `content_type` is the value of that header, or NULL.
bool td_is_multipart(const char *content_type);
td_status td_multipart_parse(td_arena *arena, const char *content_type, td_bytes body,
                             td_form *out);
// The first of that name, or NULL.
const td_bytes *td_form_find(const td_form *form, const char *name);
