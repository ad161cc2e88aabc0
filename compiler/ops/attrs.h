// An operator's attributes, under Relay's names.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "compiler/sizes/size.h"

// Exactly one of `ints`, `sizes`, `reals` and `text` is set. A scalar is a list of one.
typedef struct {
  const char *name;
  size_t count;
  const int64_t *ints;
  const double *reals;
  const char *text;
  const td_size *sizes; // in a node, only if some item is not fixed
  bool *was_found;      // optional: td_find_attr sets it, also through a copy
} td_attr;

typedef TD_LIST(td_attr) td_attrs;

#define TD_INTS(name, count, items) ((td_attr){name, (size_t)(count), .ints = (items)})
#define TD_INT(name, value) TD_INTS(name, 1, ((int64_t[]){value}))
#define TD_SIZES(name, count, items) ((td_attr){name, (size_t)(count), .sizes = (items)})
#define TD_ONE_SIZE(name, value) TD_SIZES(name, 1, ((td_size[]){TD_SIZE(value)}))
#define TD_REAL(name, value) ((td_attr){name, 1, .reals = (double[]){value}})
#define TD_TEXT(name, value) ((td_attr){name, 1, .text = (value)})
#define TD_ATTRS(...)                                                                              \
  ((td_attrs){(td_attr[]){__VA_ARGS__}, sizeof((td_attr[]){__VA_ARGS__}) / sizeof(td_attr)})
#define TD_NO_ATTRS ((td_attrs){0})

const td_attr *td_find_attr(const td_attrs *attrs, const char *name);
// Of an attribute that holds integers or sizes.
static inline td_size td_attr_item(const td_attr *attr, size_t index) {
  return attr->sizes ? attr->sizes[index] : TD_SIZE(attr->ints[index]);
}
// A deep copy of `attrs`, with `changes` added or put in their namesakes' places.
td_attrs td_attrs_with(td_arena *arena, const td_attrs *attrs, td_attrs changes);
// One item, as text that parses back to the same value.
const char *td_attr_item_text(td_arena *arena, const td_attr *attr, size_t index);
// The inverse: integers if every item is one, else reals, else one text.
td_status td_attr_from_texts(td_arena *arena, const char *name, size_t count,
                             const char *const *texts, td_attr *out);
