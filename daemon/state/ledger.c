#include "daemon/state/ledger.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/log.h"
#include "base/map.h"
#include "base/memory.h"
#include "daemon/state/disk.h"

enum { BLOCK_BYTES = 4096, RESERVE_BYTES = 16 * BLOCK_BYTES };

// One state of a record. It holds the record's files.
typedef struct {
  td_arena arena;
  const char *text;
  td_file_digests files;
  bool serves_push;
} edition;

typedef struct td_page {
  struct td_page *next;
  char *name;
  edition *current, *written; // the same, unless a write has failed; NULL for an empty record
} page;

static edition *edition_of(td_ledger *self, const td_record *record) {
  if (!record->versions.count && !record->cover) return NULL;
  edition *made = td_alloc(sizeof *made);
  td_file_digests files = td_record_files(&made->arena, record);
  made->text = td_record_print(&made->arena, record);
  made->files = td_file_digests_copy(&made->arena, &files);
  made->serves_push = td_record_serves_push(record);
  td_store_retain(&self->store, &made->files);
  return made;
}

static void free_edition(td_ledger *self, edition *old) {
  if (!old) return;
  td_store_release(&self->store, &old->files);
  td_arena_release(&old->arena);
  free(old);
}

static page **find_page(td_ledger *self, const char *name) {
  page **link = &self->pages;
  while (*link && !td_streq((*link)->name, name)) link = &(*link)->next;
  return link;
}

static void turn_page(td_ledger *self, const char *name, edition *fresh, bool is_written) {
  pthread_mutex_lock(&self->lock);
  page **link = find_page(self, name);
  if (!*link) (*link = td_alloc(sizeof(page)))->name = td_strdup(name);
  page *at = *link, old = *at;
  at->current = fresh;
  if (is_written) at->written = fresh;
  if (!at->current && !at->written) {
    *link = at->next;
    free(at->name);
    free(at);
  }
  pthread_mutex_unlock(&self->lock);
  if (old.current != old.written) free_edition(self, old.current);
  if (is_written) free_edition(self, old.written);
}

static const char *record_path(const td_ledger *self, td_arena *arena, const char *name) {
  return td_arena_printf(arena, "%s/models/%s.json", self->folder, name);
}

static td_status read_page(td_ledger *self, td_arena *arena, const char *name) {
  const char *path = record_path(self, arena, name);
  td_bytes text;
  td_record record;
  TD_TRY(td_read_file(arena, path, &text));
  TD_TRY(td_context(td_record_parse(arena, name, (const char *)text.data, &record), "%s", path));
  turn_page(self, name, edition_of(self, &record), true);
  return TD_OK;
}

// Room that is set aside, so that a rollback can be written down on a full disk.
static void make_reserve(const td_ledger *self) {
  int fd = open(self->reserve, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
  if (fd < 0) return;
  off_t size = lseek(fd, 0, SEEK_END);
  while (size < RESERVE_BYTES && !posix_fallocate(fd, size, BLOCK_BYTES)) size += BLOCK_BYTES;
  close(fd);
}

void td_ledger_open(td_ledger *self, td_arena *lasting, const char *folder) {
  td_arena arena = {0};
  self->folder = folder;
  self->store.folder = td_path_join(lasting, folder, "files");
  self->reserve = td_path_join(lasting, folder, "reserve");
  const char *models = td_path_join(&arena, folder, "models");
  const char *folders[] = {folder, models, self->store.folder};
  for (size_t i = 0; i < TD_COUNT(folders); i++) td_remove_temporaries(folders[i]);

  td_words files = td_list_folder(&arena, models);
  bool knows_all = true;
  for (size_t i = 0; i < files.count; i++) {
    td_status unread = read_page(self, &arena, td_path_stem(&arena, files.items[i]));
    knows_all &= !unread;
    td_log_status(TD_LOG_WARNING, td_context(unread, "a model's kept versions are not used"));
  }
  if (knows_all) td_store_sweep(&self->store);
  td_arena_release(&arena);
}

void td_ledger_close(td_ledger *self) {
  self->store.folder = NULL; // so that its files stay
  while (self->pages) turn_page(self, self->pages->name, NULL, true);
  td_arena_release(&self->store.arena);
  td_status_free(self->obstacle);
}

td_record td_ledger_read(td_ledger *self, td_arena *arena, const char *name) {
  pthread_mutex_lock(&self->lock);
  const page *at = *find_page(self, name);
  const char *text = at && at->current ? td_arena_strdup(arena, at->current->text) : NULL;
  pthread_mutex_unlock(&self->lock);
  td_record record = {td_arena_strdup(arena, name)};
  if (text) td_log_status(TD_LOG_ERROR, td_record_parse(arena, name, text, &record));
  return record;
}

td_words td_ledger_names(td_ledger *self, td_arena *arena, bool only_pushed) {
  td_words names = {0};
  pthread_mutex_lock(&self->lock);
  for (const page *at = self->pages; at; at = at->next)
    if (!only_pushed || (at->current && at->current->serves_push))
      TD_PUSH(arena, &names, td_arena_strdup(arena, at->name));
  pthread_mutex_unlock(&self->lock);
  return names;
}

static td_status write_edition(const char *path, const edition *fresh) {
  return fresh ? td_write_durably(path, td_bytes_of(fresh->text)) : td_remove_durably(path);
}

// The record that is replaced gives the room back.
static td_status write_with_reserve(td_ledger *self, const char *path, const edition *fresh) {
  td_status status = write_edition(path, fresh);
  if (status && unlink(self->reserve) == 0) {
    td_status_free(status);
    status = write_edition(path, fresh);
  }
  make_reserve(self);
  return status;
}

static td_status write_page(td_ledger *self, const td_record *record, bool insists) {
  td_arena arena = {0};
  edition *fresh = edition_of(self, record);
  const char *path = record_path(self, &arena, record->name);
  td_status status = write_with_reserve(self, path, fresh);
  if (!status || insists) turn_page(self, record->name, fresh, !status);
  else free_edition(self, fresh);
  td_arena_release(&arena);
  return status;
}

td_status td_ledger_write(td_ledger *self, const td_record *record) {
  return write_page(self, record, false);
}

td_status td_ledger_insist(td_ledger *self, const td_record *record) {
  return write_page(self, record, true);
}

void td_ledger_make_room(td_ledger *self, const char *name, uint64_t bytes) {
  td_arena arena = {0};
  td_record record = td_ledger_read(self, &arena, name);
  size_t count = record.versions.count;
  uint64_t room = count > 1 ? td_store_free_bytes(&self->store) : 0;
  while (room < bytes && record.versions.count > 1)
    room += td_store_bytes_held_once(
        &self->store, &record.versions.items[--record.versions.count].snapshot.files);
  if (room >= bytes && record.versions.count < count) {
    td_log(TD_LOG_WARNING, "model \"%s\" keeps fewer earlier versions, since the disk is full",
           name);
    td_log_status(TD_LOG_WARNING, td_ledger_write(self, &record));
  }
  td_arena_release(&arena);
}

// Work for the writer that nobody waits for.
typedef struct {
  td_ledger *ledger;
  td_arena arena;
  td_map names;
  td_file_digests files;
  td_work work;
} chore;

static void free_chore(void *context) {
  chore *self = context;
  td_arena_release(&self->arena);
  free(self);
}

static chore *create_chore(td_ledger *ledger, void (*run)(void *)) {
  chore *self = td_alloc(sizeof *self);
  *self = (chore){ledger, .work = {run, free_chore, self}};
  return self;
}

static void prune(void *context) {
  chore *self = context;
  td_words names = td_ledger_names(self->ledger, &self->arena, false);
  for (size_t i = 0; i < names.count; i++) {
    const edition *current = (*find_page(self->ledger, names.items[i]))->current;
    if (!td_map_get_name(&self->names, names.items[i]) && !(current && current->serves_push))
      td_log_status(TD_LOG_WARNING, td_ledger_insist(self->ledger, &(td_record){names.items[i]}));
  }
}

void td_ledger_keep_only(td_ledger *ledger, const td_words *names) {
  chore *self = create_chore(ledger, prune);
  for (size_t i = 0; i < names->count; i++)
    td_map_put_name(&self->arena, &self->names, td_arena_strdup(&self->arena, names->items[i]),
                    self);
  td_worker_submit(ledger->writer, &self->work);
}

static void submit_for_files(td_ledger *ledger, void (*run)(void *), const td_file_digests *files) {
  chore *self = create_chore(ledger, run);
  self->files = td_file_digests_copy(&self->arena, files);
  td_worker_submit(ledger->writer, &self->work);
}

static void release(void *context) {
  chore *self = context;
  td_store_release(&self->ledger->store, &self->files);
}

void td_ledger_let_go(td_ledger *ledger, const td_file_digests *files) {
  submit_for_files(ledger, release, files);
}

static void copy(void *context) {
  chore *self = context;
  td_store *store = &self->ledger->store;
  td_store_retain(store, &self->files);
  for (size_t i = 0; i < self->files.count; i++)
    td_status_free(
        td_store_add_file(store, self->files.items[i].path, self->files.items[i].digest));
  release(self);
}

void td_ledger_copy_ahead(td_ledger *ledger, const td_file_digests *files) {
  submit_for_files(ledger, copy, files);
}
