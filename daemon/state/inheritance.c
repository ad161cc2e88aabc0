#include "daemon/state/inheritance.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"
#include "base/memory.h"
#include "daemon/state/cover.h"
#include "daemon/state/disk.h"
#include "daemon/state/place.h"

const char *td_shared_bundles(td_arena *arena, const char *shared_folder) {
  return td_path_join(arena, shared_folder, "bundles");
}

static const char *link_path(td_arena *arena, const char *folder, const char *name) {
  return td_arena_printf(arena, "%s/names/%s", folder, name);
}

static bool follow_link(td_arena *arena, const char *folder, const char *name, td_digest *out) {
  char target[PATH_MAX] = "";
  return readlink(link_path(arena, folder, name), target, sizeof target - 1) > 0 &&
         td_digest_parse(td_path_name(target), out);
}

static td_status inherit(td_ledger *ledger, td_arena *arena, const td_config *config,
                         const char *folder, const char *name) {
  td_record record = td_ledger_read(ledger, arena, name);
  if (record.cover || !follow_link(arena, folder, name, &record.bundle)) return TD_OK;
  td_model_configs unlisted = {0};
  const td_model_config *entry = td_find_model_config(&config->models, name);
  if (!entry) TD_TRY(td_add_model_config(arena, &unlisted, name, TD_PUSHED_PATH));
  record.cover = TD_COVER_PUSH;
  record.covered = td_cover_snapshot(arena, &record, entry ? entry : unlisted.items);
  record.shared_folder = td_absolute_path(arena, folder);
  // With no settings, it serves on even if it cannot meet an entry that was not held against it
  // then.
  td_accepted version = {.crash_key = record.bundle};
  td_model_configs bare = {0};
  TD_TRY(td_add_model_config(arena, &bare, name, TD_PUSHED_PATH));
  version.snapshot.config = *bare.items;
  TD_PUSH(arena, &version.snapshot.files, (td_file_digest){TD_PUSHED_PATH, record.bundle});
  td_record_accept(arena, &record, &version);
  td_log(TD_LOG_INFO, "model \"%s\" takes over its push from %s", name, folder);
  return td_ledger_insist(ledger, &record);
}

td_status td_inherit_pushes(td_ledger *ledger, const td_config *config) {
  td_arena arena = {0};
  td_status failure = TD_OK;
  const char *parents[] = {td_service_state_folder(&arena), config->cache_folder};
  for (size_t i = 0; i < TD_COUNT(parents); i++) {
    if (!parents[i]) continue;
    const char *folder = td_path_join(&arena, parents[i], "pushed");
    td_words names = td_list_folder(&arena, link_path(&arena, folder, ""));
    td_remove_temporaries(td_shared_bundles(&arena, folder));
    for (size_t j = 0; j < names.count; j++) {
      td_status status = inherit(ledger, &arena, config, folder, names.items[j]);
      if (failure) td_status_free(status);
      else failure = status;
    }
  }
  td_arena_release(&arena);
  return failure;
}

void td_remove_shared_push(const char *folder, const char *name) {
  td_arena arena = {0};
  td_digest own, other;
  bool is_unused =
      follow_link(&arena, folder, name, &own) && !unlink(link_path(&arena, folder, name));
  td_words names = td_list_folder(&arena, link_path(&arena, folder, ""));
  for (size_t i = 0; i < names.count && is_unused; i++)
    is_unused =
        !follow_link(&arena, folder, names.items[i], &other) || !td_digest_equal(own, other);
  if (is_unused) unlink(td_path_join(&arena, td_shared_bundles(&arena, folder), own.hex));
  td_arena_release(&arena);
}

static bool belongs_to(td_arena *arena, const td_accepted *version, const td_model_config *entry) {
  return version->absolute_path &&
         td_streq(version->absolute_path, td_absolute_path(arena, entry->path));
}

void td_forget_other_models(td_ledger *ledger, const td_config *config) {
  td_arena arena = {0};
  for (size_t i = 0; i < config->models.count; i++) {
    const td_model_config *entry = &config->models.items[i];
    td_record record = td_ledger_read(ledger, &arena, entry->name);
    bool is_its_own = !record.versions.count || td_record_serves_push(&record);
    for (size_t j = 0; j < record.versions.count; j++)
      is_its_own |= belongs_to(&arena, &record.versions.items[j], entry);
    if (!is_its_own)
      td_log_status(TD_LOG_WARNING, td_ledger_insist(ledger, &(td_record){entry->name}));
  }
  td_arena_release(&arena);
}

static int folder_length(const char *path) { return (int)(td_path_name(path) - path); }

// A file that the entry does not name lies beside the model.
static const char *respell_file(td_arena *arena, const char *path, const td_model_config *old,
                                const td_model_config *fresh) {
  td_words from = td_configured_files(arena, old), to = td_configured_files(arena, fresh);
  for (size_t i = 0; i < from.count; i++)
    if (td_streq(from.items[i], path)) return to.items[i];
  if (strncmp(path, old->path, (size_t)folder_length(old->path)) != 0) return path;
  return td_arena_printf(arena, "%.*s%s", folder_length(fresh->path), fresh->path,
                         path + folder_length(old->path));
}

static bool respell(td_arena *arena, td_snapshot *snapshot, const td_model_config *entry) {
  td_model_config old = snapshot->config;
  if (!old.folder || !entry->folder || td_streq(old.folder, entry->folder)) return false;
  td_log_status(TD_LOG_WARNING, td_reread_entry(arena, &old, entry->folder, &snapshot->config));
  for (size_t i = 0; i < snapshot->files.count; i++) {
    td_file_digest *file = &snapshot->files.items[i];
    file->path = respell_file(arena, file->path, &old, &snapshot->config);
  }
  return true;
}

void td_respell_paths(td_ledger *ledger, const td_config *config) {
  td_arena arena = {0};
  for (size_t i = 0; i < config->models.count; i++) {
    const td_model_config *entry = &config->models.items[i];
    td_record record = td_ledger_read(ledger, &arena, entry->name);
    bool differs = respell(&arena, &record.covered, entry);
    for (size_t j = 0; j < record.versions.count; j++)
      differs |= respell(&arena, &record.versions.items[j].snapshot, entry);
    if (differs) td_log_status(TD_LOG_WARNING, td_ledger_insist(ledger, &record));
  }
  td_arena_release(&arena);
}
