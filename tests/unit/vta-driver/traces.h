// The runs of TVM's own simulator that are recorded in TENSORD_TEST_DATA.
#pragma once

#include "vta-driver/simulator/simulator.h"

enum { TD_TEST_TRACE_COUNT = 38 };

// All but the manifest is in the test's arena.
typedef struct {
  const char *folder;
  cJSON *manifest;
  td_vta_config config;
  td_vta_dram dram; // as it was before the run
  uint64_t address;
  size_t count;
} td_test_trace;

// Whether the environment has the variable. If not, and the suite is to run, it says so.
bool td_test_is_given(const char *suite, const char *variable);
const char *td_test_vta_data(const char *name);
td_bytes td_test_read_in(const char *folder, const char *name);
cJSON *td_test_read_json(const char *folder, const char *name);
int64_t td_test_number(const cJSON *object, const char *key);
const char *td_test_text(const cJSON *object, const char *key);

td_test_trace td_test_read_trace(int index);
// That its DRAM is now as TVM's run left it.
void td_assert_replayed(const td_test_trace *trace);
