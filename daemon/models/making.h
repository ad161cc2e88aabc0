// Gives variants their programs: from the cache, or else from the compiler.
#pragma once

#include "daemon/models/version.h"

// These three are for the thread that is loading the version. The first uses only the cache.
td_status td_variant_recall_now(td_variant *variant);
td_status td_variant_compile_now(td_variant *variant);
td_status td_version_compile_now(td_version *version, const td_tensor *inputs, bool is_configured);

// The variant stays until td_variant_unclaim. If it has no program yet, wait among its waiters: one
// compilation serves them all.
void td_variant_claim(td_variant *variant);
void td_variant_unclaim(td_variant *variant);
// The work gives way to any other that needs the compiler.
void td_version_make_in_background(td_version *version, const td_tensor *signature);
// Ends the compiles that nobody waits for, since they hold its weights. Whoever lacks memory now
// tries again when they have ended.
void td_version_call_off_compiles(td_version *version);
// Releases a version that will take no new requests, and ends the compiles that nobody waits for.
void td_version_retire(td_version *version);
