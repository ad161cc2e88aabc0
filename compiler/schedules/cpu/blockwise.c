// nn.blockwise_dense. The weights stay codes in memory, and each step of the contraction decodes
// its own in registers: to reals, or for a quantised input to the integers of a dot instruction.
// Those are summed a block at a time, and each block's sums are then scaled.
#include "compiler/ops/blockwise.h"

#include "base/memory.h"
#include "compiler/ops/reduction.h"
#include "compiler/schedules/cpu/contraction.h"
#include "compiler/schedules/cpu/cpu.h"
#include "compiler/schedules/cpu/lane_reductions.h"

typedef struct {
  td_blockwise layer;
  td_contraction product;
  td_te *scales, *zero_points; // [panel][block][column]
  td_quantized_rows rows;
  td_te *totals; // [row][block][1]: the sum of the integers
} choices;

static td_expr column_of(const choices *self, td_expr panel, td_expr within) {
  td_ir *ir = self->layer.scales->ir;
  return td_min(ir, td_add(ir, td_muli(ir, panel, self->product.tile.columns), within),
                td_size_expr(ir, td_size_sub(self->product.columns, 1)));
}

// Each is kept in the type that the model has for it.
static td_te *in_panels(const choices *self, const td_te *given, const char *name) {
  int64_t width = self->product.tile.columns;
  td_te *te = td_compute_over(
      given->ir, name,
      TD_DIMS(td_size_ceil_div(self->product.columns, width), self->layer.blocks, width));
  return td_define(te, TD_AT(given, column_of(self, te->axes[0], te->axes[2]), te->axes[1]));
}

static td_expr of_block(const choices *self, const td_te *te, td_expr column, td_expr block) {
  td_ir *ir = te->ir;
  int64_t width = self->product.tile.columns;
  return td_cast(ir, self->layer.product.sum_type,
                 TD_AT(te, td_divi(ir, column, width), block, td_modi(ir, column, width)));
}

static td_expr zero_point(const choices *self, td_expr column, td_expr block) {
  return self->zero_points ? of_block(self, self->zero_points, column, block)
                           : td_blockwise_zero_point(&self->layer, column, block);
}

// Laid out as the panels are, with the codes of neighbouring steps in one byte.
static td_te *pack_codes(const choices *self, td_dims shape) {
  td_ir *ir = self->scales->ir;
  int bits = self->layer.bits, in_byte = 8 / bits, group = self->product.shape.dot.group;
  shape.dims[2] = td_size_div(shape.dims[2], in_byte);
  td_te *codes = td_compute_over(ir, "codes", shape);
  const td_expr *at = codes->axes;
  td_expr byte = td_number(ir, TD_U8, 0), column = column_of(self, at[0], at[3]);
  for (int i = 0; i < in_byte; i++) {
    td_expr place =
                td_add(ir, td_muli(ir, td_addi(ir, td_muli(ir, at[2], in_byte), i), group), at[4]),
            code = td_blockwise_code(&self->layer, column, at[1], place);
    byte = td_or(ir, byte, td_binary(ir, TD_SHL, code, td_number(ir, TD_U8, i * bits)));
  }
  return td_define(codes, byte);
}

// What the codes are lowered by, so that they fit the instruction's weights.
static int code_offset(const choices *self) {
  td_dtype type = self->product.shape.dot.weight;
  return type.bits == self->layer.bits && td_is_signed(type) ? -INT8_MIN : 0;
}

static void decode_panels(choices *self) {
  td_ir *ir = self->scales->ir;
  const td_blockwise *layer = &self->layer;
  td_dtype type = self->product.shape.dot.weight;
  td_panels panels =
      td_declare_panels(&self->product, ir, TD_DIMS(layer->blocks), TD_SIZE(layer->block_size));
  td_te *codes = pack_codes(self, td_extents(panels.te));
  const td_expr *at = panels.te->axes;
  // Reals come by way of int32, in whose lanes the shift is one instruction.
  td_dtype wide = td_is_float(type) ? TD_I32 : TD_U8;
  int in_byte = 8 / layer->bits;
  td_expr byte = td_cast(ir, wide,
                         TD_AT(codes, at[0], at[1], td_divi(ir, at[2], in_byte), at[3], at[4])),
          shift = td_cast(ir, wide, td_muli(ir, td_modi(ir, at[2], in_byte), layer->bits)),
          code = td_and(ir, td_binary(ir, TD_SHR, byte, shift),
                        td_number(ir, wide, (1 << layer->bits) - 1)),
          weight = td_cast(ir, type, td_addi(ir, code, -code_offset(self)));
  if (td_is_float(type))
    weight = td_mul(ir, td_sub(ir, weight, zero_point(self, panels.place, at[1])),
                    of_block(self, self->scales, panels.place, at[1]));
  td_define_decoded_panels(&self->product, &panels, weight, codes);
}

static void sum_reals(choices *self) {
  td_te *sums = td_declare_sums(&self->product, TD_DIMS(1));
  td_ir *ir = sums->ir;
  td_expr block = td_reduce_along(sums, "block", self->layer.blocks),
          place = td_add_depth_axes(&self->product),
          depth = td_add(ir, td_muli(ir, block, self->layer.block_size), place);
  td_define_sums(
      &self->product,
      td_matmul_left(&self->layer.product, sums->axes[0], td_input_row(&self->product), depth),
      &block, place);
}

static void quantize_rows(choices *self) {
  self->rows = td_quantize_rows(&self->layer, self->product.shape.dot.input);
  self->totals = td_reduce(td_converted(self->rows.integers, TD_I32), "totals", TD_ADD,
                           (bool[]){false, false, true}, true);
}

static void sum_integers(choices *self) {
  td_contraction *product = &self->product;
  td_te *dots = td_declare_sums(product, TD_DIMS(self->layer.blocks));
  td_ir *ir = dots->ir;
  td_expr place = td_add_depth_axes(product), first = td_index(ir, 0);
  td_define_sums(product, TD_AT(self->rows.integers, td_input_row(product), dots->axes[0], place),
                 dots->axes, place);

  td_te *sums = td_declare_totals(product, TD_DIMS(1));
  td_dtype type = self->layer.product.sum_type;
  td_expr block = td_reduce_along(sums, "block", self->layer.blocks), row = td_input_row(product),
          column = sums->axes[2], dot = TD_AT(dots, block, sums->axes[1], column),
          total = TD_AT(self->totals, row, block, first),
          zero = td_addi(ir, zero_point(self, column, block), -code_offset(self)),
          exact =
              td_is_const(zero)
                  ? td_cast(ir, type, td_sub(ir, dot, td_mul(ir, total, td_cast(ir, TD_I32, zero))))
                  : td_sub(ir, td_cast(ir, type, dot), td_mul(ir, td_cast(ir, type, total), zero)),
          scale = td_mul(ir, td_cast(ir, type, TD_AT(self->rows.scales, row, block)),
                         of_block(self, self->scales, column, block));
  td_define_totals(product, td_mul(ir, exact, scale));
}

static td_te *define(td_kernel_site *site) {
  const td_op_call *call = site->call;
  choices *self = site->choices = TD_NEW(&call->ir->arena, choices);
  const td_blockwise *layer = &self->layer;
  const td_matmul *matmul = &layer->product;
  if (call->op != td_blockwise_ops || !td_read_blockwise(call, &self->layer) ||
      matmul->left->is_constant || matmul->shape.rank < 2 || td_dims_are_empty(&matmul->shape) ||
      td_size_is(matmul->depth, 0))
    return NULL;
  td_product_shape shape = td_plain_product(site->target, matmul->sum_type, matmul->batches,
                                            matmul->rows, matmul->depth, matmul->columns);
  if (layer->quantizes_input) shape.dot = td_dot_for_codes(site->target, layer->bits);
  shape.code_bits = layer->bits;
  // A widening instruction computes whole vectors, which only stored sums have room for.
  if (layer->quantizes_input && shape.columns % td_dot_lanes(site->target, &shape.dot))
    shape.sums = TD_IN_STRIPS;
  if (layer->block_size % (shape.dot.group * 8 / layer->bits)) return NULL;
  self->product = td_plan_contraction(site, shape, matmul->rows, matmul->columns);
  self->scales = in_panels(self, layer->scales, "scales");
  if (layer->zero_points) self->zero_points = in_panels(self, layer->zero_points, "zero_points");
  decode_panels(self);
  if (layer->quantizes_input) quantize_rows(self);
  (layer->quantizes_input ? sum_integers : sum_reals)(self);
  td_te *sums = td_compute_over(call->ir, "finished", TD_DIMS(1, matmul->rows, matmul->columns));
  return td_matmul_result(matmul,
                          td_define(sums, td_sum_at(&self->product, sums->axes, sums->axes[2])));
}

static td_stage *row_by_row(const td_kernel_site *site, td_schedule *schedule, const td_te *te) {
  td_stage *stage = td_stage_of(schedule, te);
  td_compute_root(stage);
  if (!td_size_is(td_extent(te, 0), 1) && td_task_count(site->target, td_work_of(te)) > 1)
    td_parallel(stage, te->axes[0]);
  return stage;
}

static void schedule_quantizing(const td_kernel_site *site, td_schedule *schedule) {
  const choices *self = site->choices;
  const td_te *reductions[] = {self->rows.peaks, self->totals}, *integers = self->rows.integers;
  for (size_t i = 0; i < TD_COUNT(reductions); i++) {
    // Nothing reads the totals if the lowered codes have a zero point of 0.
    if (!td_stage_of(schedule, reductions[i])) continue;
    td_stage *stage = row_by_row(site, schedule, reductions[i]);
    td_reduce_side_by_side(site->target, schedule, stage, 1, stage, stage->te->axes[0]);
  }
  td_schedule_whole(site->target, schedule, self->rows.scales);
  td_stage *stage = row_by_row(site, schedule, integers);
  td_vectorize(stage, td_split(stage, integers->axes[2], 2 * self->product.tile.lanes).inner);
}

// As many blocks ahead as the codes are.
static void prefetch_scales(const td_kernel_site *site, td_schedule *schedule) {
  const choices *self = site->choices;
  td_stage *sums = td_stage_of(schedule, self->product.sums);
  int64_t distance =
      td_core_of(site->target)->prefetch_bytes * 8 / (self->layer.block_size * self->layer.bits);
  const td_te *tensors[] = {self->scales, self->zero_points};
  for (size_t i = 0; i < TD_COUNT(tensors) && tensors[i]; i++)
    td_prefetch_ahead(sums, tensors[i], sums->reduce_axes.items[0], distance);
}

static void schedule(const td_kernel_site *site, td_schedule *schedule, td_stage *output) {
  const choices *self = site->choices;
  td_schedule_product(site, &self->product, schedule, output, 0, self->product.tile.lanes);
  const td_te *weights[] = {self->product.codes, self->scales, self->zero_points};
  for (size_t i = 0; i < TD_COUNT(weights) && weights[i]; i++)
    td_schedule_whole(site->target, schedule, weights[i]);
  prefetch_scales(site, schedule);
  if (self->layer.quantizes_input) schedule_quantizing(site, schedule);
}

const td_algorithm td_cpu_blockwise = {"blockwise", define, schedule};
