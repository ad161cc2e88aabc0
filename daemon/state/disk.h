// Writes that survive a power cut: once one has returned it is on the disk, and until then the old
// file is whole.
#pragma once

#include "base/command_line.h"
#include "base/file.h"
#include "base/json.h"

td_status td_make_folders_durably(const char *path);
td_status td_write_durably_with(const char *path, td_file_writer writer, const void *context);
// A file that holds these contents already is left alone, which spares a board's flash.
td_status td_write_durably(const char *path, td_bytes contents);
// A file that is not there is no failure.
td_status td_remove_durably(const char *path);

// In order. A folder that cannot be read is empty.
td_words td_list_folder(td_arena *arena, const char *path);
// What writes that were cut off have left. Nobody may be writing there.
void td_remove_temporaries(const char *folder);

// The files here are JSON objects with this as their "format". Their strings are bytes, since a
// path need not be UTF-8.
enum { TD_STATE_FORMAT = 1 };
cJSON *td_state_json_create(void);
// Prints and deletes it.
const char *td_state_json_finish(td_arena *arena, cJSON *json);
td_status td_state_json_parse(const char *text, cJSON **out);
td_status td_state_json_read(const char *path, cJSON **out);
// NULL adds nothing, and nothing gives NULL.
void td_state_json_put(cJSON *object, const char *key, const char *text);
const char *td_state_json_get(td_arena *arena, const cJSON *object, const char *key);
