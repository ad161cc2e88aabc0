#include <inttypes.h>
#include <stdio.h>

#include "base/text.h"
#include "compiler/sizes/dims.h"

static void print(td_text *out, td_size size, td_size_kind within) {
  static const char *const signs[] = {[TD_SIZE_ADD] = " + ",
                                      [TD_SIZE_MUL] = " * ",
                                      [TD_SIZE_DIV] = " / ",
                                      [TD_SIZE_MIN] = ", ",
                                      [TD_SIZE_MAX] = ", "};
  if (out->size >= sizeof(td_size_string)) return;
  td_size_parts parts = td_take_size_apart(size);
  if (parts.kind == TD_SIZE_NUMBER) td_text_printf(out, "%" PRId64, parts.a.offset);
  if (parts.kind == TD_SIZE_SYMBOL) td_text_puts(out, parts.symbol->name);
  if (parts.kind < TD_SIZE_ADD) return;

  bool is_call = parts.kind >= TD_SIZE_MIN,
       is_enclosed =
           is_call || within == TD_SIZE_DIV || (within == TD_SIZE_MUL && parts.kind != TD_SIZE_MUL),
       subtracts = parts.kind == TD_SIZE_ADD && !parts.b.terms && parts.b.offset < 0;
  if (is_call) td_text_puts(out, parts.kind == TD_SIZE_MIN ? "min" : "max");
  td_text_puts(out, is_enclosed ? "(" : "");
  print(out, parts.a, parts.kind);
  td_text_puts(out, subtracts ? " - " : signs[parts.kind]);
  print(out, subtracts ? td_size_mul(parts.b, -1) : parts.b, parts.kind);
  td_text_puts(out, is_enclosed ? ")" : "");
}

td_size_string td_size_format(td_size size) {
  td_text text = {0};
  td_size_string out;
  print(&text, td_settle_size(size), TD_SIZE_ADD);
  snprintf(out.text, sizeof out.text, "%s", td_text_string(&text));
  td_text_free(&text);
  return out;
}

td_dims_string td_dims_format(const td_dims *dims) {
  td_dims_string out = {"["};
  size_t at = 1;
  for (int i = 0; i < dims->rank; i++)
    at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s%s", i ? ", " : "",
                           td_size_format(dims->dims[i]).text);
  out.text[at] = ']';
  return out;
}
