// Matrix products, Einsum and determinants.
#include <ctype.h>
#include <string.h>

#include "compiler/frontends/onnx/blocks.h"
#include "compiler/frontends/onnx/trace.h"
#include "compiler/frontends/positions.h"
#include "compiler/ops/reduction.h"

static td_value gemm(const td_onnx_call *call) {
  static const int64_t swap[] = {1, 0};
  td_graph *graph = call->graph;
  td_value a = call->inputs.items[0], b = call->inputs.items[1], c = td_onnx_input(call, 2);
  int rank = a->shape.rank;
  if (!td_onnx_has_rank(call, 0, 1, TD_MAX_RANK) || !td_onnx_has_rank(call, 1, 2, 2)) return a;
  TD_ONNX_IGNORE(call, "broadcast"); // before opset 7, it allowed what is now always allowed
  if (td_onnx_int(call, "transA", 0) && rank > 1) a = td_move_axis(graph, a, rank - 1, rank - 2);
  if (!td_onnx_int(call, "transB", 0)) b = td_transpose(graph, b, swap);
  double alpha = td_onnx_real(call, "alpha", 1), beta = td_onnx_real(call, "beta", 1);
  // The factors are float32, which neither an integer nor a float16 can hold.
  td_dtype type = td_is_float(a->type) ? td_accumulator_type(a->type) : TD_F64;
  if (alpha == 1 && beta == 1) type = a->type;
  td_value y = td_onnx_dense_if_blocks(call, a, b);
  if (!y) y = td_binary_op(graph, "nn.dense", a, b);
  y = td_scaled(graph, td_cast_to(graph, y, type), alpha);
  if (c && beta != 0) y = td_plus(graph, y, td_scaled(graph, td_cast_to(graph, c, type), beta));
  return td_cast_to(graph, y, a->type);
}

static td_value matmul(const td_onnx_call *call) {
  td_value a = call->inputs.items[0], b = call->inputs.items[1], y = NULL;
  if (b->is_constant && b->shape.rank == 2)
    y = td_onnx_dense_if_blocks(call, a, td_move_axis(call->graph, b, 0, 1));
  return y ? y : td_matrix_product(call->graph, a, b);
}

// Each row of x, [rows, depth], times the matrices that `groups`, [rows, choices], picks for it.
static td_value grouped_matmul(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0], weights = call->inputs.items[1],
           groups = td_cast_to(graph, call->inputs.items[2], TD_I64), bias = td_onnx_input(call, 3),
           y;
  for (size_t i = 0; i < 4; i++) td_onnx_has_rank(call, i, 2 + (i == 1), 2 + (i == 1));
  if (graph->error) return x;
  if (td_onnx_int(call, "transB", 0)) weights = td_move_axis(graph, weights, 1, 2);
  td_size count = weights->shape.dims[0], rows = x->shape.dims[0];
  td_onnx_require(call, td_between(graph, groups, TD_SIZE(0), td_size_sub(count, 1)),
                  "a group index is out of range");
  // With few rows it is less work to copy the chosen matrices than to multiply by all of them.
  if (td_size_below(td_dims_elements(&groups->shape), count)) {
    x = td_reshape(graph, x, TD_DIMS(rows, 1, 1, x->shape.dims[1]));
    y = td_drop_axis(graph, td_matrix_product(graph, x, td_take_from(graph, weights, groups, 0)),
                     2);
  } else {
    td_value all = td_merge_axes(graph, td_matrix_product(graph, x, weights), 0, 2);
    td_value places = td_plus(graph, td_size_op(graph, "multiply", groups, rows),
                              td_along_axis(graph, td_iota(graph, rows), 0, 2));
    y = td_take_from(graph, all, places, 0);
  }
  return bias ? td_plus(graph, y, td_take_from(graph, bias, groups, 0)) : y;
}

static td_value determinant(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  td_value x = call->inputs.items[0];
  if (!td_onnx_has_rank(call, 0, 2, TD_MAX_RANK)) return x;
  td_dims batch = x->shape;
  batch.rank -= 2;
  return td_reshape(
      graph, td_unary_op(graph, "determinant", td_merge_axes(graph, x, 0, batch.rank)), batch);
}

// Einsum. The axes that an ellipsis stands for are labelled with digits, 9 being the last.

enum { LABELS = 128 };

typedef struct {
  char text[TD_MAX_RANK + 1];
} labels;

typedef struct {
  td_value value;
  labels axes;
} operand;

static int position_of(const labels *axes, char label) {
  const char *at = strchr(axes->text, label);
  return at ? (int)(at - axes->text) : -1;
}

static void add_label(td_graph *graph, labels *axes, char label) {
  size_t count = strlen(axes->text);
  if (count < TD_MAX_RANK) axes->text[count] = label;
  else td_graph_fail(graph, TD_UNSUPPORTED, "a tensor can have at most %d dimensions", TD_MAX_RANK);
}

// Reads up to the next comma or arrow.
static labels read_term(td_graph *graph, const char **text, int ellipsis_rank) {
  labels axes = {0};
  for (; **text && **text != ',' && **text != '-'; ++*text) {
    if (td_starts_with(*text, "...")) {
      for (int i = ellipsis_rank; i > 0; i--) add_label(graph, &axes, (char)('9' + 1 - i));
      *text += 2;
    } else if ((unsigned char)**text < LABELS && isalpha(**text)) {
      add_label(graph, &axes, **text);
    } else if (**text != ' ') {
      td_graph_fail(graph, TD_INVALID, "the equation holds something other than letters");
    }
  }
  return axes;
}

// `order` has the same labels as the operand.
static td_value arranged(td_graph *graph, operand x, const labels *order) {
  int64_t from[TD_MAX_RANK] = {0};
  for (int i = 0; order->text[i]; i++) from[i] = position_of(&x.axes, order->text[i]);
  return graph->error ? x.value : td_transpose(graph, x.value, from);
}

static void remove_label(labels *axes, int position) {
  memmove(axes->text + position, axes->text + position + 1, strlen(axes->text + position));
}

static operand take_diagonals(td_graph *graph, operand x) {
  for (int i = x.value->shape.rank; i-- > 0 && !graph->error;) {
    int first = position_of(&x.axes, x.axes.text[i]);
    if (first == i) continue;
    td_size extent = x.value->shape.dims[i];
    td_value pairs = td_merge_axes(graph, td_move_axis(graph, x.value, i, first), first, first + 2);
    x.value = td_take_from(
        graph, pairs, td_size_op(graph, "multiply", td_iota(graph, extent), td_size_add(extent, 1)),
        first);
    remove_label(&x.axes, i);
  }
  return x;
}

// Sums over the labels that nothing else has a use for.
static operand sum_unused(td_graph *graph, operand x, const int *uses) {
  for (int i = x.value->shape.rank; i-- > 0;) {
    if (uses[(int)x.axes.text[i]]) continue;
    x.value = td_drop_axis(graph, td_reduce_range(graph, "sum", x.value, i, i + 1), i);
    remove_label(&x.axes, i);
  }
  return x;
}

static labels joined(td_graph *graph, const labels *a, const labels *b, const labels *c) {
  labels all = *a;
  for (const char *label = b->text; *label; label++) add_label(graph, &all, *label);
  for (const char *label = c->text; *label; label++) add_label(graph, &all, *label);
  return all;
}

static td_value as_matrices(td_graph *graph, operand x, const labels *batch, const labels *rows,
                            const labels *columns) {
  labels order = joined(graph, batch, rows, columns);
  td_value y = td_merge_axes(graph, arranged(graph, x, &order), 0, (int)strlen(batch->text));
  y = td_merge_axes(graph, y, 1, 1 + (int)strlen(rows->text));
  y = td_merge_axes(graph, y, 2, y->shape.rank);
  return *batch->text ? y : td_drop_axis(graph, y, 0);
}

// One matrix product, which sums over the shared labels that have no later use.
static operand contract(td_graph *graph, operand a, operand b, const int *uses,
                        const td_size *extents) {
  labels batch = {0}, rows = {0}, columns = {0}, summed = {0};
  for (const char *label = a.axes.text; *label; label++)
    add_label(graph,
              position_of(&b.axes, *label) < 0 ? &rows
              : uses[(int)*label]              ? &batch
                                               : &summed,
              *label);
  for (const char *label = b.axes.text; *label; label++)
    if (position_of(&a.axes, *label) < 0) add_label(graph, &columns, *label);
  td_value left = as_matrices(graph, a, &batch, &rows, &summed);
  td_value product =
      td_matrix_product(graph, left, as_matrices(graph, b, &batch, &summed, &columns));
  operand result = {.axes = joined(graph, &batch, &rows, &columns)};
  td_dims shape = {0};
  for (const char *label = result.axes.text; *label; label++)
    shape.dims[shape.rank++] = extents[(int)*label];
  result.value = td_reshape(graph, product, shape);
  return result;
}

typedef struct {
  operand *operands;
  labels output;
  int uses[LABELS];        // by the operands that are still to come, and the output
  td_size extents[LABELS]; // an extent of 1 is broadcast to this
} equation;

static void count_uses(equation *self, const labels *axes, int change) {
  for (const char *label = axes->text; *label; label++) self->uses[(int)*label] += change;
}

static void read_output(td_graph *graph, const char *text, equation *self) {
  int ellipsis_rank = 0;
  while (ellipsis_rank < TD_MAX_RANK && self->uses['9' - ellipsis_rank]) ellipsis_rank++;
  if (td_starts_with(text, "->")) {
    text += 2;
    self->output = read_term(graph, &text, ellipsis_rank);
  } else {
    for (int label = '0'; label < LABELS; label++)
      if (isdigit(label) ? self->uses[label] : self->uses[label] == 1)
        add_label(graph, &self->output, (char)label);
  }
  bool fits = !*text;
  for (int i = 0; self->output.text[i]; i++)
    fits &= self->uses[(int)self->output.text[i]] &&
            position_of(&self->output, self->output.text[i]) == i;
  if (!fits) td_graph_fail(graph, TD_INVALID, "the equation does not fit the inputs");
  count_uses(self, &self->output, 1);
}

static bool read_equation(const td_onnx_call *call, equation *self) {
  td_graph *graph = call->graph;
  const char *text = td_onnx_text(call, "equation", "");
  for (size_t i = 0; i < call->inputs.count && !graph->error; i++) {
    operand *x = &self->operands[i];
    const char *start = text += i && *text == ',';
    x->value = call->inputs.items[i];
    int rank = x->value->shape.rank, letters = (int)strlen(read_term(graph, &start, 0).text);
    x->axes = read_term(graph, &text, rank - letters);
    if ((int)strlen(x->axes.text) != rank)
      td_graph_fail(graph, TD_INVALID, "the equation does not fit input %zu, which is %s", i,
                    td_dims_format(&x->value->shape).text);
    for (int axis = 0; axis < rank && !graph->error; axis++) {
      int label = (int)x->axes.text[axis];
      td_dims extent = TD_DIMS(x->value->shape.dims[axis]);
      if (self->uses[label]++ && !td_stretch_dims(&TD_DIMS(self->extents[label]), &extent, &extent))
        continue; // which fails when it is broadcast
      self->extents[label] = extent.dims[0];
    }
  }
  read_output(graph, text, self);
  return !graph->error;
}

static td_value einsum(const td_onnx_call *call) {
  td_graph *graph = call->graph;
  equation self = {TD_NEW_ARRAY(graph->arena, operand, call->inputs.count)};
  operand result = {call->inputs.items[0]};
  if (!read_equation(call, &self)) return result.value;
  for (size_t i = 0; i < call->inputs.count && !graph->error; i++) {
    operand x = self.operands[i];
    td_dims shape = x.value->shape;
    for (int axis = 0; axis < shape.rank; axis++)
      shape.dims[axis] = self.extents[(int)x.axes.text[axis]];
    count_uses(&self, &x.axes, -1);
    x = take_diagonals(graph, (operand){td_broadcast_to(graph, x.value, shape), x.axes});
    result =
        sum_unused(graph, i ? contract(graph, result, x, self.uses, self.extents) : x, self.uses);
  }
  return arranged(graph, result, &self.output);
}

const td_onnx_op td_onnx_product_ops[] = {
    {"Gemm", 1, 2, gemm},
    {"MatMul", 1, 2, matmul},
    {"GroupedMatMul", 29, 3, grouped_matmul},
    {"Einsum", 12, TD_ONNX_ALL_INPUTS, einsum},
    {"Det", 11, 1, determinant},
    {0},
};
