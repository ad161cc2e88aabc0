// What a new version is held against: the interface and the traffic of the one before.
#pragma once

#include "daemon/models/load.h"

// For the event loop, when a version serves. Sets the load's `recent` and `was_general`.
void td_note_recent_shapes(td_loading *load);
// Once the version is open. Sets `replaces`, and without any `recent`, takes those of the record.
void td_find_predecessor(td_loading *load);
// Once it is compiled. A difference fails it under keep_interface, and is otherwise its warning.
td_status td_check_succession(td_loading *load);
