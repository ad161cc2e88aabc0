// An inference request as the client wrote it, before it is held against a model.
#pragma once

#include "base/arena.h"
#include "base/reader.h"
#include "base/tensor.h"
#include "daemon/regions.h"

// Where a tensor lies in shared memory. Without a name, it does not.
typedef struct {
  const char *name;
  int64_t offset, size;
  td_region *region; // once it has been looked up
} td_shared_span;

typedef struct {
  td_tensor tensor; // its data need not be aligned, and is NULL in shared memory
  td_shared_span shared;
} td_given_input;

typedef struct {
  const char *name;
  bool is_binary;
  int64_t classes; // how many of the largest elements to name, in place of the tensor
  td_shared_span shared;
  size_t index; // among the model's outputs, once it is bound
} td_wanted_output;
typedef TD_LIST(td_wanted_output) td_wanted_outputs;

typedef struct {
  const char *id; // NULL if none was sent
  TD_LIST(td_given_input) inputs;
  td_wanted_outputs outputs; // none means all
  bool wants_binary;         // for those
  bool is_raw;               // there is no JSON, and `raw` is the only input
  td_bytes raw;
  bool uses_latest_shapes; // a profile with no inputs: it runs on zeros

  const char *sequence_id; // NULL without one
  bool starts_sequence, ends_sequence;
  int64_t priority, timeout_microseconds; // 0: the default
} td_inference_request;
