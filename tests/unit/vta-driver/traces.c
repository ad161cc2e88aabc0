#include "tests/unit/vta-driver/traces.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/file.h"
#include "tests/unit/support/suite.h"

bool td_test_is_given(const char *suite, const char *variable) {
  const char *value = getenv(variable), *chosen = getenv("CK_RUN_SUITE");
  if (value && *value) return true;
  if (!chosen || !strcmp(chosen, suite))
    fprintf(stderr, "%s: tests are skipped, as %s is not set\n", suite, variable);
  return false;
}

const char *td_test_vta_data(const char *name) {
  return td_arena_printf(td_test_arena(), "%s/vta/%s", getenv("TENSORD_TEST_DATA"), name);
}

td_bytes td_test_read_in(const char *folder, const char *name) {
  td_bytes file;
  ck_assert_ok(td_read_file(td_test_arena(), td_path_join(td_test_arena(), folder, name), &file));
  return file;
}

cJSON *td_test_read_json(const char *folder, const char *name) {
  cJSON *json;
  ck_assert_ok(td_json_parse(td_test_read_in(folder, name), &json));
  return json;
}

int64_t td_test_number(const cJSON *object, const char *key) {
  int64_t value;
  ck_assert_ok(td_json_int(object, key, &value));
  return value;
}

const char *td_test_text(const cJSON *object, const char *key) {
  return cJSON_GetStringValue(td_json_find(object, key));
}

td_test_trace td_test_read_trace(int index) {
  glob_t found;
  ck_assert_int_eq(glob(td_test_vta_data("*/manifest.json"), 0, NULL, &found), 0);
  ck_assert_int_eq(found.gl_pathc, TD_TEST_TRACE_COUNT);
  td_test_trace self = {td_path_folder(td_test_arena(), found.gl_pathv[index])};
  globfree(&found);
  ck_assert_ok(td_vta_config_parse(td_test_read_in(self.folder, "vta_config.json"), &self.config));
  self.manifest = td_test_read_json(self.folder, "manifest.json");
  self.address = (uint64_t)td_test_number(self.manifest, "insn_base");
  self.count = (size_t)td_test_number(self.manifest, "insn_count");
  const cJSON *segment;
  cJSON_ArrayForEach (segment, td_json_find(self.manifest, "segments")) {
    td_bytes before = td_test_read_in(self.folder, td_test_text(segment, "before"));
    uint64_t base = (uint64_t)td_test_number(segment, "base");
    TD_PUSH(td_test_arena(), &self.dram,
            (td_vta_region){base, before.size, (uint8_t *)before.data});
  }
  return self;
}

void td_assert_replayed(const td_test_trace *self) {
  for (size_t i = 0; i < self->dram.count; i++) {
    const cJSON *segment = cJSON_GetArrayItem(td_json_find(self->manifest, "segments"), (int)i);
    const char *name = td_test_text(segment, td_test_text(segment, "after") ? "after" : "before");
    const td_vta_region *region = &self->dram.items[i];
    ck_assert_msg(!memcmp(region->data, td_test_read_in(self->folder, name).data, region->size),
                  "%s/%s", self->folder, name);
  }
}
