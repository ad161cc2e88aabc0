// A tensor that a sequence keeps from one request to the next. Zeroed, there is none.
#pragma once

#include "base/arena.h"
#include "base/tensor.h"

typedef struct {
  td_tensor tensor;
  td_arena arena;      // holds the data of one that is replaced as a whole
  size_t mapped_bytes; // of one that grows: its pages, which can move without being copied
} td_kept_tensor;

// Gives one that has no data room for its shape.
td_status td_kept_allocate(td_kept_tensor *kept);
// Makes room for `bytes` and some more, and keeps the elements, though their address may change.
// `whole_bytes` is what the budget is told that it is part of.
td_status td_kept_grow(td_kept_tensor *kept, size_t bytes, size_t whole_bytes);
// Gives back the room that was made for a request that failed.
void td_kept_trim(td_kept_tensor *kept);
size_t td_kept_bytes(const td_kept_tensor *kept);
void td_kept_release(td_kept_tensor *kept);
