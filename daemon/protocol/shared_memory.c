// The routes of Triton's system shared memory.
#include "daemon/protocol/routes.h"

void td_serve_region_status(const td_call *call) {
  td_region *only = NULL;
  if (call->name &&
      (td_is_refused(call, td_regions_find(&call->daemon->regions, call->name, &only)) ||
       td_is_refused(call, td_region_check(only))))
    return;
  cJSON *list = cJSON_CreateArray();
  for (const td_region *region = call->daemon->regions.first; region; region = region->next) {
    if (only ? region != only : td_region_is_stale(region)) continue;
    cJSON *json = td_json_append_object(list);
    td_json_add_string(json, "name", region->name);
    td_json_add_string(json, "key", region->key);
    td_json_add_int(json, "offset", region->offset);
    td_json_add_int(json, "byte_size", region->size);
  }
  td_reply_json(call->request, 200, list);
}

static td_status register_region(const td_call *call, const cJSON *body) {
  const char *key;
  int64_t offset = 0, size;
  TD_TRY(td_json_string(body, "key", &key));
  TD_TRY(td_json_int(body, "byte_size", &size));
  if (td_json_find(body, "offset")) TD_TRY(td_json_int(body, "offset", &offset));
  return td_regions_register(&call->daemon->regions, call->name, key, offset, size);
}

void td_serve_region_register(const td_call *call) {
  cJSON *body;
  td_status status = td_read_control_body(call->request, &body);
  if (!status) status = register_region(call, body);
  cJSON_Delete(body);
  td_reply_outcome(call->request, status);
}

void td_serve_region_unregister(const td_call *call) {
  td_regions_unregister(&call->daemon->regions, call->name);
  td_reply_outcome(call->request, TD_OK);
}

void td_serve_no_cuda_regions(const td_call *call) {
  td_reply_json(call->request, 200, cJSON_CreateArray());
}
