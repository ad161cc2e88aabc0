// What can be said of a model before its inputs' shapes are known.
#pragma once

#include "compiler/frontends/frontend.h"
#include "compiler/frontends/onnx/model.h"

// Describes the inputs and outputs, finds the inputs whose values decide the graph's structure, and
// notes all that is unsupported whatever the shapes. `sizing` gets the positions of the other small
// inputs whose values reach a size.
td_status td_onnx_survey(td_import *import, const td_onnx_model *model, td_ints *sizing);
