#include "jit/verdict.h"

#include "base/json.h"
#include "base/text.h"

td_verdict td_recall_verdict(const td_cache *cache, td_arena *arena, td_digest key) {
  td_bytes text;
  cJSON *json = NULL;
  if (td_cache_get(cache, arena, TD_CACHE_VERDICTS, key, &text))
    td_status_free(td_json_parse(text, &json));
  if (!json) return (td_verdict){0};
  const char *refusal = cJSON_GetStringValue(td_json_find(json, "refusal"));
  int64_t milliseconds = 0;
  td_status_free(td_json_int(json, "milliseconds", &milliseconds));
  td_verdict verdict = {refusal ? td_arena_strdup(arena, refusal) : NULL,
                        (double)milliseconds / 1e3};
  cJSON_Delete(json);
  return verdict;
}

void td_keep_verdict(const td_cache *cache, td_digest key, const td_verdict *verdict) {
  td_text text = {0};
  cJSON *json = cJSON_CreateObject();
  td_json_add_string(json, "refusal", verdict->refusal);
  td_json_add_int(json, "milliseconds", (int64_t)(verdict->seconds * 1e3));
  td_json_finish(&text, json, false);
  // The program's own entry will warn if the cache cannot be written.
  td_status_free(td_cache_put(cache, TD_CACHE_VERDICTS, key, td_bytes_of(text.data)));
  td_text_free(&text);
}
