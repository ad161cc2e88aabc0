// The shapes that a version's general program has met lately, and the time that each has taken.
#pragma once

#include "jit/description.h"

enum { TD_MOST_REMEMBERED_SHAPES = 64 };

typedef struct {
  td_tensor *signature; // fixes every shape, and the deciding inputs that are small
  int64_t runs, spent_ns, last_ns;
  bool is_hopeless; // its specialisation did not compile, or was no faster
} td_shape_record;

typedef struct {
  td_shape_record *records[TD_MOST_REMEMBERED_SHAPES]; // the latest first
  size_t count;
} td_history;

// NULL if it has none.
td_shape_record *td_history_find(const td_history *history, const td_description *model,
                                 const td_tensor *inputs);
// The record of these inputs, which comes first from now on. A new one may replace the oldest.
td_shape_record *td_history_touch(td_history *history, const td_description *model,
                                  const td_tensor *inputs);
void td_history_release(td_history *history);
