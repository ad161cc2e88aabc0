// What a daemon remembers of one model: the versions that it accepted, and what a client has put in
// the place of the configured files.
#pragma once

#include "config/model_config.h"
#include "graph-runtime/params.h"
#include "jit/description.h"

// Stands for the path of a pushed bundle, which exists only as a copy.
#define TD_PUSHED_PATH "the pushed bundle"

// The one that serves, and two to go back to.
enum { TD_KEPT_VERSIONS = 3 };

// A model's entry and its files, as they were at one moment.
typedef struct {
  td_model_config config;
  td_file_digests files;
} td_snapshot;

typedef struct {
  td_snapshot snapshot;
  const char *absolute_path; // NULL for a push
  td_digest crash_key;       // td_crash_record's
  td_description interface;  // what its clients send and get; without a format if that is unknown
} td_accepted;

// An update that took long to fail, which the next start should not wait for again.
typedef struct {
  td_digest crash_key;
  const char *cause; // NULL if there is none
} td_slow_failure;

typedef enum { TD_COVER_NONE, TD_COVER_PUSH, TD_COVER_ROLLBACK } td_cover;

typedef struct {
  const char *name;
  TD_LIST(td_accepted) versions; // the newest first
  td_cover cover;                // after a rollback, the newest version is to serve
  td_digest bundle;              // of a push
  td_snapshot covered;           // what was configured then; its files are not kept
  TD_LIST(td_tensors) traffic;   // the shapes in use when an update was last refused, without data
  td_slow_failure slow_failure;
  const char *shared_folder; // where an earlier release left the push, or NULL
} td_record;

static inline bool td_is_pushed(const td_model_config *config) {
  return td_streq(config->path, TD_PUSHED_PATH);
}
// The entry, with a bundle in the place of its files.
td_model_config td_with_pushed_bundle(const td_model_config *config);
// Equal for two snapshots that make the same version.
td_digest td_snapshot_digest(const td_snapshot *snapshot);

// Reads an entry again, with its relative paths starting at `folder`.
td_status td_reread_entry(td_arena *arena, const td_model_config *config, const char *folder,
                          td_model_config *out);

// Whether what is to serve is a pushed bundle, so that the model needs no entry in the config.
bool td_record_serves_push(const td_record *record);
// All that the store has to keep for it.
td_file_digests td_record_files(td_arena *arena, const td_record *record);
// The place of a version in the list, or the list's length.
size_t td_record_find(const td_record *record, td_digest snapshot);
// Makes it the newest, and lets the oldest go.
void td_record_accept(td_arena *arena, td_record *record, const td_accepted *version);

const char *td_record_print(td_arena *arena, const td_record *record);
td_status td_record_parse(td_arena *arena, const char *name, const char *text, td_record *out);
