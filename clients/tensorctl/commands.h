// One run of tensorctl: its options, its connection, and what its commands share.
#pragma once

#include <tensord/client.h>

#include "base/command_line.h"
#include "base/json.h"

typedef struct {
  td_arena arena;
  td_words words; // after the command's name
  tensord_options connection;
  const char *output_folder, *trace;
  td_words shapes;
  int64_t top, clients, requests;
  double seconds;
  bool json, shared_memory;
  tensord_client *client;
} td_invocation;

td_status td_command_infer(td_invocation *self);
td_status td_command_status(td_invocation *self);
td_status td_command_describe(td_invocation *self);
td_status td_command_load(td_invocation *self);
td_status td_command_unload(td_invocation *self);
td_status td_command_devices(td_invocation *self);
td_status td_command_reload(td_invocation *self);
td_status td_command_push(td_invocation *self);
td_status td_command_unpush(td_invocation *self);
td_status td_command_rollback(td_invocation *self);
td_status td_command_bench(td_invocation *self);
td_status td_command_profile(td_invocation *self);

// The outcome of one of the library's calls.
td_status td_called(const tensord_client *client, tensord_code code);
// The caller frees the result with cJSON_Delete.
td_status td_fetch_status(td_invocation *self, cJSON **out);
// Prints and deletes it.
void td_print_json(cJSON *json);
// "-" and 0 where the daemon gave none.
const char *td_text_of(const cJSON *object, const char *key);
double td_number_of(const cJSON *object, const char *key);
