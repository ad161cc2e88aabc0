// What can be said of a model before its inputs' shapes are known.
#pragma once

#include "compiler/frontends/frontend.h"
#include "compiler/frontends/onnx/model.h"

// Describes the inputs and outputs, finds the inputs whose values decide the graph's structure or
// may do so, and notes all that is unsupported whatever the shapes.
td_status td_onnx_survey(td_import *import, const td_onnx_model *model);
