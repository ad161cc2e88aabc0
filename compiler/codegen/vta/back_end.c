// VTA's back end. Legalisation makes the layers, the partitioner hands each one back, and it goes
// through its schedule to a finished stream.
#include "compiler/codegen/vta/back_end.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/codegen/vta/emit.h"
#include "compiler/graph/function.h"
#include "compiler/graph/partition.h"
#include "compiler/graph/steps.h"
#include "compiler/schedules/vta/legalize.h"
#include "compiler/schedules/vta/schedule.h"
#include "devices/vta/program.h"
#include "devices/vta/target.h"
#include "vta-driver/cost.h"
#include "vta-driver/disassemble.h"

static td_status supports(const td_composite *composite) {
  td_value node = td_group_result(&composite->group);
  if (td_vta_layer_of(node)) return TD_OK;
  const td_attr *refusal = td_find_attr(&node->attrs, TD_VTA_REFUSAL_ATTR);
  return td_fail(TD_UNSUPPORTED, "%s",
                 refusal ? refusal->text : "the CPU converts tensors to and from VTA's");
}

static void list_tiling(const td_vta_layer *layer, td_text *out) {
  static const char *const threads[] = {"one thread", "two threads over channels",
                                        "two threads over rows", "two threads over columns"};
  const td_vta_tiling *tiling = &layer->tiling;
  td_text_printf(out,
                 "// %s: tiles of %" PRId64 "x%" PRId64 " pixels, %" PRId64 " output and %" PRId64
                 " input blocks, %s%s\n",
                 layer->op.name, tiling->rows, tiling->columns, tiling->groups * tiling->outputs,
                 tiling->groups * tiling->inputs, threads[tiling->threads],
                 tiling->keeps_weights ? ", weights kept" : "");
}

static const char *list(td_arena *arena, const td_vta_layer *layer, const td_function *function,
                        const td_vta_ops *ops, const td_vta_uops *uops) {
  td_text out = {0};
  td_vta_counters counters = {0};
  for (size_t i = 0; i < ops->count; i++)
    td_vta_count(&layer->config, &ops->items[i].instruction, &counters);
  list_tiling(layer, &out);
  td_text_printf(&out, "// %" PRId64 " GEMM steps, %" PRId64 " ALU steps, %" PRId64 " DRAM bytes\n",
                 counters.gemm_steps, counters.alu_steps, td_vta_dram_bytes(&counters));
  for (const td_vta_op *op = ops->items; op < ops->items + ops->count; op++) {
    td_text_printf(&out, "%5td  ", op - ops->items);
    td_vta_disassemble(&op->instruction, &out);
    if (td_vta_is_transfer(&op->instruction) && op->instruction.memory_type != TD_VTA_UOP)
      td_text_printf(&out, "  // %s", function->args.items[op->argument]->name);
    td_text_puts(&out, "\n");
  }
  for (size_t i = 0; i < uops->count; i++) {
    td_text_printf(&out, "uop %zu  ", i);
    td_vta_disassemble_uop(&uops->items[i], &out);
    td_text_puts(&out, "\n");
  }
  return td_arena_adopt(arena, out.data);
}

static td_status encode(td_arena *arena, const td_vta_config *config, const td_vta_ops *ops,
                        const td_vta_uops *uops, td_bytes *out) {
  uint8_t *instructions = td_arena_alloc(arena, ops->count * TD_VTA_INSTRUCTION_BYTES);
  uint8_t *arguments = td_arena_alloc(arena, ops->count);
  uint8_t *words = td_arena_alloc(arena, uops->count * TD_VTA_UOP_BYTES);
  for (size_t i = 0; i < ops->count; i++) {
    TD_TRY(td_vta_encode(config, &ops->items[i].instruction,
                         instructions + i * TD_VTA_INSTRUCTION_BYTES));
    arguments[i] = (uint8_t)ops->items[i].argument;
  }
  for (size_t i = 0; i < uops->count; i++)
    TD_TRY(td_vta_encode_uop(config, &uops->items[i], words + i * TD_VTA_UOP_BYTES));
  *out = td_vta_program_write(
      arena, &(td_vta_program){{instructions, ops->count * TD_VTA_INSTRUCTION_BYTES},
                               {arguments, ops->count},
                               {words, uops->count * TD_VTA_UOP_BYTES}});
  return TD_OK;
}

static td_status compile_in(td_ir *ir, td_arena *arena, td_value node, td_device_code *out) {
  const td_vta_layer *layer = td_vta_layer_of(node);
  td_vta_stages stages = td_vta_define_layer(ir, layer, td_call_of(ir, node).inputs);
  for (size_t i = 0; i < stages.arguments.count; i++) {
    const td_te *te = stages.arguments.items[i];
    td_dims shape = td_extents(te);
    td_device_argument argument = {.constant = {NULL, td_type(te), td_shape_of(&shape)}};
    if (i < node->inputs.count) argument.value = node->inputs.items[i];
    // The weights are the layer's, but the table of constants goes with the IR.
    else if (te != stages.constants) argument.constant.data = (void *)te->data;
    else
      argument.constant.data = td_arena_copy(arena, te->data, td_tensor_bytes(&argument.constant));
    TD_PUSH(arena, &out->arguments, argument);
  }
  td_function function;
  td_vta_ops ops;
  td_vta_uops uops = {0};
  TD_TRY(td_vta_lower_layer(ir, layer, &stages, &function));
  TD_TRY(td_vta_emit(ir, &layer->config, &function, &ops));
  ops = td_vta_place_uops(&ir->arena, &layer->config, &ops, &uops);
  td_vta_insert_tokens(&ir->arena, &layer->config, &ops);
  out->listing = list(arena, layer, &function, &ops, &uops);
  return encode(arena, &layer->config, &ops, &uops, &out->code);
}

static td_status compile(const td_composite *composite, td_device_code *out) {
  td_ir ir = {0};
  td_status status =
      compile_in(&ir, composite->graph->arena, td_group_result(&composite->group), out);
  td_ir_release(&ir);
  return status;
}

typedef struct {
  bool has_layers, has_float_products;
  const char *unfused, *why_unfused; // a layer's name, and its refusal
} findings;

static void look_through(const td_graph *graph, findings *found) {
  td_values order = td_graph_order(graph);
  for (size_t i = 0; i < order.count; i++) {
    td_value node = order.items[i];
    const td_control *control = td_control_of(node);
    for (size_t j = 0; control && j < control->bodies.count; j++)
      look_through(&control->bodies.items[j].graph, found);
    found->has_layers |= td_function_of(node) || td_vta_layer_of(node);
    if (!node->op) continue;
    found->has_float_products |=
        !node->is_constant && node->op->fusion == TD_ANCHOR && td_is_float(node->type);
    const td_attr *reason = td_find_attr(&node->attrs, TD_REASON_ATTR);
    const char *why = reason ? strstr(reason->text, TD_VTA_UNFUSED) : NULL;
    if (!why) continue;
    found->unfused = node->name ? node->name : node->op->name;
    found->why_unfused = why;
  }
}

static td_status check_model(const td_graph *graph, const td_target *target) {
  td_vta_target vta;
  TD_TRY(td_vta_read_target(target, &vta));
  findings found = {0};
  look_through(graph, &found);
  if (found.has_layers || !found.has_float_products || vta.is_automatic) return TD_OK;
  if (found.unfused)
    return td_fail(TD_UNSUPPORTED, "VTA cannot run \"%s\": %s", found.unfused, found.why_unfused);
  return td_fail(TD_UNSUPPORTED,
                 "VTA computes with 8-bit integers, and this model with floating point. Quantise "
                 "it first, with tensorc MODEL --quantize SAMPLES --target vta -o NAME.json, or "
                 "with ONNX Runtime's quantize_static or the TFLite converter");
}

// Only the first row is ever supported. The others are there for their reasons.
static const td_composite_pattern patterns[] = {
    {"vta.layer", "vta.conv2d|vta.dense|vta.add|vta.max_pool2d(...)"},
    {"vta", "qnn.conv2d|qnn.conv1d|qnn.dense|nn.conv2d|nn.conv1d|nn.dense|qnn.add|nn.max_pool2d|"
            "nn.max_pool1d(...)"},
    {"layout", "vta.pack|vta.unpack(...)"},
    {0},
};

const td_back_end td_vta_back_end = {"vta",
                                     .has_own_memory = true,
                                     .before_pass = "lower-quantized",
                                     .legalize = td_vta_legalize,
                                     .patterns = patterns,
                                     .supports = supports,
                                     .compile = compile,
                                     .needs_fixed_shapes = true,
                                     .check_model = check_model};
