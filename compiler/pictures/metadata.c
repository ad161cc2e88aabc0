#include "compiler/pictures/metadata.h"

#include "config/document.h"

enum { MOST_CLASSES = 100000 };

// Python's dictionaries and lists are YAML too. Its double quotes have the same escapes, and it
// uses single ones with a backslash only for names that no detector has.
static const td_yaml *read_entry(const td_import *model, const char *key) {
  const char *text = td_import_metadata(model, key);
  const td_yaml *value = NULL;
  td_status unreadable = text ? td_yaml_parse(model->arena, td_bytes_of(text), &value) : TD_OK;
  if (unreadable) value = NULL;
  td_status_free(unreadable);
  return value;
}

td_words td_class_names_in(const td_import *model) {
  const td_yaml *names = read_entry(model, "names");
  td_words labels = {0};
  for (size_t i = 0; names && i < names->items.count; i++) {
    int64_t number = (int64_t)i;
    const char *name = names->items.items[i]->text;
    if (names->keys.count && !td_parse_int(names->keys.items[i]->text, &number))
      return (td_words){0};
    if (number < 0 || number >= MOST_CLASSES) return (td_words){0};
    while (labels.count <= (size_t)number) TD_PUSH(model->arena, &labels, "");
    if (name) labels.items[number] = name;
  }
  return labels;
}

td_picture_size td_trained_size_in(const td_import *model) {
  const td_yaml *list = read_entry(model, "imgsz");
  int64_t sides[2];
  if (!list || list->items.count != 2) return (td_picture_size){0};
  for (size_t i = 0; i < 2; i++) {
    const char *text = list->items.items[i]->text;
    if (!text || !td_parse_int(text, &sides[i]) || sides[i] < 1 || sides[i] > TD_LONGEST_INPUT_SIDE)
      return (td_picture_size){0};
  }
  return (td_picture_size){sides[1], sides[0]};
}
