// The layout is that of PKWARE's APPNOTE.TXT.
#include "compiler/frontends/tflite/attachments.h"

#include <string.h>
#include <zlib.h>

#include "base/json.h"
#include "config/labels.h"

enum { END_BYTES = 22, ENTRY_BYTES = 46, LOCAL_BYTES = 30, STORED = 0, DEFLATED = 8 };
enum { LARGEST_FILE = 4 << 20 };

// Empty if it does not lie within.
static td_bytes part_of(td_bytes whole, uint64_t offset, uint64_t size) {
  if (offset > whole.size || size > whole.size - offset) return (td_bytes){0};
  return (td_bytes){whole.data + offset, (size_t)size};
}

static uint64_t number_at(td_bytes record, uint64_t offset, size_t size) {
  uint64_t number = 0;
  td_bytes bytes = part_of(record, offset, size);
  if (bytes.size) memcpy(&number, bytes.data, size);
  return number;
}

static td_bytes inflated(td_arena *arena, td_bytes packed, size_t size) {
  uint8_t *data = td_arena_alloc(arena, size);
  z_stream stream = {.next_in = (uint8_t *)packed.data,
                     .avail_in = (unsigned)packed.size,
                     .next_out = data,
                     .avail_out = (unsigned)size};
  if (inflateInit2(&stream, -MAX_WBITS) != Z_OK) return (td_bytes){0};
  bool is_whole = inflate(&stream, Z_FINISH) == Z_STREAM_END && !stream.avail_out;
  inflateEnd(&stream);
  return is_whole ? (td_bytes){data, size} : (td_bytes){0};
}

static td_bytes contents_of(td_arena *arena, td_bytes model, uint64_t origin, td_bytes entry) {
  uint64_t method = number_at(entry, 10, 2), size = number_at(entry, 24, 4),
           local = origin + number_at(entry, 42, 4),
           start = local + LOCAL_BYTES + number_at(model, local + 26, 2) +
                   number_at(model, local + 28, 2);
  td_bytes packed = part_of(model, start, number_at(entry, 20, 4));
  if (packed.size > LARGEST_FILE || size > LARGEST_FILE) return (td_bytes){0};
  return method == STORED     ? packed
         : method == DEFLATED ? inflated(arena, packed, (size_t)size)
                              : (td_bytes){0};
}

// The first whose name has this ending.
static td_bytes find_attachment(td_arena *arena, td_bytes model, const char *ending) {
  td_bytes end = part_of(model, model.size - END_BYTES, END_BYTES);
  if (!td_bytes_start_with(end, "PK\5\6", 4)) return (td_bytes){0};
  uint64_t stop = model.size - END_BYTES, at = stop - number_at(end, 12, 4),
           origin = at - number_at(end, 16, 4); // offsets count from the model or the archive
  for (td_bytes entry; td_bytes_start_with(entry = part_of(model, at, ENTRY_BYTES), "PK\1\2", 4);) {
    td_bytes name = part_of(model, at + ENTRY_BYTES, number_at(entry, 28, 2));
    if (td_bytes_start_with(part_of(name, name.size - strlen(ending), strlen(ending)), ending,
                            strlen(ending)))
      return contents_of(arena, model, origin, entry);
    at += ENTRY_BYTES + name.size + number_at(entry, 30, 2) + number_at(entry, 32, 2);
  }
  return (td_bytes){0};
}

// As Python prints it, which is how the same exporter records it in an ONNX file.
static const char *as_text(td_arena *arena, const cJSON *value) {
  if (cJSON_IsString(value)) return td_arena_strdup(arena, value->valuestring);
  if (cJSON_IsBool(value)) return cJSON_IsTrue(value) ? "True" : "False";
  td_text text = {0};
  td_json_finish(&text, cJSON_Duplicate(value, true), false);
  return td_arena_adopt(arena, text.data);
}

static const char *from_json(td_arena *arena, td_bytes file, const char *key) {
  cJSON *json = NULL;
  if (file.size) td_status_free(td_json_parse(file, &json));
  const cJSON *value = td_json_find(json, key);
  const char *text = value ? as_text(arena, value) : NULL;
  cJSON_Delete(json);
  return text;
}

static const char *from_lines(td_arena *arena, td_bytes file) {
  if (!file.size) return NULL;
  td_words labels = td_place_numbered_labels(arena, td_parse_labels(arena, file));
  cJSON *list = cJSON_CreateArray();
  for (size_t i = 0; i < labels.count; i++)
    cJSON_AddItemToArray(list, td_json_new_string(labels.items[i]));
  const char *text = as_text(arena, list);
  cJSON_Delete(list);
  return text;
}

const char *td_tflite_metadata(td_arena *arena, td_bytes model, const char *key) {
  const char *value = from_json(arena, find_attachment(arena, model, "metadata.json"), key);
  if (value || !td_streq(key, "names")) return value;
  return from_lines(arena, find_attachment(arena, model, ".txt"));
}
