// tensorc's --shape and --value.
#pragma once

#include "base/command_line.h"
#include "jit/description.h"

// A signature for each set of NAME=... words: the n-th words of all inputs go together, and one
// that is given once is in every set. Without words, there is one if the model has usual shapes.
td_status td_read_signatures(td_arena *arena, const td_description *model, const td_words *shapes,
                             const td_words *values, td_signatures *out);
