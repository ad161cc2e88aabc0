#include "compiler/ops/attention.h"

#include <math.h>
#include <string.h>

#include "base/checked.h"
#include "compiler/ops/normalization.h"
#include "compiler/ops/reduction.h"

// An extent that is not fixed, and is not seen to divide the other, is assumed to equal it.
bool td_require_sharing(td_size all, td_size own) {
  td_size shared = td_size_mul(td_size_div(all, own), own);
  if (td_size_is(shared, all)) return true;
  return (!td_size_is_fixed(own) && td_assume_equal(all, own)) || td_require_equal(shared, all);
}

static bool check_operands(const td_op_call *call) {
  const td_te *queries = call->inputs[0];
  int rank = td_rank(queries);
  // An algorithm needs one axis more.
  if (rank < 2 || rank >= TD_MAX_RANK)
    return td_op_fail(call, "the queries must have 2 to %d dimensions", TD_MAX_RANK - 1);
  for (size_t i = 0; i < TD_FIRST_MASK; i++) {
    const td_te *operand = call->inputs[i];
    if (td_rank(operand) != rank || !td_is_float(td_type(operand)))
      return td_op_fail(call, "queries, keys and values must be floating point, and of one rank");
    for (int axis = 0; axis < rank - 2; axis++) {
      td_size all = td_extent(queries, axis), own = td_extent(operand, axis);
      if (!td_require_sharing(all, own))
        return td_op_fail(call, "along axis %d, %s queries cannot share %s %s", axis,
                          td_size_format(all).text, td_size_format(own).text,
                          i == 1 ? "keys" : "values");
    }
  }
  return true;
}

static bool check_masks(const td_op_call *call, const td_dims *scores) {
  for (size_t i = TD_FIRST_MASK; i < call->count; i++) {
    td_dims mask = td_extents(call->inputs[i]);
    if (!td_require_broadcast(&mask, scores))
      return td_op_fail(call, "a mask of %s does not fit scores of %s", td_dims_format(&mask).text,
                        td_dims_format(scores).text);
  }
  return true;
}

bool td_read_attention(const td_op_call *call, td_attention *out) {
  if (!check_operands(call)) return false;
  td_te *queries = call->inputs[0], *keys = call->inputs[1], *values = call->inputs[2];
  int row = td_rank(queries) - 2, column = row + 1;
  td_dims batch = td_extents(queries);
  batch.rank = row;
  *out = (td_attention){
      call,
      queries,
      keys,
      values,
      row,
      .batches = td_dims_elements(&batch),
      .rows = td_extent(queries, row),
      .depth = td_extent(queries, column),
      .key_count = td_extent(values, row),
      .columns = td_extent(values, column),
      .keys_transposed = td_attr_int(call, "transpose_keys", 0),
      .scale = td_attr_real(call, "scale", 1),
      .softcap = td_attr_real(call, "softcap", 0),
      .fill = td_attr_real(call, "fill", -INFINITY),
      .left_window = td_min64(td_attr_int(call, "left_window", -1), INT64_MAX / 4),
      .right_window = td_min64(td_attr_int(call, "right_window", -1), INT64_MAX / 4),
      .sum_type = td_accumulator_type(td_type(queries)),
      .scores_shape = td_extents(queries),
      .shape = td_extents(queries),
  };
  td_size depth = td_extent(keys, out->keys_transposed ? row : column),
          key_count = td_extent(keys, out->keys_transposed ? column : row);
  if (!td_require_same(&out->depth, depth))
    return td_op_fail(call, "a query has %s features, and a key %s",
                      td_size_format(out->depth).text, td_size_format(depth).text);
  if (!td_require_same(&out->key_count, key_count))
    return td_op_fail(call, "there are %s keys, and %s values", td_size_format(key_count).text,
                      td_size_format(out->key_count).text);
  out->scores_shape.dims[column] = out->key_count;
  out->shape.dims[column] = out->columns;
  return check_masks(call, &out->scores_shape) && !call->ir->error;
}

void td_attention_shared_batch(const td_attention *attention, const td_te *shared,
                               const td_expr *batch, td_expr *out) {
  for (int i = 0; i < attention->batch_rank; i++) {
    td_size own = td_extent(shared, i), all = td_extent(attention->queries, i);
    out[i] = td_size_at_most(own, 1) || td_size_is(all, 0)
                 ? td_index(shared->ir, 0)
                 : td_div_size(shared->ir, batch[i], td_size_div(all, own));
  }
}

static td_expr element_of(const td_attention *attention, const td_te *operand, const td_expr *batch,
                          td_expr row, td_expr column) {
  td_expr indices[TD_MAX_RANK];
  memcpy(indices, batch, (size_t)attention->batch_rank * sizeof(td_expr));
  indices[attention->batch_rank] = row;
  indices[attention->batch_rank + 1] = column;
  return td_cast(operand->ir, attention->sum_type,
                 td_at_broadcast(operand, td_rank(operand), indices));
}

td_expr td_attention_query(const td_attention *attention, const td_expr *batch, td_expr row,
                           td_expr depth) {
  return element_of(attention, attention->queries, batch, row, depth);
}

td_expr td_attention_key(const td_attention *attention, const td_expr *batch, td_expr depth,
                         td_expr key) {
  return attention->keys_transposed ? element_of(attention, attention->keys, batch, depth, key)
                                    : element_of(attention, attention->keys, batch, key, depth);
}

td_expr td_attention_value(const td_attention *attention, const td_expr *batch, td_expr key,
                           td_expr column) {
  return element_of(attention, attention->values, batch, key, column);
}

static td_expr is_in_window(const td_attention *attention, td_expr position, td_expr key) {
  td_ir *ir = attention->call->ir;
  td_expr is_within = td_number(ir, TD_BOOL, 1);
  if (attention->left_window >= 0)
    is_within = td_le(ir, td_addi(ir, position, -attention->left_window), key);
  if (attention->right_window >= 0)
    is_within =
        td_and(ir, is_within, td_le(ir, key, td_addi(ir, position, attention->right_window)));
  return is_within;
}

// A mask's type says what it does: a real is added, a boolean keeps or replaces the score, and an
// integer is the query's position among the keys, around which its window lies.
static td_expr masked(const td_attention *attention, td_expr score, td_expr mask, td_expr key) {
  td_ir *ir = attention->call->ir;
  if (td_is_float(mask->type)) return td_add(ir, score, td_cast(ir, score->type, mask));
  if (!td_is_bool(mask->type)) mask = is_in_window(attention, td_cast(ir, TD_INDEX, mask), key);
  return td_select(ir, mask, score, td_number(ir, score->type, attention->fill));
}

static td_expr scaled(td_ir *ir, td_expr x, double factor) {
  return factor == 1 ? x : td_mul(ir, x, td_number(ir, x->type, factor));
}

td_expr td_attention_score(const td_attention *attention, td_expr product, const td_expr *indices) {
  const td_op_call *call = attention->call;
  td_ir *ir = call->ir;
  double cap = attention->softcap;
  td_expr score = scaled(ir, product, attention->scale / (cap ? cap : 1));
  if (cap) score = scaled(ir, td_math(ir, "tanh", score), cap);
  int rank = attention->scores_shape.rank;
  for (size_t i = TD_FIRST_MASK; i < call->count; i++)
    score = masked(attention, score, td_at_broadcast(call->inputs[i], rank, indices),
                   indices[rank - 1]);
  return score;
}

td_te *td_attention_scores(const td_attention *attention, const td_te *products) {
  td_te *scores = td_compute_over(products->ir, "scores", attention->scores_shape);
  return td_define(scores,
                   td_attention_score(attention, td_at(products, scores->axes), scores->axes));
}

static td_te *attention(const td_op_call *call) {
  td_ir *ir = call->ir;
  td_attention self;
  if (!td_read_attention(call, &self)) return NULL;
  int row = self.batch_rank, column = row + 1;
  td_expr shared[TD_MAX_RANK], indices[TD_MAX_RANK];

  td_te *products = td_compute_over(ir, "products", self.scores_shape);
  td_expr depth = td_reduce_along(products, "k", self.depth);
  td_attention_shared_batch(&self, self.keys, products->axes, shared);
  td_expr query = td_attention_query(&self, products->axes, products->axes[row], depth);
  td_define_reduction(
      products, TD_ADD,
      td_mul(ir, query, td_attention_key(&self, shared, depth, products->axes[column])));
  td_te *weights = td_softmax(call, td_attention_scores(&self, products), column);
  if (!weights) return NULL;

  td_te *sums = td_compute_over(ir, "sums", self.shape);
  memcpy(indices, sums->axes, sizeof indices);
  td_expr key = indices[column] = td_reduce_along(sums, "k", self.key_count);
  td_attention_shared_batch(&self, self.values, sums->axes, shared);
  td_expr weight = td_at(weights, indices);
  td_define_reduction(
      sums, TD_ADD, td_mul(ir, weight, td_attention_value(&self, shared, key, sums->axes[column])));
  return td_converted(sums, td_type(self.queries));
}

const td_op td_attention_ops[] = {
    {"nn.attention", TD_ANCHOR, TD_FIRST_MASK, TD_MAX_ATTENTION_INPUTS, attention},
    {0},
};
