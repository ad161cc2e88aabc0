// What only tracing shows, found before the inputs' shapes are known by tracing with guessed ones.
#pragma once

#include "compiler/frontends/frontend.h"
#include "compiler/graph/build.h"

// Notes what importers leave unread, in every node that one of the guesses reaches.
void td_onnx_rehearse(td_import *import);
// Describes the outputs that state no type, or notes that it cannot.
void td_onnx_find_output_types(td_import *import);
// A size may go on to where it must be fixed, as the length of a transform must. So unless the
// model traces with all of its inputs left to the run, these inputs come to decide as well.
void td_onnx_try_sizing_inputs(td_import *import, td_ints sizing);
