// The passes over the graph (docs/passes.md). Each leaves its first mistake in the graph.
#pragma once

#include "compiler/graph/passes/pipeline.h"

// For the passes that depend on the target.
typedef struct {
  const td_pass_options *options;
  // Why a composite was refused, by its nodes' names, which outlast the passes in between.
  td_map refusals;
} td_pass_context;

void td_expand_attention(td_graph *graph, td_pass_context *context);
void td_remove_dead_code(td_graph *graph);
void td_lower_quantized(td_graph *graph);
void td_widen_float16(td_graph *graph);
void td_simplify_inference(td_graph *graph);
void td_fold_constants(td_graph *graph);
void td_canonicalize_casts(td_graph *graph);
void td_canonicalize(td_graph *graph);
void td_merge_common_subexpressions(td_graph *graph);
void td_recognize_layer_norm(td_graph *graph);
void td_recognize_rms_norm(td_graph *graph);
void td_legalize(td_graph *graph, td_pass_context *context);
void td_convert_layout(td_graph *graph);
void td_fold_scales_backward(td_graph *graph);
void td_fold_scales_forward(td_graph *graph);
void td_alter_layout(td_graph *graph);
void td_compact_weights(td_graph *graph, td_pass_context *context);
void td_rescale_in_floats(td_graph *graph, td_pass_context *context);
void td_narrow_products(td_graph *graph, td_pass_context *context);
void td_pool_first(td_graph *graph);
void td_sink_reshapes(td_graph *graph);
void td_combine_parallel_convolutions(td_graph *graph, td_pass_context *context);
void td_combine_parallel_dense(td_graph *graph, td_pass_context *context);
void td_split_long_sums(td_graph *graph, td_pass_context *context);
void td_mark_fast_math(td_graph *graph);
void td_merge_composites(td_graph *graph, td_pass_context *context);
void td_annotate_devices(td_graph *graph, td_pass_context *context);
void td_inline_functions(td_graph *graph);
void td_recognize_attention(td_graph *graph);
void td_simplify_attention(td_graph *graph);
void td_insert_copies(td_graph *graph, td_pass_context *context);
void td_infer_types(td_graph *graph);
