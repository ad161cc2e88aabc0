// The programs of a bundle: one for each set of shapes that was asked for, and the general one.
#pragma once

#include "compiler/driver/compilation.h"

// Compiles them, writes the bundle to `path`, and prints what was done.
td_status td_write_programs(td_compilation *self, const td_signatures *specialised,
                            const char *path);
// Says what the user can do about a failure to compile the general program.
td_status td_suggest_shapes(const td_compilation *self, td_status failure);
