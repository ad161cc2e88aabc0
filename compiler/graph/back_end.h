// A back end takes some groups of operators off the CPU (docs/passes.md). It says which groups it
// wants and whether it supports each, and turns each one into code that its device can load.
#pragma once

#include "base/reader.h"
#include "compiler/graph/fuse.h"
#include "devices/target.h"

typedef struct {
  const char *name;
  const char *pattern; // see pattern.h
} td_composite_pattern;

// Operators that would run as one kernel. Whatever they read from outside is either a constant,
// which td_fold computes, or known only at run time.
typedef struct {
  td_graph *graph;
  const td_target *target;
  const td_composite_pattern *pattern; // NULL for a group that fusion made
  td_group group;
  struct td_knobs *knobs; // for a back end that can be tuned; may be NULL
} td_composite;

// The value that a name in the pattern stands for; NULL if it is in a part that was absent.
td_value td_composite_part(const td_composite *composite, const char *name);

// A value that the composite reads at run time, or else a tensor to store among the weights.
typedef struct {
  td_value value;
  td_tensor constant;
} td_device_argument;

// It lives in the graph's arena.
typedef struct {
  td_bytes code;                         // stored in the bundle, and handed to the device
  TD_LIST(td_device_argument) arguments; // the result follows them
  td_sizes sizes;                        // a launch gets their values, in this order
  td_size scratch_bytes;                 // of the device's memory, if that depends on sizes
  const char *listing;                   // the code as text, for --emit
  const char *prelude; // optional: makes the listings of all kernels one source file
  const char *comment; // optional: what starts one in a listing, if not two slashes
} td_device_code;

typedef struct {
  const char *name; // of the device
  // The device cannot use the CPU's tensors in place, so copies go before and after its kernels.
  bool has_own_memory;
  // Optional: the pass before which it legalises and takes its composites, if not after all.
  const char *before_pass;
  // Optional: rewrites operators into forms that the device has.
  void (*legalize)(td_graph *, const td_target *);
  // In order of preference, ended by an empty row. If NULL, it is offered fusion's groups instead.
  const td_composite_pattern *patterns;
  // A failure leaves the group to the CPU, and its message tells the user why.
  td_status (*supports)(const td_composite *);
  td_status (*compile)(const td_composite *, td_device_code *out);
  // It is offered no group with a size that is not fixed, and a model with free dimensions fails.
  bool needs_fixed_shapes;
  // Optional: may refuse the whole model, bodies included, once it has been divided.
  td_status (*check_model)(const td_graph *, const td_target *);
} td_back_end;
