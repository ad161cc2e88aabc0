#include "daemon/state/last_config.h"

#include <stdlib.h>

#include "base/log.h"
#include "base/memory.h"
#include "daemon/state/disk.h"

static const char file_name[] = "config.json";

typedef struct {
  td_arena arena;
  const char *path, *text;
  td_work work;
} writing;

static void write_config(void *context) {
  const writing *self = context;
  td_log_status(TD_LOG_WARNING, td_context(td_write_durably(self->path, td_bytes_of(self->text)),
                                           "the config is not kept as the last good one"));
}

static void free_writing(void *context) {
  writing *self = context;
  td_arena_release(&self->arena);
  free(self);
}

void td_last_config_keep(td_ledger *ledger, const td_settings *settings, const td_settings *first) {
  if (!ledger->folder || !settings->texts.config) return;
  cJSON *json = td_state_json_create();
  td_state_json_put(json, "config", settings->texts.config);
  td_state_json_put(json, "token", settings->texts.token);
  td_state_json_put(json, "vta", settings->texts.vta);
  td_state_json_put(json, "http", first->config.http ? first->config.http : "off");
  td_state_json_put(json, "socket", first->config.socket ? first->config.socket : "off");
  writing *self = td_alloc(sizeof *self);
  self->path = td_path_join(&self->arena, ledger->folder, file_name);
  self->text = td_state_json_finish(&self->arena, json);
  self->work = (td_work){write_config, free_writing, self};
  td_worker_submit(ledger->writer, &self->work);
}

td_status td_last_config_read(td_arena *arena, const char *folder, const td_arguments *arguments,
                              td_settings **out) {
  cJSON *json;
  TD_TRY(td_state_json_read(td_path_join(arena, folder, file_name), &json));
  td_settings_texts texts = {td_state_json_get(arena, json, "config"),
                             td_state_json_get(arena, json, "token"),
                             td_state_json_get(arena, json, "vta")};
  td_arguments then = *arguments;
  if (!then.http) then.http = td_state_json_get(arena, json, "http");
  if (!then.socket) then.socket = td_state_json_get(arena, json, "socket");
  cJSON_Delete(json);
  return td_settings_restore(&then, &texts, out);
}
