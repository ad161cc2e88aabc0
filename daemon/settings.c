#include "daemon/settings.h"

#include <stdlib.h>
#include <string.h>

#include "base/encoding.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "devices/vta/target.h"

// `kept` takes the file's place, unless it is NULL.
static td_status read_text(td_settings *self, const char *path, const char *kept, td_bytes *out,
                           const char **text) {
  if (kept) *out = td_bytes_of(kept);
  else TD_TRY(td_read_file(&self->arena, path, out));
  td_bytes utf8 = td_as_utf8(&self->arena, *out);
  *text = td_arena_strndup(&self->arena, (const char *)utf8.data, utf8.size);
  return TD_OK;
}

static td_status read_token(td_settings *self, const char *kept) {
  static const char spaces[] = " \t\r\n";
  const char *path = self->config.token_file;
  td_bytes file;
  TD_TRY(read_text(self, path, kept, &file, &self->texts.token));
  char *token = td_decode_text(&self->arena, file);
  token += strspn(token, spaces);
  char *end = token + strcspn(token, spaces);
  if (end == token || end[strspn(end, spaces)])
    return td_fail(TD_INVALID, "%s must hold one word, the token", path);
  *end = '\0';
  self->token = token;
  return TD_OK;
}

// A token that has been replaced since must not come back.
static td_status read_newest_token(td_settings *self, const char *kept) {
  td_status status = read_token(self, NULL);
  if (!status || !kept) return status;
  td_status_free(status);
  return read_token(self, kept);
}

static td_status read_vta_config(td_settings *self, const char *kept, td_digest *digest) {
  const char *path = self->config.vta.config;
  td_bytes file;
  TD_TRY(read_text(self, path, kept, &file, &self->texts.vta));
  self->devices.vta.config_text = self->texts.vta;
  *digest = td_digest_of_string(self->texts.vta);
  return td_vta_read_settings(&self->devices.vta, &(td_vta_config){0});
}

static td_status read_config(td_settings *self, const char *path, const char *kept) {
  td_bytes file;
  TD_TRY(read_text(self, path, kept, &file, &self->texts.config));
  return td_context(
      td_config_parse(&self->arena, file, td_path_folder(&self->arena, path), &self->config), "%s",
      path);
}

static td_status check_hardware(const td_vta_settings *vta, td_digest *bitstream,
                                td_digest *library) {
  if (vta->bitstream)
    TD_TRY(td_context(td_digest_file(vta->bitstream, bitstream), "vta.bitstream"));
  if (!vta->library) return TD_OK;
  td_status status = td_digest_file(vta->library, library);
  return td_context(status ? status : td_vta_check_library(vta), "vta.library");
}

static td_status read_devices(td_settings *self, const td_settings_texts *kept) {
  const td_vta_section *vta = &self->config.vta;
  self->devices.vta = (td_vta_settings){
      vta->config, vta->bitstream,          vta->memory,   vta->timeout_seconds, vta->coherent,
      vta->strict, .library = vta->library, vta->waveforms};
  td_digest files[3] = {0};
  if (vta->config) TD_TRY(td_context(read_vta_config(self, kept->vta, &files[0]), "vta.config"));
  td_status unread = check_hardware(&self->devices.vta, &files[1], &files[2]);
  if (!kept->config) TD_TRY(unread);
  td_status_free(unread); // the models that need no VTA still serve
  const char *text = td_arena_printf(&self->arena, "%s %s %a %d %d %s", files[0].hex, files[1].hex,
                                     vta->timeout_seconds, vta->coherent, vta->strict,
                                     vta->memory ? vta->memory : "");
  if (vta->library)
    text = td_arena_printf(&self->arena, "%s %s %s", text, files[2].hex,
                           vta->waveforms ? vta->waveforms : "");
  self->devices_digest = td_digest_of_string(text);
  return TD_OK;
}

static td_status read_settings(td_settings *self, const td_arguments *given,
                               const td_settings_texts *kept) {
  td_config *config = &self->config;
  if (given->config) TD_TRY(read_config(self, given->config, kept->config));
  if (given->http) config->http = given->http;
  if (given->socket) config->socket = given->socket;
  if (given->cache_folder) config->cache_folder = given->cache_folder;
  if (given->threads) config->threads = given->threads;
  config->shared_memory |= given->shared_memory;
  for (size_t i = 0; i < given->models.count; i++) {
    const char *path = given->models.items[i];
    TD_TRY(
        td_add_model_config(&self->arena, &config->models, td_path_stem(&self->arena, path), path));
  }
  TD_TRY(td_config_finish(&self->arena, config));
  TD_TRY(read_devices(self, kept));
  return config->token_file ? td_context(read_newest_token(self, kept->token), "listen.token_file")
                            : TD_OK;
}

static td_settings *create(void) {
  td_settings *self = td_alloc(sizeof *self);
  *self = (td_settings){.references = 1, .config = td_config_defaults()};
  return self;
}

td_status td_settings_restore(const td_arguments *arguments, const td_settings_texts *texts,
                              td_settings **out) {
  td_settings *self = create();
  td_status status = read_settings(self, arguments, texts);
  if (status) td_settings_release(self);
  else *out = self;
  return status;
}

td_status td_settings_read(const td_arguments *arguments, td_arena *arena, td_words *files,
                           td_settings **out) {
  td_settings *self = create();
  td_status status = read_settings(self, arguments, &(td_settings_texts){0});
  const char *paths[] = {arguments->config, self->config.token_file, self->config.vta.config,
                         self->config.vta.bitstream, self->config.vta.library};
  for (size_t i = 0; i < TD_COUNT(paths); i++)
    if (paths[i]) TD_PUSH(arena, files, td_arena_strdup(arena, paths[i]));
  if (status) td_settings_release(self);
  else *out = self;
  return status;
}

td_settings *td_settings_retain(td_settings *self) {
  self->references++;
  return self;
}

void td_settings_release(td_settings *self) {
  if (!self || --self->references) return;
  td_arena_release(&self->arena);
  free(self);
}

bool td_settings_accept_token(const td_settings *self, const char *header) {
  static const char scheme[] = "Bearer ";
  if (!self->token) return true;
  if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0) return false;
  const char *given = header + strlen(scheme);
  given += strspn(given, " ");
  size_t length = strlen(given), own_length = strlen(self->token);
  volatile size_t difference = length ^ own_length;
  for (size_t i = 0; i < length; i++)
    difference |= (unsigned char)(given[i] ^ self->token[i % own_length]);
  return !difference;
}

static bool differ(const char *a, const char *b) { return a && b ? !td_streq(a, b) : a != b; }

td_words td_settings_needing_restart(td_arena *arena, const td_config *running,
                                     const td_config *wanted) {
  const struct {
    const char *name;
    bool differs;
  } fixed[] = {
      {"listen.http", differ(running->http, wanted->http)},
      {"listen.socket", differ(running->socket, wanted->socket)},
      {"cache.dir", differ(running->cache_folder, wanted->cache_folder)},
      {"threads", running->threads != wanted->threads},
      {"limits.max_compile_jobs", running->limits.compile_jobs != wanted->limits.compile_jobs},
      {"limits.compile_timeout", running->limits.compile_seconds != wanted->limits.compile_seconds},
  };
  td_words names = {0};
  for (size_t i = 0; i < TD_COUNT(fixed); i++)
    if (fixed[i].differs) TD_PUSH(arena, &names, fixed[i].name);
  return names;
}
