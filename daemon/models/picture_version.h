// A model with a task has a second version within its first, whose program takes pictures. The two
// share weights, and are loaded, swapped and unloaded as one.
#pragma once

#include "config/model_config.h"
#include "daemon/models/version.h"

// These two are for the thread that is loading the version, once it has its interface. The first
// leaves `pictures` NULL if neither the config nor a bundle has a task.
td_status td_open_picture_version(td_version *version, const td_model_config *config);
td_status td_compile_picture_version(td_version *version);

// For /status: null if it takes no pictures.
cJSON *td_describe_picture_version(td_arena *arena, const td_version *version);
