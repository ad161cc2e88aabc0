// Runs generated code against the evaluator.
#pragma once

#include "compiler/graph/passes/pipeline.h"
#include "compiler/library/shapes.h"
#include "compiler/te/schedule.h"
#include "compiler/tune/records.h"
#include "devices/device.h"
#include "graph-runtime/bundle.h"
#include "graph-runtime/run.h"
#include "tests/unit/support/suite.h"

typedef struct {
  td_graph *graph;
  const td_tensor *inputs;
  bool is_undefined; // a step gives NaN or infinity, as the mean of nothing is
} td_graph_case;

// Generated code is not instrumented, so a fence after each result shows writes that go too far.
td_tensor td_fenced_tensor(td_dtype type, td_shape shape);
void td_assert_fence_stands(const td_tensor *tensor);
// Small whole numbers, so that sums are exact in any order.
td_tensor td_test_tensor(td_dtype type, td_shape shape, uint64_t seed);
// A placeholder whose `data` is such a tensor.
td_te *td_test_input(td_ir *ir, const char *name, td_dtype type, td_shape shape);
// NULL, or how they differ.
const char *td_mismatch(const td_tensor *got, const td_tensor *want, double tolerance);
void td_assert_close(const td_tensor *got, const td_tensor *want, double tolerance);

// Lowers, compiles and runs a schedule with one output, whose inputs have their `data`.
void td_assert_schedule_is_right(const td_schedule *schedule);

// The graph has been through the passes. `records` may be NULL.
td_bundle td_test_bundle(td_graph *graph, const td_pass_options *options,
                         const td_records *records);
// Fills a workspace of at least this size with NaNs, as another model may have left them.
void td_soil_workspace(const td_program *program, size_t bytes);
// Gives all the outputs. `driver` is that of the bundle's back end, if it is not a built-in one.
const td_tensor *td_run_assembled(const td_bundle *bundle, const td_driver *driver,
                                  const td_tensor *inputs);

// The graph's first output by the evaluator, and through a bundle for `target`.
td_tensor td_evaluate_graph(td_graph *graph, const td_tensor *inputs);
td_tensor td_run_graph(td_graph *graph, const char *target, int opt_level, const td_tensor *inputs);
// The same for any value of a graph whose sizes are fixed.
td_tensor td_evaluate_value(const td_graph *graph, td_value x, const td_tensor *inputs);
// An integer as a size: the number that it is for these inputs, or without them, a formula.
td_size td_test_size_of(td_graph *graph, td_value x, const td_tensor *inputs);
