// Runs a model's nodes on graph values, so that functions are inlined.
#pragma once

#include "compiler/frontends/frontend.h"
#include "compiler/frontends/onnx/node.h"
#include "compiler/frontends/sequences.h"

td_status td_onnx_trace(td_import *import, const td_value *inputs, td_graph *graph);
// Traces it for inputs that are only a guess, and so notes only the problems that any inputs would
// have. Describes the types of outputs that state none. False if the guess did not fit.
bool td_onnx_trace_guess(td_import *import, const td_value *inputs, td_graph *graph);

// The rest is for importers.

// The outputs of the subgraph in an attribute. The first failure in it becomes the caller's, who
// may try another way.
td_values td_onnx_trace_subgraph(const td_onnx_call *call, const char *attr, td_values inputs);
// For td_model_loop.
int64_t td_onnx_spare_rounds(const td_onnx_call *call, const td_onnx_graph *body);
// Unless all of `holds` is true, the request fails with this message, or the model if it is
// constant.
void td_onnx_require(const td_onnx_call *call, td_value holds, const char *format, ...)
    TD_PRINTF(3, 4);
// Requires them to be in [-extent, extent).
void td_onnx_check_indices(const td_onnx_call *call, td_value indices, td_size extent);

// What a value's type and operator do not show.
typedef struct {
  int bits;                            // of an integer that is narrower than its type; else 0
  const struct td_onnx_blocks *blocks; // the weights that it decodes, or NULL
} td_onnx_notes;
td_onnx_notes td_onnx_notes_on(const td_onnx_call *call, td_value x);
// Returns `x`.
td_value td_onnx_note(const td_onnx_call *call, td_value x, td_onnx_notes notes);

// A number that no earlier draw of the model has had.
uint64_t td_onnx_next_random_stream(const td_onnx_call *call);
