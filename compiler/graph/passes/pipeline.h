// The order of the graph passes, and the switches that choose among them.
#pragma once

#include "compiler/graph/back_end.h"

enum { TD_MAX_OPT_LEVEL = 3 };

typedef struct {
  int opt_level;
  const td_target *target;     // if NULL, some CPU
  const td_back_end *back_end; // if NULL, everything runs on the CPU
  bool forbids_fallback;       // fail rather than leave a convolution or product to the CPU
  td_words enabled, disabled;  // passes, whatever their level
  td_words printed;            // passes, or "all"
  td_text *log;                // receives what is printed
  bool shares_weights;         // these shapes are one case of a model that has free dimensions
  bool frees_only_batch;       // and none of those comes after an input's first
  bool has_fixed_layers;       // whatever is free, every layer has the same shape in every program
  const char *last_pass;       // if set, those after it do not run
} td_pass_options;

// Every pass but fusion, which gives groups rather than a graph (compiler/driver/grouping.h).
td_status td_run_passes(td_graph *graph, const td_pass_options *options);
// Whether programs for other shapes use the same weights, whose layout must then not follow from
// the extents of anything that is computed. True of a general program too.
bool td_shares_weights(const td_graph *graph, const td_pass_options *options);
// For the bodies of the graph's branches and loops.
td_pass_options td_options_for_bodies(const td_graph *graph, const td_pass_options *options);
bool td_is_pass_on(const td_pass_options *options, const char *name);
// Whether what this pass makes is to be printed, in which case it prints the heading.
bool td_announce_pass(const td_pass_options *options, const char *name);

typedef struct {
  const char *name;
  int opt_level; // the lowest at which it runs
} td_pass_info;
// In order; NULL past the last.
const td_pass_info *td_pass_at(size_t index);
