// An output's largest elements, as "value:index" or "value:index:label".
#pragma once

#include "daemon/interface/interface.h"
#include "devices/lane.h"

typedef struct {
  td_shape shape;     // [batch, count] for a batching model, and otherwise [count]
  int64_t *positions; // within the whole output
  int64_t row_length;
} td_classes;

// Equal values come in the order of their indices, and NaN comes last. `turn` may be NULL.
td_status td_classify(td_arena *arena, td_turn *turn, const td_interface *model,
                      const td_tensor *output, int64_t count, td_classes *out);
// Appends the text of the `entry`th.
void td_print_class(td_text *out, const td_interface *model, const td_tensor *output,
                    const td_classes *classes, int64_t entry);
