// tensorctl push, unpush and rollback.
#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "clients/c/client.h"
#include "clients/tensorctl/commands.h"

static void warn_of(const cJSON *model, const char *key, const char *words) {
  if (cJSON_IsString(td_json_find(model, key)))
    td_log(TD_LOG_WARNING, "%s%s", words, td_text_of(model, key));
}

static td_status print_outcome(const td_invocation *self, const char *reply) {
  cJSON *model;
  TD_TRY(td_json_parse(td_bytes_of(reply), &model));
  warn_of(model, "warning", "");
  warn_of(model, "store_error", "it may not survive a restart: ");
  if (self->json) {
    td_print_json(model);
    return TD_OK;
  }
  printf("%s: version %s is serving\n", self->words.items[0], td_text_of(model, "version"));
  cJSON_Delete(model);
  return TD_OK;
}

td_status td_command_push(td_invocation *self) {
  const char *name = self->words.items[0], *reply;
  td_bytes bundle;
  TD_TRY(td_read_file(&self->arena, self->words.items[1], &bundle));
  TD_TRY(
      td_called(self->client, tensord_push(self->client, name, bundle.data, bundle.size, &reply)));
  return print_outcome(self, reply);
}

td_status td_command_unpush(td_invocation *self) {
  return td_called(self->client, tensord_unpush(self->client, self->words.items[0]));
}

td_status td_command_rollback(td_invocation *self) {
  const char *path, *reply;
  TD_TRY(td_model_path(&self->arena, "/v2/repository/models/", self->words.items[0], NULL,
                       "/rollback", &path));
  TD_TRY(td_called(self->client, tensord_post(self->client, path, NULL, &reply)));
  return print_outcome(self, reply);
}
