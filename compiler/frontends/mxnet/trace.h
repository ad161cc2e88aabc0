#pragma once

#include "compiler/frontends/frontend.h"

// Gives a value for each output, or NULL where that follows from a failure or from an input that
// is NULL. A rehearsal stops at its first failure and leaves it in the graph. Otherwise, each is
// noted as a problem.
td_value *td_mxnet_trace(td_import *import, const td_value *inputs, td_graph *graph,
                         bool is_rehearsal);
