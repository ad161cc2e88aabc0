// What a compilation ends with: a bundle, or one of the stages on the way there.
#pragma once

#include "compiler/driver/compilation.h"
#include "graph-runtime/bundle.h"

typedef struct {
  const char *name;
  td_status (*write)(td_compilation *); // of a graph that has been traced
  const char *key; // if set, the target must have it, and by default is the one that it names
} td_stage_writer;

// NULL if there is no such stage.
const td_stage_writer *td_find_stage(const char *name);
// Any stage but a bundle shows one program: the general one, unless a signature is given.
td_status td_write_stage(td_compilation *self, const td_stage_writer *stage,
                         const td_signatures *specialised);
td_status td_optimize_and_assemble(td_compilation *self, td_bundle *out);
