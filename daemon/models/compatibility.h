// Whether a new version can take the requests that the old one's clients send.
#pragma once

#include "daemon/models/version.h"

// Its description, without the state that the daemon supplies.
td_description td_client_interface(td_arena *arena, const td_version *version);
// Fails, naming the first difference that a client would meet.
td_status td_check_compatible(const td_description *old, const td_description *fresh);
// Whether its inputs have these names and types, and take these shapes.
bool td_ports_take(const td_version *version, const td_tensors *inputs);
// Fails unless one of the programs of a bundle runs inputs of these shapes.
td_status td_check_bundle_takes(const td_version *version, const td_tensor *inputs);
