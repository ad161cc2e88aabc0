#include "daemon/state/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// A file's name is part of its folder. Some file systems cannot sync one, and need not.
static td_status sync_name(const char *path) {
  td_arena arena = {0};
  int fd = open(td_path_folder(&arena, path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  td_status status =
      fd >= 0 && fsync(fd) && errno != EINVAL ? td_fail_errno("cannot write %s", path) : TD_OK;
  if (fd >= 0) close(fd);
  td_arena_release(&arena);
  return status;
}

static td_status make_parent(const char *path) {
  td_arena arena = {0};
  td_status status = td_make_folders_durably(td_path_folder(&arena, path));
  td_arena_release(&arena);
  return status;
}

td_status td_make_folders_durably(const char *path) {
  if (access(path, F_OK) == 0) return TD_OK;
  if (errno == ENOENT && strchr(path, '/')) TD_TRY(make_parent(path));
  TD_TRY(td_make_folders(path));
  return sync_name(path);
}

typedef struct {
  td_file_writer writer;
  const void *context;
} writing;

static td_status write_and_sync(int fd, const void *context) {
  const writing *self = context;
  TD_TRY(self->writer(fd, self->context));
  return fsync(fd) ? td_fail_errno("cannot write") : TD_OK;
}

td_status td_write_durably_with(const char *path, td_file_writer writer, const void *context) {
  TD_TRY(make_parent(path));
  TD_TRY(td_write_file_with(path, write_and_sync, &(writing){writer, context}));
  return sync_name(path);
}

static td_status write_bytes(int fd, const void *context) {
  const td_bytes *bytes = context;
  return td_write_all(fd, bytes->data, bytes->size);
}

td_status td_write_durably(const char *path, td_bytes contents) {
  td_arena arena = {0};
  td_bytes present;
  td_status absent = td_read_file(&arena, path, &present);
  bool is_there = !absent && present.size == contents.size &&
                  td_bytes_start_with(present, contents.data, contents.size);
  td_status_free(absent);
  td_arena_release(&arena);
  return is_there ? TD_OK : td_write_durably_with(path, write_bytes, &contents);
}

td_status td_remove_durably(const char *path) {
  if (unlink(path) == 0) return sync_name(path);
  return errno == ENOENT ? TD_OK : td_fail_errno("cannot remove %s", path);
}

td_words td_list_folder(td_arena *arena, const char *path) {
  td_words names = {0};
  struct dirent **found = NULL;
  int count = scandir(path, &found, NULL, alphasort);
  for (int i = 0; i < count; i++) {
    const char *name = found[i]->d_name;
    if (name[strspn(name, ".")]) TD_PUSH(arena, &names, td_arena_strdup(arena, name));
    free(found[i]);
  }
  free(found);
  return names;
}

void td_remove_temporaries(const char *folder) {
  td_arena arena = {0};
  td_words names = td_list_folder(&arena, folder);
  for (size_t i = 0; i < names.count; i++) {
    const char *ending = strrchr(names.items[i], '.');
    if (ending && td_streq(ending, ".tmp")) unlink(td_path_join(&arena, folder, names.items[i]));
  }
  td_arena_release(&arena);
}

cJSON *td_state_json_create(void) {
  cJSON *json = cJSON_CreateObject();
  td_json_add_int(json, "format", TD_STATE_FORMAT);
  return json;
}

const char *td_state_json_finish(td_arena *arena, cJSON *json) {
  td_text text = {0};
  td_json_finish(&text, json, false);
  return td_arena_adopt(arena, text.data);
}

td_status td_state_json_parse(const char *text, cJSON **out) {
  int64_t format;
  *out = cJSON_Parse(text);
  if (td_json_as_int(td_json_find(*out, "format"), &format) && format == TD_STATE_FORMAT)
    return TD_OK;
  cJSON_Delete(*out);
  *out = NULL;
  return td_fail(TD_MALFORMED, "it is damaged, or from a newer tensord");
}

td_status td_state_json_read(const char *path, cJSON **out) {
  td_arena arena = {0};
  td_bytes text;
  *out = NULL;
  td_status status = td_read_file(&arena, path, &text);
  if (!status) status = td_context(td_state_json_parse((const char *)text.data, out), "%s", path);
  td_arena_release(&arena);
  return status;
}

void td_state_json_put(cJSON *object, const char *key, const char *text) {
  if (text) cJSON_AddStringToObject(object, key, text);
}

const char *td_state_json_get(td_arena *arena, const cJSON *object, const char *key) {
  const char *text = cJSON_GetStringValue(td_json_find(object, key));
  return text ? td_arena_strdup(arena, text) : NULL;
}
