#pragma once

#include "base/digest.h"
#include "compiler/loops/stmt.h"

// A digest of all that a code generator reads in a function. Names play no part.
td_digest td_fingerprint(const td_function *function);
// The same for all that the loop passes read, before they have run. If the function has size
// variables, it holds only within this process.
td_digest td_draft_fingerprint(const td_function *function);
