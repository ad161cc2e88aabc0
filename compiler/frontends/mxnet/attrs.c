#include "compiler/frontends/mxnet/attrs.h"

#include <fnmatch.h>
#include <string.h>
#include <strings.h>

#include "base/memory.h"
#include "base/text.h"

static bool is_harmless(const char *name) {
  static const char *const patterns[] = {"__*__",         "workspace",       "cudnn_*",
                                         "*lr_mult",      "*wd_mult",        "*ctx_group",
                                         "*mirror_stage", "*force_mirroring"};
  for (size_t i = 0; i < TD_COUNT(patterns); i++)
    if (fnmatch(patterns[i], name, 0) == 0) return true;
  return false;
}

static bool parse_integer(char *item, int64_t *out) {
  size_t last = strlen(item) - 1;
  if (item[last] == 'L') item[last] = '\0'; // Python 2's long
  *out = td_streq(item, "None") ? TD_MXNET_NONE : strcasecmp(item, "true") == 0;
  if (*out || strcasecmp(item, "false") == 0) return true;
  return td_parse_int(item, out) && *out >= INT32_MIN && *out <= INT32_MAX;
}

// "(3, 3)", "[3,3]", "(3L,)", "True" and "1e-05" are all lists of numbers.
static bool parse_numbers(td_arena *arena, const char *text, td_attr *out) {
  static const char separators[] = "()[], ";
  size_t most = strlen(text) / 2 + 1;
  int64_t *ints = TD_NEW_ARRAY(arena, int64_t, most);
  double *reals = TD_NEW_ARRAY(arena, double, most);
  bool all_ints = true;
  char *rest = NULL;
  for (char *item = strtok_r(td_arena_strdup(arena, text), separators, &rest); item;
       item = strtok_r(NULL, separators, &rest), out->count++) {
    if (parse_integer(item, &ints[out->count])) reals[out->count] = (double)ints[out->count];
    else if (td_parse_real(item, &reals[out->count])) all_ints = false;
    else return false;
  }
  if (all_ints) out->ints = ints;
  else out->reals = reals;
  return true;
}

void td_mxnet_add_attr(td_arena *arena, const char *name, const char *text, td_attrs *out) {
  if (is_harmless(name) || td_streq(text, "None")) return;
  td_attr attr = {td_arena_strdup(arena, name)};
  if (!parse_numbers(arena, text, &attr)) attr = TD_TEXT(attr.name, td_arena_strdup(arena, text));
  if (attr.count) TD_PUSH(arena, out, attr); // an empty list means the default
}

static bool is_one_of(char *choices, const char *value) {
  for (const char *choice; (choice = strsep(&choices, "|"));)
    if (td_streq(choice, value)) return true;
  return false;
}

td_status td_mxnet_check_attr(td_arena *arena, const char *known, const td_attr *attr) {
  char *rest = known ? td_arena_strdup(arena, known) : NULL;
  for (char *choices; (choices = strsep(&rest, " "));) {
    if (!td_streq(strsep(&choices, "="), attr->name)) continue;
    const char *value = td_attr_item_text(arena, attr, 0);
    if (!choices || (attr->count == 1 && is_one_of(choices, value))) return TD_OK;
    return td_fail(TD_UNSUPPORTED, "the attribute %s=%s is not supported", attr->name, value);
  }
  return td_fail(TD_UNSUPPORTED, "the attribute %s is not supported", attr->name);
}
