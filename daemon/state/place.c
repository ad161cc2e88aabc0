#include "daemon/state/place.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "daemon/state/disk.h"

enum { SECONDS_TO_STOP = 30, SECONDS_TO_DIE = 1, POLL_MICROSECONDS = 20000 };

typedef struct {
  const char *config, *cache;
  const char *options; // that tell daemons of one config apart
} owner;

typedef struct {
  td_place *place;
  td_arena *arena;
  owner owner;
  bool has_config; // that it can start with
  // The second is for a daemon that shares its config with another, and listens elsewhere.
  const char *first_name, *second_name;
} search;

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

const char *td_service_state_folder(td_arena *arena) {
  const char *folders = variable("STATE_DIRECTORY");
  return folders ? td_arena_strndup(arena, folders, strcspn(folders, ":")) : NULL;
}

const char *td_absolute_path(td_arena *arena, const char *path) {
  char here[PATH_MAX];
  while (td_starts_with(path, "./")) path += 1 + strspn(path + 1, "/");
  return td_path_join(arena, getcwd(here, sizeof here) ? here : ".", path);
}

// The cache folder comes last, for a user without a home that can be written.
static td_words list_roots(const search *self, const char *given) {
  td_arena *arena = self->arena;
  const char *states = variable("XDG_STATE_HOME"), *home = variable("HOME");
  td_words roots = {0};
  if (!given) given = td_service_state_folder(arena);
  if (given) TD_PUSH(arena, &roots, td_path_join(arena, given, "daemons"));
  else if (states) TD_PUSH(arena, &roots, td_path_join(arena, states, "tensord/daemons"));
  else if (home) TD_PUSH(arena, &roots, td_path_join(arena, home, ".local/state/tensord/daemons"));
  if (!given && self->owner.cache)
    TD_PUSH(arena, &roots, td_path_join(arena, self->owner.cache, "daemons"));
  return roots;
}

static bool exists(const char *path) { return access(path, F_OK) == 0; }

static bool is_absent(const char *path) { return !exists(path) && errno == ENOENT; }

static bool are_equal(const char *a, const char *b) { return a && b && td_streq(a, b); }

static const char *signature_path(td_arena *arena, const char *folder) {
  return td_path_join(arena, folder, "owner.json");
}

static owner read_owner(td_arena *arena, const char *folder) {
  cJSON *json;
  td_status_free(td_state_json_read(signature_path(arena, folder), &json));
  owner found = {td_state_json_get(arena, json, "config"), td_state_json_get(arena, json, "cache"),
                 td_state_json_get(arena, json, "options")};
  cJSON_Delete(json);
  return found;
}

static const char *print_owner(td_arena *arena, const owner *self) {
  cJSON *json = td_state_json_create();
  td_state_json_put(json, "config", self->config);
  td_state_json_put(json, "cache", self->cache);
  td_state_json_put(json, "options", self->options);
  return td_state_json_finish(arena, json);
}

// The lock of one that is stopping is a shared one. One that was killed may take a moment too.
static double seconds_to_wait_for_holder(int fd) {
  if (flock(fd, LOCK_SH | LOCK_NB)) return SECONDS_TO_DIE;
  flock(fd, LOCK_UN);
  return SECONDS_TO_STOP;
}

// TD_UNAVAILABLE if another daemon has it. A file system without locks has to do without.
static td_status take(search *self, const char *folder, bool waits) {
  int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (fd < 0) return td_fail_errno("cannot open %s", folder);
  for (int64_t start = td_now_ns(); flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK;) {
    if (!waits || td_seconds_since(start) >= seconds_to_wait_for_holder(fd)) {
      close(fd);
      return td_fail(TD_UNAVAILABLE, "another daemon is using %s", folder);
    }
    usleep(POLL_MICROSECONDS);
  }
  *self->place = (td_place){folder, fd, is_absent(signature_path(self->arena, folder))};
  return TD_OK;
}

static bool was_started_alike(const search *self, const char *folder) {
  return are_equal(read_owner(self->arena, folder).options, self->owner.options);
}

static td_status make_and_take(search *self, const char *folder) {
  if (self->has_config && !exists(folder)) {
    TD_TRY(td_make_folders_durably(folder));
    chmod(folder, 0700); // it holds code, and the token
  }
  return take(self, folder, was_started_alike(self, folder));
}

static bool adopt(search *self, const char *folder, const char *new_name) {
  owner last = read_owner(self->arena, folder);
  if (!last.config || !is_absent(last.config) || !are_equal(last.cache, self->owner.cache))
    return false;
  td_status_free(take(self, folder, false));
  if (self->place->folder && rename(folder, new_name)) td_place_close(self->place);
  if (!self->place->folder) return false;
  td_log(TD_LOG_INFO, "taking over what was kept for %s, which is gone", last.config);
  self->place->folder = new_name;
  return self->place->is_adopted = true;
}

static td_status open_in(search *self, const char *root) {
  td_arena *arena = self->arena;
  const char *first = td_path_join(arena, root, self->first_name),
             *second = td_path_join(arena, root, self->second_name);
  if (exists(second)) return make_and_take(self, second);
  td_words others = {0};
  if (self->owner.config && self->has_config && !exists(first))
    others = td_list_folder(arena, root);
  for (size_t i = 0; i < others.count; i++)
    if (adopt(self, td_path_join(arena, root, others.items[i]), first)) return TD_OK;
  td_status status = make_and_take(self, first);
  // A twin gets no folder, since every later start would choose that one and miss the pushes.
  if (td_status_code(status) != TD_UNAVAILABLE || was_started_alike(self, first)) return status;
  td_status_free(status);
  return make_and_take(self, second);
}

// Where it was before comes first, even if that disk has since become read-only.
static td_status open_in_any(search *self, const td_words *roots) {
  for (size_t i = 0; i < roots->count; i++)
    if (exists(td_path_join(self->arena, roots->items[i], self->first_name)))
      return open_in(self, roots->items[i]);
  td_status status = td_fail(TD_NOT_FOUND, "there is no home folder: give --state-dir");
  for (size_t i = 0; i < roots->count && status; i++) {
    td_status_free(status);
    status = open_in(self, roots->items[i]);
  }
  return status;
}

static const char *extend_name(td_arena *arena, const char *name, const char *distinction) {
  return td_arena_printf(arena, "%s-%.12s", name, td_digest_of_string(distinction).hex);
}

static const char *print_path(td_arena *arena, const char *path) {
  if (!path) return "";
  return td_is_off(path) || *path == '@' ? path : td_absolute_path(arena, path);
}

static const char *print_options(td_arena *arena, const td_arguments *given) {
  return td_arena_printf(arena, "%s %s %s", print_path(arena, given->socket),
                         given->http ? given->http : "", print_path(arena, given->cache_folder));
}

td_status td_place_open(td_place *place, td_arena *arena, const td_arguments *given,
                        const td_config *config) {
  *place = (td_place){0};
  if (given->state_folder && td_is_off(given->state_folder)) return TD_OK;
  search self = {place, arena, .has_config = config, .first_name = "command-line"};
  const char *cache = config ? config->cache_folder : given->cache_folder;
  if (cache) self.owner.cache = td_absolute_path(arena, cache);
  self.owner.options = print_options(arena, given);
  if (given->config) {
    self.owner.config = td_absolute_path(arena, given->config);
    self.first_name = extend_name(arena, "config", self.owner.config);
  }
  self.second_name = extend_name(arena, self.first_name, self.owner.options);
  td_words roots = list_roots(&self, given->state_folder);
  TD_TRY(open_in_any(&self, &roots));
  if (config) place->owner = print_owner(arena, &self.owner);
  return TD_OK;
}

td_status td_place_sign(const td_place *self) {
  if (!self->owner) return TD_OK;
  td_arena arena = {0};
  td_status status =
      td_write_durably(signature_path(&arena, self->folder), td_bytes_of(self->owner));
  td_arena_release(&arena);
  return status;
}

void td_place_give_notice(const td_place *self) {
  if (self->folder) flock(self->lock, LOCK_SH | LOCK_NB);
}

void td_place_close(td_place *self) {
  if (self->folder) close(self->lock);
  *self = (td_place){0};
}
