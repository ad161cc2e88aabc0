// tensorc's --shape and --value.
#pragma once

#include "base/command_line.h"
#include "jit/description.h"

// A signature for each set of NAME=... words: the n-th words of all inputs go together, and one
// that is given once is in every set. Without words, there is one if the model has usual shapes.
// An input that may decide does so from now on, if it is given values.
td_status td_read_signatures(td_arena *arena, td_description *model, const td_words *shapes,
                             const td_words *values, td_signatures *out);
