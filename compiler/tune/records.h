// Tuning records: for a piece of work on a kind of processor, the knob settings that were measured
// to be fastest (docs/tuning.md). They change speed only, so a stale or foreign one is harmless.
#pragma once

#include "base/reader.h"
#include "compiler/graph/fuse.h"
#include "compiler/schedules/knobs.h"
#include "devices/target.h"

enum { TD_RECORDS_VERSION = 1 };

typedef struct {
  const char *workload;
  td_knob_list knobs;
} td_record;

typedef struct {
  TD_LIST(td_record *) list;
  td_map by_workload, by_step;
} td_records;

// The processor's kind, and the group's main operators with their shapes and attributes.
const char *td_workload_of(td_arena *arena, const td_target *target, const td_group *group);

// Its own record, or else what older records have for its steps. May be empty.
td_knob_list td_records_get(td_arena *arena, const td_records *records, const char *workload);
void td_records_set(td_arena *arena, td_records *records, const char *workload, td_knob_list knobs);

td_status td_records_parse(td_arena *arena, td_bytes text, td_records *out);
// A file that does not exist holds no records.
td_status td_records_read(td_arena *arena, const char *path, td_records *out);
// Makes `changes` to the file as it is by now, which another run may have added to. A workload's
// record is replaced only by one that `is_measured`.
typedef struct {
  td_record record;
  bool is_measured;
} td_record_change;
td_status td_records_merge(const char *path, const td_record_change *changes, size_t count);
