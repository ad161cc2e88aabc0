// A graph, compiled to run here on the samples.
#pragma once

#include "compiler/driver/host.h"
#include "graph-runtime/program.h"

typedef struct {
  td_host *host;
  td_program *program;
} td_probe;

// Takes the graph's error, if it has one.
td_status td_probe_open(td_host *host, td_graph *graph, td_probe *out);
// The inputs and the results are in the graph's order.
td_status td_probe_run(const td_probe *probe, td_arena *arena, const td_tensor *inputs,
                       td_tensor **results);
// A zeroed one is allowed.
void td_probe_release(td_probe *probe);
