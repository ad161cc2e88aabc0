#include "jit/race.h"

#include "base/text.h"

// `cpu_ns` claims the decision, and `gpu_ns` publishes it.
bool td_decide_race(td_race *race, td_race_times times) {
  if (!times.gpu_ns || !atomic_compare_exchange_strong(&race->cpu_ns, &(int64_t){0}, times.cpu_ns))
    return false;
  race->gpu_ns = times.gpu_ns;
  return true;
}

td_race_times td_race_result(const td_race *race) {
  return race && race->gpu_ns ? (td_race_times){race->gpu_ns, race->cpu_ns} : (td_race_times){0};
}

bool td_cpu_has_won(const td_race *race) {
  td_race_times times = td_race_result(race);
  return times.cpu_ns < times.gpu_ns;
}

void td_race_times_add(cJSON *object, td_race_times times) {
  if (!times.gpu_ns) return;
  td_json_add_int(object, "gpu_ns", times.gpu_ns);
  td_json_add_int(object, "cpu_ns", times.cpu_ns);
}

td_race_times td_race_times_in(const cJSON *object) {
  td_race_times times = {0};
  td_status_free(td_json_int(object, "gpu_ns", &times.gpu_ns));
  td_status_free(td_json_int(object, "cpu_ns", &times.cpu_ns));
  return times.gpu_ns > 0 && times.cpu_ns > 0 ? times : (td_race_times){0};
}

td_race_times td_recall_race(const td_cache *cache, td_digest key) {
  td_arena arena = {0};
  td_bytes text;
  cJSON *json = NULL;
  if (td_cache_get(cache, &arena, TD_CACHE_VERDICTS, key, &text))
    td_status_free(td_json_parse(text, &json));
  td_race_times times = json ? td_race_times_in(json) : (td_race_times){0};
  cJSON_Delete(json);
  td_arena_release(&arena);
  return times;
}

void td_keep_race(const td_cache *cache, td_digest key, td_race_times times) {
  td_text text = {0};
  cJSON *json = cJSON_CreateObject();
  td_race_times_add(json, times);
  td_json_finish(&text, json, false);
  // The program's own entry will warn if the cache cannot be written.
  td_status_free(td_cache_put(cache, TD_CACHE_VERDICTS, key, td_bytes_of(text.data)));
  td_text_free(&text);
}
