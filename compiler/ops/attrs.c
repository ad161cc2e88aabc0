#include "compiler/ops/attrs.h"

#include <inttypes.h>

#include "base/text.h"

const td_attr *td_find_attr(const td_attrs *attrs, const char *name) {
  for (size_t i = 0; i < attrs->count; i++) {
    const td_attr *attr = &attrs->items[i];
    if (!td_streq(attr->name, name)) continue;
    if (attr->was_found) *attr->was_found = true;
    return attr;
  }
  return NULL;
}

static void copy_sizes(td_arena *arena, td_attr *attr) {
  int64_t *ints = TD_NEW_ARRAY(arena, int64_t, attr->count);
  size_t fixed = 0;
  for (; fixed < attr->count && td_size_is_fixed(attr->sizes[fixed]); fixed++)
    ints[fixed] = td_size_value(attr->sizes[fixed]);
  attr->ints = fixed == attr->count ? ints : NULL;
  attr->sizes =
      attr->ints ? NULL : td_arena_copy(arena, attr->sizes, attr->count * sizeof(td_size));
}

static td_attr copy_attr(td_arena *arena, td_attr attr) {
  attr.name = td_arena_strdup(arena, attr.name);
  if (attr.text) attr.text = td_arena_strdup(arena, attr.text);
  else if (attr.reals) attr.reals = td_arena_copy(arena, attr.reals, attr.count * sizeof(double));
  else if (attr.sizes) copy_sizes(arena, &attr);
  else attr.ints = td_arena_copy(arena, attr.ints, attr.count * sizeof(int64_t));
  return attr;
}

td_attrs td_attrs_with(td_arena *arena, const td_attrs *attrs, td_attrs changes) {
  td_attrs result = {0};
  for (size_t i = 0; i < attrs->count; i++)
    if (!td_find_attr(&changes, attrs->items[i].name))
      TD_PUSH(arena, &result, copy_attr(arena, attrs->items[i]));
  for (size_t i = 0; i < changes.count; i++)
    TD_PUSH(arena, &result, copy_attr(arena, changes.items[i]));
  return result;
}

const char *td_attr_item_text(td_arena *arena, const td_attr *attr, size_t index) {
  if (attr->text) return attr->text;
  if (attr->sizes) return td_arena_strdup(arena, td_size_format(attr->sizes[index]).text);
  return attr->reals ? td_arena_printf(arena, "%.17g", attr->reals[index])
                     : td_arena_printf(arena, "%" PRId64, attr->ints[index]);
}

td_status td_attr_from_texts(td_arena *arena, const char *name, size_t count,
                             const char *const *texts, td_attr *out) {
  int64_t *ints = TD_NEW_ARRAY(arena, int64_t, count);
  double *reals = TD_NEW_ARRAY(arena, double, count);
  bool all_ints = true, all_reals = true;
  for (size_t i = 0; i < count; i++) {
    all_ints &= td_parse_int(texts[i], &ints[i]) && !td_streq(texts[i], "-0");
    all_reals &= td_parse_real(texts[i], &reals[i]);
  }
  *out = (td_attr){td_arena_strdup(arena, name), count};
  if (all_ints) out->ints = ints;
  else if (all_reals) out->reals = reals;
  else if (count == 1) out->text = td_arena_strdup(arena, texts[0]);
  else
    return td_fail(TD_MALFORMED, "the attribute %s must be a list of numbers, or one word", name);
  return TD_OK;
}
