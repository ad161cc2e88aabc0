// Text files as editors save them.
#pragma once

#include "base/arena.h"
#include "base/reader.h"

// UTF-16 becomes UTF-8 and a byte order mark goes. Anything else is returned as it is, uncopied.
td_bytes td_as_utf8(td_arena *arena, td_bytes text);
// The same for a text that may be too large for the memory there is.
td_status td_convert_to_utf8(td_arena *arena, td_bytes *text);
// For text that is meant to be shown: what is not UTF-8 or UTF-16 is taken for Windows-1252.
char *td_decode_text(td_arena *arena, td_bytes text);
