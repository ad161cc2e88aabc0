// Specialises, in the background, the shapes that keep coming back to a general program. A compile
// slows the serving on a small board, so a shape must first have taken several times as long as its
// compile will, and then waits for a pause in the traffic. All of this belongs to the event loop.
#pragma once

#include "daemon/models/version.h"

// Once the version serves.
void td_compile_deferred(td_version *version);
// After each request that ran. `may_specialise` is the model's setting.
void td_note_run(td_variant *variant, const td_tensor *inputs, int64_t ns, bool may_specialise);
// A profile's shapes count as the latest, but its time does not count.
void td_note_profile(const td_variant *variant, const td_tensor *inputs);
// How long these inputs will take, or 0 if that cannot be foreseen.
int64_t td_expected_ns(const td_variant *variant, const td_tensor *inputs);
