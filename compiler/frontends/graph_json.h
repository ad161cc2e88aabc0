// Operator-level graph JSON with a params file: the graph IR written down (docs/formats.md).
#pragma once

#include "compiler/frontends/frontend.h"

extern const td_frontend td_graph_json_frontend;

// Fails if it has a branch, a loop or a size that is not fixed.
td_status td_check_fits_graph_json(const td_graph *graph);
// Unless both files can be written, both stay as they were.
td_status td_write_graph_json(td_graph *graph, const char *json_path, const char *params_path);
