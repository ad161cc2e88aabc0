#include "compiler/te/intrinsics.h"

#include "base/memory.h"
#include "compiler/loops/rewrite.h"
#include "devices/targets/dots.h"

enum { MAX_DOT_ELEMENTS = 256 };

static bool note_access(td_expr e, void *context) {
  td_intrinsic *intrinsic = context;
  if (e->kind != TD_LOAD) return false;
  td_ir *ir = td_te_of(e->buffer)->ir;
  bool plain = td_buffer_elements(e->buffer) > 0;
  for (int i = 0; i < e->count; i++) plain &= e->args[i]->kind == TD_VAR;
  for (size_t i = 0; i < intrinsic->accesses.count; i++) {
    if (intrinsic->accesses.items[i] == e) return false;
    plain &= intrinsic->accesses.items[i]->buffer != e->buffer;
  }
  if (!plain)
    td_ir_fail(ir, TD_INVALID,
               "intrinsic %s: %s must have a fixed shape, and be read once, at plain axes",
               intrinsic->name, e->buffer->name);
  TD_PUSH(&ir->arena, &intrinsic->accesses, e);
  return false;
}

td_intrinsic *td_declare_intrinsic(const td_te *computation, td_intrinsic_builder update) {
  TD_NEEDS(computation ? computation->ir : NULL, computation && update, NULL);
  td_ir *ir = computation->ir;
  td_intrinsic *intrinsic = TD_NEW(&ir->arena, td_intrinsic);
  td_expr target = td_at(computation, computation->axes);
  *intrinsic = (td_intrinsic){computation->buffer.name, update,
                              .axes = {(td_expr *)computation->axes, (size_t)td_rank(computation)},
                              .reduce_axes = computation->reduce_axes,
                              .value = computation->body ? computation->body : target};
  if (!computation->body)
    td_ir_fail(ir, TD_INVALID, "intrinsic %s is not defined", intrinsic->name);
  if (computation->procedure || computation->siblings.count)
    td_ir_fail(ir, TD_UNSUPPORTED, "intrinsic %s must be one formula for one value",
               intrinsic->name);
  note_access(target, intrinsic);
  td_any_expr(intrinsic->value, note_access, intrinsic);
  if (td_is_reduction(computation)) {
    intrinsic->value = td_binary(ir, computation->combiner, target, intrinsic->value);
    intrinsic->identity = td_reduction_identity(computation);
  }
  return intrinsic;
}

static td_expr load_whole(td_ir *ir, const td_intrinsic *dot, const td_operand *operands,
                          size_t position) {
  if (!td_operand_is_dense(dot, operands, position)) return NULL;
  return td_load_operand(ir, &operands[position],
                         (int)td_buffer_elements(dot->accesses.items[position]->buffer));
}

// The context, if any, is a mask that changes no weight.
static td_stmt add_dot(td_ir *ir, const td_intrinsic *dot, const td_operand *operands) {
  td_expr sums = load_whole(ir, dot, operands, 0), inputs = load_whole(ir, dot, operands, 1),
          weights = load_whole(ir, dot, operands, 2);
  if (!sums || !inputs || !weights) return NULL;
  if (dot->context) weights = td_and(ir, weights, dot->context);
  return td_store(ir, sums, td_add(ir, sums, td_dot(ir, inputs, weights, sums->type.lanes)));
}

static td_stmt add_pair_dot(td_ir *ir, const td_intrinsic *dot, const td_operand *operands) {
  td_expr sums = load_whole(ir, dot, operands, 0), weights = load_whole(ir, dot, operands, 2);
  td_operand first = operands[1], second = first;
  if (!sums || !weights || first.strides[1] != 1) return NULL;
  second.offset = td_addi(ir, first.offset, first.strides[0]);
  int group = (int)td_most_values(dot->reduce_axes.items[0]);
  td_expr more = td_pair_dot(ir, td_load_operand(ir, &first, group),
                             td_load_operand(ir, &second, group), weights);
  return td_store(ir, sums, td_add(ir, sums, more));
}

static td_stmt clear_sums(td_ir *ir, const td_intrinsic *dot, const td_operand *operands) {
  td_expr sums = load_whole(ir, dot, operands, 0);
  return sums ? td_store(ir, sums, dot->identity) : NULL;
}

static const td_intrinsic *declare_dot(td_te *sums, td_dtype type, td_expr input, td_expr weight) {
  td_ir *ir = sums->ir;
  input = td_cast(ir, type, input);
  td_define_reduction(sums, TD_ADD, td_mul(ir, input, td_cast(ir, type, weight)));
  td_intrinsic *dot = td_declare_intrinsic(sums, td_rank(sums) == 2 ? add_pair_dot : add_dot);
  dot->reset = clear_sums;
  return dot;
}

const td_intrinsic *td_dot_intrinsic(td_ir *ir, td_dot_shape shape) {
  TD_NEEDS(ir, ir, NULL);
  td_dtype sum = TD_I32, of_weights = TD_I32;
  if (!td_widened_by_dots(shape.input, &sum) || !td_widened_by_dots(shape.weight, &of_weights) ||
      !td_dtype_equal(sum, of_weights) || shape.lanes < 1 || shape.group < 1 ||
      shape.lanes > MAX_DOT_ELEMENTS / shape.group)
    td_ir_fail(ir, TD_INVALID, "a dot product takes 1 to %d elements of int8, uint8 or int16",
               MAX_DOT_ELEMENTS);
  td_shape all = TD_SHAPE(shape.lanes, shape.group);
  td_te *inputs = td_placeholder(ir, "inputs", shape.input,
                                 shape.inputs_per_lane ? all : TD_SHAPE(shape.group));
  td_te *weights = td_placeholder(ir, "weights", shape.weight, all);
  td_te *sums = td_compute(ir, td_arena_printf(&ir->arena, "dot_%dx%d", shape.lanes, shape.group),
                           TD_SHAPE(shape.lanes));
  td_expr at[] = {sums->axes[0], td_reduce_axis(sums, "k", shape.group)};
  td_expr input = td_at(inputs, shape.inputs_per_lane ? at : at + 1);
  return declare_dot(sums, sum, input, td_at(weights, at));
}

const td_intrinsic *td_small_dot_intrinsic(td_ir *ir, td_dot_shape shape) {
  td_intrinsic *dot = (td_intrinsic *)td_dot_intrinsic(ir, shape);
  dot->name = td_arena_printf(&ir->arena, "small_%s", dot->name);
  dot->context = td_number(ir, shape.weight, INT8_MAX);
  return dot;
}

const td_intrinsic *td_pair_dot_intrinsic(td_ir *ir, td_dot_shape shape) {
  td_dtype sum = TD_I32;
  td_widened_by_dots(shape.input, &sum);
  td_te *inputs = td_placeholder(ir, "inputs", shape.input, TD_SHAPE(2, shape.group)),
        *weights = td_placeholder(ir, "weights", shape.weight, TD_SHAPE(shape.lanes, shape.group)),
        *sums = td_compute(ir, "pair_dot", TD_SHAPE(shape.lanes, 2));
  td_expr k = td_reduce_axis(sums, "k", shape.group), input = TD_AT(inputs, sums->axes[1], k);
  return declare_dot(sums, sum, input, TD_AT(weights, sums->axes[0], k));
}

td_dot_shape td_native_dot(const td_target *target) {
  TD_NEEDS(NULL, target && target->kind, (td_dot_shape){0});
  td_dot_shape fastest = {0};
  const td_dot_instruction *dot;
  for (size_t i = 0; (dot = td_dot_at(i)); i++)
    if (td_dtype_equal(dot->sum, TD_I32) && !dot->takes_pairs && td_target_has_dot(target, dot))
      fastest = (td_dot_shape){target->vector_bytes / (int)sizeof(int32_t), dot->group, dot->input,
                               dot->weight};
  return fastest;
}

static bool is_widened_load(td_expr e) {
  td_dtype sum;
  return e->kind == TD_CAST && e->args[0]->kind == TD_LOAD &&
         td_widened_by_dots(e->args[0]->type, &sum) && td_dtype_equal(e->type, sum);
}

const td_intrinsic *const *td_dot_intrinsics_for(td_ir *ir, td_expr term) {
  // For packed weights, and then for the rows of plain ones.
  static const int shapes[][2] = {{16, 4}, {16, 2}, {8, 4},  {8, 2},  {4, 4},
                                  {4, 2},  {1, 64}, {1, 32}, {1, 16}, {1, 8}};
  if (term->kind != TD_MUL || !is_widened_load(term->args[0]) || !is_widened_load(term->args[1]))
    return NULL;
  const td_intrinsic **all =
      TD_NEW_ARRAY(&ir->arena, const td_intrinsic *, 2 * TD_COUNT(shapes) + 1);
  for (size_t i = 0; i < 2 * TD_COUNT(shapes); i++) // either factor may be the weights
    all[i] = td_dot_intrinsic(ir, (td_dot_shape){shapes[i / 2][0], shapes[i / 2][1],
                                                 term->args[i % 2]->args[0]->type,
                                                 term->args[1 - i % 2]->args[0]->type});
  return all;
}
