// The processors that code can be generated for, and the features that their names imply. LLVM
// knows this too, but its C API cannot be asked, and it ends the process on a name that it lacks.
#pragma once

#include "base/command_line.h"

// "x86_64", "aarch64", "arm", "riscv32" or "riscv64"; NULL for any other triple.
const char *td_architecture_of(const char *triple);
// The first is the default.
td_words td_processors_of(td_arena *arena, const char *architecture);
// Of any architecture.
bool td_is_processor(const char *name);

typedef struct {
  char words[512];
} td_feature_list;

// Those that bring it with them, itself included. Only the features that generated code can use are
// known.
td_feature_list td_features_implying(const char *feature);
bool td_processor_has_any(const char *architecture, const char *processor,
                          const td_feature_list *features);

// `words` are separated by spaces.
bool td_is_among(const char *words, const char *word);
