// How the daemon calls tensorc, and names what comes of it.
#pragma once

#include "jit/jit.h"
#include "jit/job.h"

// Adds nothing if `value` is NULL.
void td_add_option(td_arena *arena, td_words *words, const char *name, const char *value);
td_status td_run_compiler(td_jit *jit, td_arena *arena, const td_source *source,
                          const td_words *options, td_job_output *out);
// The key of what this build of the compiler makes of these contents and options.
td_status td_compiler_key(const td_jit *jit, td_digest contents, const td_words *options,
                          td_digest *out);
// For when the compiler read other bytes than the daemon did.
td_status td_changed_on_disk(const td_source *source);
static inline const char *td_state_option(const td_source *source) {
  return source->is_decoder ? "auto" : NULL;
}
