// tensorctl describe, load and unload.
#include <stdio.h>

#include "clients/c/client.h"
#include "clients/tensorctl/commands.h"

static td_status print_ports(td_arena *arena, const char *role, const cJSON *ports) {
  const cJSON *item;
  cJSON_ArrayForEach (item, ports) {
    td_tensor port;
    TD_TRY(td_json_as_tensor_info(arena, item, &port));
    printf("%s %s: %s%s\n", role, port.name, td_dtype_name(port.type),
           td_shape_format(&port.shape).text);
  }
  return TD_OK;
}

td_status td_command_describe(td_invocation *self) {
  const char *path, *reply;
  cJSON *model;
  TD_TRY(td_model_path(&self->arena, "/v2/models/", self->words.items[0], NULL, "", &path));
  TD_TRY(td_called(self->client, tensord_get(self->client, path, &reply)));
  TD_TRY(td_json_parse(td_bytes_of(reply), &model));
  if (self->json) {
    td_print_json(model);
    return TD_OK;
  }
  printf("format: %s\n", td_text_of(model, "platform"));
  td_status status = print_ports(&self->arena, "input ", td_json_find(model, "inputs"));
  if (!status) status = print_ports(&self->arena, "output", td_json_find(model, "outputs"));
  cJSON_Delete(model);
  return status;
}

static td_status post_and_show(td_invocation *self, const char *action) {
  const char *path;
  TD_TRY(td_model_path(&self->arena, "/v2/repository/models/", self->words.items[0], NULL, action,
                       &path));
  TD_TRY(td_called(self->client, tensord_post(self->client, path, NULL, NULL)));
  return td_command_status(self);
}

td_status td_command_load(td_invocation *self) { return post_and_show(self, "/load"); }
td_status td_command_unload(td_invocation *self) { return post_and_show(self, "/unload"); }
