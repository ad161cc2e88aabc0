// Traces a decoder for `state: auto`, whose programs have the length of each cache first
// (jit/decoder.h).
#pragma once

#include "compiler/frontends/frontend.h"

// From now on the import is of such a decoder.
td_status td_import_as_decoder(td_import *import, td_folder folder);
// Before a decoder is traced: replaces each stored cache among `inputs` by what the model reads.
void td_load_caches(td_graph *graph, const td_description *model, td_value *inputs);
// For a decoder's graph that has just been traced from these inputs.
void td_store_caches(td_graph *graph, const td_description *model, const td_tensor *signature);
