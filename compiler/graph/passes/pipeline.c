#include "compiler/graph/passes/pipeline.h"

#include "base/memory.h"
#include "compiler/graph/passes/fuse_quantized.h"
#include "compiler/graph/passes/passes.h"
#include "compiler/graph/passes/split_batch.h"
#include "compiler/graph/print.h"
#include "compiler/graph/steps.h"

static void legalize_for_device(td_graph *graph, td_pass_context *context) {
  const td_back_end *back_end = context->options->back_end;
  if (back_end && back_end->legalize) back_end->legalize(graph, context->options->target);
}

typedef struct {
  td_pass_info info;
  void (*run)(td_graph *);
  void (*run_for_target)(td_graph *, td_pass_context *);
  bool is_movable; // to before the pass that a back end names
} pass;

static const pass pipeline[] = {
    {{"expand-attention", 0}, .run_for_target = td_expand_attention},
    {{"fuse-quantized", 1}, td_fuse_quantized},
    {{"dead-code", 1}, td_remove_dead_code},
    {{"lower-quantized", 1}, td_lower_quantized},
    {{"widen-float16", 0}, td_widen_float16},
    {{"simplify-inference", 1}, td_simplify_inference},
    {{"fold-constants", 2}, td_fold_constants},
    {{"canonicalize-casts", 2}, td_canonicalize_casts},
    {{"canonicalize", 1}, td_canonicalize},
    {{"common-subexpressions", 2}, td_merge_common_subexpressions},
    {{"recognize-layer-norm", 2}, td_recognize_layer_norm},
    {{"legalize", 2}, .run_for_target = td_legalize},
    {{"fold-scales-backward", 2}, td_fold_scales_backward},
    {{"fold-scales-forward", 2}, td_fold_scales_forward},
    {{"convert-layout", 2}, td_convert_layout},
    // Transposes that move nothing become reshapes, and equal ones merge.
    {{"canonicalize", 2}, td_canonicalize},
    {{"common-subexpressions", 2}, td_merge_common_subexpressions},
    {{"alter-layout", 2}, td_alter_layout},
    {{"pool-first", 3}, td_pool_first},
    {{"sink-reshapes", 2}, td_sink_reshapes},
    {{"combine-parallel-conv", 3}, .run_for_target = td_combine_parallel_convolutions},
    {{"combine-parallel-dense", 3}, .run_for_target = td_combine_parallel_dense},
    {{"split-long-sums", 0}, .run_for_target = td_split_long_sums},
    {{"recognize-rms-norm", 2}, td_recognize_rms_norm}, // of the rows that are left whole
    {{"fast-math", 3}, td_mark_fast_math},
    {{"split-batch", 3}, .run_for_target = td_split_batch},
    {{"legalize-for-device", 0}, .run_for_target = legalize_for_device, .is_movable = true},
    {{"merge-composites", 0}, .run_for_target = td_merge_composites, .is_movable = true},
    {{"annotate-devices", 0}, .run_for_target = td_annotate_devices},
    {{"inline-functions", 0}, td_inline_functions},
    {{"recognize-attention", 2}, td_recognize_attention},
    {{"simplify-attention", 2}, td_simplify_attention},
    {{"narrow-products", 0}, .run_for_target = td_narrow_products},
    {{"compact-weights", 2}, .run_for_target = td_compact_weights},
    {{"rescale-in-floats", 2}, .run_for_target = td_rescale_in_floats},
    {{"insert-copies", 0}, .run_for_target = td_insert_copies},
    {{"infer-types", 0}, td_infer_types},
    {{"fuse", 1}},
};
static const pass *const fusion = &pipeline[TD_COUNT(pipeline) - 1];

const td_pass_info *td_pass_at(size_t index) {
  return index < TD_COUNT(pipeline) ? &pipeline[index].info : NULL;
}

static bool lists(const td_words *names, const char *name) {
  for (size_t i = 0; i < names->count; i++)
    if (td_streq(names->items[i], name)) return true;
  return false;
}

static bool is_on(const td_pass_options *options, const pass *row) {
  return !lists(&options->disabled, row->info.name) &&
         (row->info.opt_level <= options->opt_level || lists(&options->enabled, row->info.name));
}

bool td_is_pass_on(const td_pass_options *options, const char *name) {
  for (size_t i = 0; i < TD_COUNT(pipeline); i++)
    if (td_streq(pipeline[i].info.name, name) && is_on(options, &pipeline[i])) return true;
  return false;
}

static td_value first_free_input(const td_graph *graph) {
  for (size_t i = 0; i < graph->inputs.count; i++)
    if (!td_dims_are_fixed(&graph->inputs.items[i]->shape)) return graph->inputs.items[i];
  return NULL;
}

bool td_shares_weights(const td_graph *graph, const td_pass_options *options) {
  return !options->has_fixed_layers && (options->shares_weights || first_free_input(graph));
}

static bool announce(const td_pass_options *options, const char *name, bool ran) {
  if (!lists(&options->printed, name) && !(ran && lists(&options->printed, "all"))) return false;
  td_text_printf(options->log, "// after %s%s\n", name, ran ? "" : ", which is off");
  return true;
}

bool td_announce_pass(const td_pass_options *options, const char *name) {
  return announce(options, name, td_is_pass_on(options, name));
}

static td_status run(td_graph *graph, td_pass_context *context, const pass *row) {
  if (is_on(context->options, row) && row->run) row->run(graph);
  if (is_on(context->options, row) && row->run_for_target) row->run_for_target(graph, context);
  TD_TRY(td_context(td_graph_take_error(graph), "graph pass %s", row->info.name));
  if (announce(context->options, row->info.name, is_on(context->options, row)))
    td_print_graph(graph, context->options->log);
  return TD_OK;
}

static td_status check_inputs(const td_graph *graph, const td_back_end *back_end) {
  td_value input = first_free_input(graph);
  if (!input || !back_end || !back_end->needs_fixed_shapes) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "%s needs fixed shapes, but input \"%s\" is %s", back_end->name,
                 input->name, td_dims_format(&input->shape).text);
}

td_pass_options td_options_for_bodies(const td_graph *graph, const td_pass_options *options) {
  td_pass_options inner = *options;
  inner.shares_weights = td_shares_weights(graph, options);
  inner.printed.count = 0; // they are printed with the graph
  return inner;
}

static td_status run_pipeline(td_graph *graph, const void *given) {
  const td_pass_options *options = given, inner = td_options_for_bodies(graph, options);
  TD_TRY(td_change_bodies(graph, run_pipeline, &inner));
  td_pass_context context = {options};
  const char *before = options->back_end ? options->back_end->before_pass : NULL;
  bool moved = false;
  for (const pass *row = pipeline; row < fusion; row++) {
    if (before && !moved && td_streq(row->info.name, before)) {
      moved = true;
      for (const pass *later = row; later < fusion; later++)
        if (later->is_movable) TD_TRY(run(graph, &context, later));
    }
    if (!(moved && row->is_movable)) TD_TRY(run(graph, &context, row));
    if (options->last_pass && td_streq(row->info.name, options->last_pass)) break;
  }
  return TD_OK;
}

td_status td_run_passes(td_graph *graph, const td_pass_options *options) {
  const td_back_end *back_end = options->back_end;
  TD_TRY(check_inputs(graph, back_end));
  TD_TRY(run_pipeline(graph, options));
  return back_end && back_end->check_model ? back_end->check_model(graph, options->target) : TD_OK;
}
