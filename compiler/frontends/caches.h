// Traces a decoder for `state: auto`, whose programs have the length of each cache first
// (jit/decoder.h).
#pragma once

#include "compiler/frontends/frontend.h"

// From now on the import is of such a decoder.
td_status td_import_as_decoder(td_import *import, td_folder folder);
// What the model reads, of an input that is stored so.
td_value td_in_model_layout(td_graph *graph, const td_port *port, td_value stored);
// For a decoder's graph that has just been traced from these inputs.
void td_store_caches(td_graph *graph, const td_description *model, const td_tensor *signature);
