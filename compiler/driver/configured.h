// tensorc --config: a model as its entry in the daemon's config has it.
#pragma once

#include "compiler/driver/compilation.h"

// Sets what the command line left unset.
td_status td_apply_model_entry(td_compilation *self, const char *config_path, const char *name);
