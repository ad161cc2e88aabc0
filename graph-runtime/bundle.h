// A bundle is a compiled model in one file: a manifest and named sections (docs/formats.md).
#pragma once

#include "base/digest.h"
#include "graph-runtime/plan.h"

enum { TD_BUNDLE_VERSION = 2 };

#define TD_GRAPH_SECTION "main"
#define TD_LIBRARY_SECTION "kernels"
#define TD_PICTURES_SECTION "task"

typedef enum {
  TD_SECTION_GRAPH,
  TD_SECTION_WEIGHT,
  TD_SECTION_OBJECT,      // one kernel for the CPU
  TD_SECTION_DEVICE_CODE, // one kernel for another device
  TD_SECTION_LIBRARY,     // all of the objects, linked, for a program without LLVM
  TD_SECTION_VALUES,      // of an input, which were compiled into the program
  TD_SECTION_PICTURES,    // marks the program that takes pictures, and describes it
} td_section_kind;

typedef struct {
  td_section_kind kind;
  const char *name; // a weight's node, or the symbol that an object file defines
  td_bytes bytes;
  td_digest digest;
  bool is_elsewhere; // a weight that the cache keeps apart, of which the file has only the size
  size_t program;    // whose graph, library or values it is; all programs share the other kinds
} td_section;

typedef struct {
  const char *target;
  TD_LIST(td_section) sections;
} td_bundle;

bool td_is_bundle(td_bytes file);
// Checks every digest. Sections point into `file`, at multiples of TD_ALIGNMENT.
td_status td_bundle_parse(td_arena *arena, td_bytes file, td_bundle *out);
td_status td_bundle_write(const char *path, const td_bundle *bundle);
td_status td_bundle_serialise(td_arena *arena, const td_bundle *bundle, td_bytes *out);
td_status td_bundle_plan(td_arena *arena, const td_bundle *bundle, td_plan *out);

void td_bundle_add(td_arena *arena, td_bundle *bundle, td_section_kind kind, const char *name,
                   td_bytes bytes);
const td_section *td_bundle_find(const td_bundle *bundle, td_section_kind kind, const char *name);

// A request runs on the first program that takes it. The functions above that look into a bundle
// are for one with a single program.
size_t td_bundle_program_count(const td_bundle *bundle);
td_bundle td_bundle_program(td_arena *arena, const td_bundle *bundle, size_t index);
// Copies the names of the sections that are new, but not their bytes.
void td_bundle_add_program(td_arena *arena, td_bundle *bundle, const td_bundle *program);
