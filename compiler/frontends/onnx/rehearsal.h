// What only tracing shows, found before the inputs' shapes are known by tracing with free ones,
// or else with guessed ones.
#pragma once

#include "compiler/frontends/frontend.h"

// Notes what importers leave unread, in every node that one of the guesses reaches.
void td_onnx_rehearse(td_import *import);
// Describes the outputs that state no type, or notes that it cannot.
void td_onnx_find_output_types(td_import *import);
// A size may go on to where it must be fixed, as the length of a transform must. So unless the
// model traces with all of its inputs left to the run, those that may decide do so.
void td_onnx_settle_deciding_inputs(td_import *import);
