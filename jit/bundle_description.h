// What a bundle takes and gives, found from the plans of its programs.
#pragma once

#include "jit/description.h"

// Runs none of the bundle's code, and works for any target. Lists no files.
td_status td_describe_bundle(td_arena *arena, td_bytes file, td_description *out);
