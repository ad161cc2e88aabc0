// tensorctl status, reload and devices.
#include <stdio.h>
#include <stdlib.h>

#include "base/log.h"
#include "clients/tensorctl/commands.h"
#include "devices/device.h"

static bool has_text(const cJSON *object, const char *key) {
  return cJSON_IsString(td_json_find(object, key));
}

static void print_shapes(const cJSON *shapes) {
  bool is_general = cJSON_IsTrue(td_json_find(shapes, "general"));
  if (!is_general && !has_text(shapes, "reason")) return;
  printf("  shapes: %s, %d specialised\n", is_general ? "general" : "not general",
         cJSON_GetArraySize(td_json_find(shapes, "specialised")));
  if (has_text(shapes, "reason")) printf("    %s\n", td_text_of(shapes, "reason"));
}

// A field of a model's status, and the words before it.
typedef struct {
  const char *key, *words;
} field;

static const field troubles[] = {{"error", "error:"},
                                 {"warning", "warning:"},
                                 {"hidden_change", "hides a change to"},
                                 {"store_error", "not kept:"},
                                 {"device_error", "on the CPU:"},
                                 {0}};
static const field details[] = {{"digest", "digest:"}, {"loaded_at", "loaded at:"},
                                {"source", "source:"}, {"path", "path:"},
                                {"target", "target:"}, {0}};

static void print_fields(const cJSON *model, const field *fields) {
  for (; fields->key; fields++)
    if (has_text(model, fields->key))
      printf("  %s %s\n", fields->words, td_text_of(model, fields->key));
}

static void print_heading(void) {
  printf("%-24s %-12s %-8s %-9s %s\n", "MODEL", "STATE", "VERSION", "REQUESTS", "KERNELS");
}

static void print_times(const cJSON *times) {
  const cJSON *time;
  printf("  timed:");
  cJSON_ArrayForEach (time, times)
    printf(" %.4g ms on %s%s", time->valuedouble, time->string, time->next ? "," : "");
  printf("\n");
}

static void print_model(const cJSON *model) {
  const cJSON *count;
  printf("%-24s %-12s %-8s %-9.0f", model->string, td_text_of(model, "state"),
         td_text_of(model, "version"), td_number_of(model, "requests"));
  cJSON_ArrayForEach (count, td_json_find(model, "kernels"))
    printf(" %s:%.0f", count->string, count->valuedouble);
  printf("\n");
  if (td_json_find(model, "shapes")) print_shapes(td_json_find(model, "shapes"));
  if (td_json_find(model, "timed_ms")) print_times(td_json_find(model, "timed_ms"));
  if (cJSON_IsTrue(td_json_find(model, "unloaded"))) printf("  unloaded, at a client's request\n");
  print_fields(model, troubles);
}

// Deletes it.
static void print_status(const td_invocation *self, cJSON *status) {
  if (self->json) {
    td_print_json(status);
    return;
  }
  const cJSON *model, *setting;
  print_heading();
  cJSON_ArrayForEach (model, td_json_find(status, "models")) print_model(model);
  if (has_text(status, "config_error"))
    printf("The last change to the config was refused: %s\n", td_text_of(status, "config_error"));
  if (td_streq(td_text_of(status, "config_source"), "last_good"))
    printf("The last good config is in use.\n");
  cJSON_ArrayForEach (setting, td_json_find(status, "needs_restart"))
    if (setting->valuestring) printf("The change to %s needs a restart.\n", setting->valuestring);
  cJSON_Delete(status);
}

static void print_details(const cJSON *model) {
  const cJSON *node;
  print_heading();
  print_model(model);
  print_fields(model, details);
  printf("  memory: %.1f MiB\n", td_number_of(model, "memory_bytes") / (1 << 20));
  cJSON_ArrayForEach (node, td_json_find(model, "fallbacks"))
    printf("  left to the CPU: %s: %s\n", td_text_of(node, "node"), td_text_of(node, "reason"));
}

td_status td_command_status(td_invocation *self) {
  cJSON *status;
  TD_TRY(td_fetch_status(self, &status));
  if (!self->words.count) {
    print_status(self, status);
    return TD_OK;
  }
  const char *name = self->words.items[0];
  const cJSON *model = td_json_find(td_json_find(status, "models"), name);
  td_status missing = model ? TD_OK : td_fail(TD_NOT_FOUND, "there is no model \"%s\"", name);
  if (model && self->json) td_print_json(cJSON_Duplicate(model, true));
  else if (model) print_details(model);
  cJSON_Delete(status);
  return missing;
}

static td_status failed_models(const cJSON *status) {
  td_text names = {0};
  const cJSON *model;
  cJSON_ArrayForEach (model, td_json_find(status, "models"))
    if (has_text(model, "error")) td_text_printf(&names, names.size ? ", %s" : "%s", model->string);
  td_status failure = names.size ? td_fail(TD_INVALID, "failed to load: %s", names.data) : TD_OK;
  td_text_free(&names);
  return failure;
}

// The daemon answers with its status, once the loads that the reload caused have ended.
td_status td_command_reload(td_invocation *self) {
  const char *reply;
  cJSON *status;
  TD_TRY(td_called(self->client, tensord_post(self->client, "/reload", NULL, &reply)));
  TD_TRY(td_json_parse(td_bytes_of(reply), &status));
  td_status failure = failed_models(status);
  print_status(self, status);
  fflush(stdout);
  return failure;
}

static bool daemon_was_named(const td_invocation *self) {
  return self->connection.socket || self->connection.url || getenv("TENSORD_SOCKET") ||
         getenv("TENSORD_URL");
}

static td_status find_devices(td_invocation *self, cJSON **out) {
  if (!daemon_was_named(self) && tensord_connect(self->client) != TENSORD_OK) {
    td_log(TD_LOG_INFO, "no daemon answers; these are this machine's devices");
    *out = td_describe_devices_with(&(td_device_settings){.opens_drivers = true});
    return TD_OK;
  }
  const char *text;
  cJSON *reply;
  TD_TRY(td_called(self->client, tensord_get(self->client, "/devices", &text)));
  TD_TRY(td_json_parse(td_bytes_of(text), &reply));
  *out = cJSON_DetachItemFromObjectCaseSensitive(reply, "devices");
  cJSON_Delete(reply);
  return TD_OK;
}

static void print_fact(const cJSON *fact) {
  if (td_streq(fact->string, "kind") || td_streq(fact->string, "name")) return;
  char *text = cJSON_IsString(fact) ? NULL : cJSON_PrintUnformatted(fact);
  printf("  %s: %s\n", fact->string, text ? text : fact->valuestring);
  cJSON_free(text);
}

// A tree that was built here holds raw text where a parsed one has strings and numbers.
static td_status reparse(cJSON **json) {
  td_text text = {0};
  td_json_finish(&text, *json, false);
  td_status status = td_json_parse(td_bytes_of(text.data), json);
  td_text_free(&text);
  return status;
}

td_status td_command_devices(td_invocation *self) {
  cJSON *devices;
  const cJSON *device, *fact;
  TD_TRY(find_devices(self, &devices));
  TD_TRY(reparse(&devices));
  if (self->json) {
    td_print_json(devices);
    return TD_OK;
  }
  cJSON_ArrayForEach (device, devices) {
    printf("%s: %s\n", td_text_of(device, "kind"), td_text_of(device, "name"));
    cJSON_ArrayForEach (fact, device) print_fact(fact);
  }
  cJSON_Delete(devices);
  return TD_OK;
}
