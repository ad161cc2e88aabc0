// Which of a version's programs runs a request, and what /status says about that.
#pragma once

#include "daemon/interface/binding.h"
#include "daemon/models/version.h"

// Claims the variant that leaves the least free and covers these inputs, or else a new one for them
// alone. Fails if no program could run them. A variant that has no program yet is only a guess, so
// choose again once it has. `needs_own` is for inputs that broke an assumption in mid-run.
td_status td_version_choose(td_version *version, const td_binding *request, bool needs_own,
                            td_variant **out);
// Keeps the message for /status.
void td_version_note_broken_assumption(td_version *version, td_status failure);
// The signature of the inputs that came last, or else of a program for fixed shapes, or NULL.
const td_tensor *td_version_sample_signature(const td_version *version);
cJSON *td_version_describe_shapes(td_arena *arena, const td_version *version);
// Adds where the program that was used last runs, and "device_error" if that is not its device.
void td_version_add_placement(const td_version *version, cJSON *object);
