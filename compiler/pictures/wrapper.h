// Makes a model into one that takes a picture and gives predictions (jit/pictures.h), by a frontend
// that traces the resizing, the model's own frontend, and then its family's decoder.
#pragma once

#include "compiler/frontends/frontend.h"
#include "jit/pictures.h"

// `import` is open. Its description becomes the wrapper's. `labels` may be empty.
td_status td_wrap_for_pictures(td_import *import, const td_picture_config *settings,
                               td_words labels, td_folder folder);
// Of a wrapped model: a graph from the pixels alone, of any size, to the model's own inputs.
void td_trace_picture_to_inputs(const td_import *import, td_graph *graph);
// The description of the model itself, whether or not it is wrapped.
const td_description *td_unwrapped_description(const td_import *import);
