#include "config/labels.h"

#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/text.h"

enum { MOST_DIGITS = 5 };

td_words td_parse_labels(td_arena *arena, td_bytes file) {
  td_words labels = {0};
  for (char *line = td_decode_text(arena, file), *next; *line; line = next) {
    size_t length = strcspn(line, "\r\n");
    next = line + length + (td_starts_with(line + length, "\r\n") ? 2 : line[length] != '\0');
    while (length && strchr(" \t", line[length - 1])) length--;
    line[length] = '\0';
    TD_PUSH(arena, &labels, line + strspn(line, " \t"));
  }
  while (labels.count && !*labels.items[labels.count - 1]) labels.count--;
  return labels;
}

td_status td_read_labels(td_arena *arena, const char *path, td_words *out) {
  td_bytes file;
  TD_TRY(td_context(td_read_file(arena, path, &file), "labels"));
  *out = td_parse_labels(arena, file);
  return out->count ? TD_OK : td_fail(TD_INVALID, "labels: %s is empty", path);
}

td_words td_place_numbered_labels(td_arena *arena, td_words labels) {
  td_words placed = {0};
  for (size_t i = 0; i < labels.count; i++) {
    const char *line = labels.items[i];
    size_t digits = strspn(line, "0123456789"), gap = strspn(line + digits, " \t:"),
           number = strtoul(line, NULL, 10);
    // Names such as "20 km/h" and "30 km/h" start with rising numbers too, but not at 0 or 1.
    if (!digits || digits > MOST_DIGITS || !gap || number < placed.count || (!i && number > 1))
      return labels;
    while (placed.count < number) TD_PUSH(arena, &placed, "");
    TD_PUSH(arena, &placed, line + digits + gap);
  }
  return placed;
}
