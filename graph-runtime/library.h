// A shared library, loaded from memory: its file may be overwritten, or be part of another.
#pragma once

#include "base/shared_object.h"

typedef struct td_library td_library;

// Runs the library's constructors. The file is copied.
td_status td_library_open(td_bytes file, td_library **out);
void td_library_close(td_library *library);
// NULL if the library itself does not define the symbol.
void *td_library_find(const td_library *library, const char *symbol);
// The library's memory from `address` to the end of its segment, or nothing if it is not in one.
td_bytes td_library_memory_at(const td_library *library, const void *address);
