// Files that name a model's classes.
#pragma once

#include "base/command_line.h"
#include "base/reader.h"

// A label for each line.
td_words td_parse_labels(td_arena *arena, td_bytes file);
// Fails if it has none.
td_status td_read_labels(td_arena *arena, const char *path, td_words *out);
// If each is a rising number and a name, as in Coral's and Frigate's files, the names at those
// numbers, with "" in the gaps. Otherwise the labels as they are.
td_words td_place_numbered_labels(td_arena *arena, td_words labels);
