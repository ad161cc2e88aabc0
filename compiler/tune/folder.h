// Where --tune keeps its records if nobody names a folder: where this machine's daemon looks.
#pragma once

#include "base/arena.h"

// The installed service's cache folder, unless this user runs a daemon or may not write there. Then
// it is the user's own, or NULL without a home folder.
const char *td_usual_records_folder(td_arena *arena);
