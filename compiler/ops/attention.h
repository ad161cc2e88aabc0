// nn.attention(queries, keys, values, masks...) is softmax(scores) times the values, where the
// scores are the products of queries and keys, times `scale`, held within `softcap` by a tanh, and
// then put through each mask in turn. docs/operators.md has the shapes and attributes.
// Algorithms read their operands through these functions, and so need to know no kind of mask.
#pragma once

#include "compiler/ops/op.h"

enum { TD_FIRST_MASK = 3, TD_MAX_ATTENTION_INPUTS = TD_FIRST_MASK + 8 };

typedef struct {
  const td_op_call *call;
  td_te *queries, *keys, *values;
  int batch_rank; // the axes before the last two
  td_size batches, rows, depth, key_count, columns;
  bool keys_transposed;
  double scale, softcap;             // the cap is 0 if there is none
  double fill;                       // the score where a boolean mask is false
  int64_t left_window, right_window; // negative if that side is open
  td_dtype sum_type;
  td_dims scores_shape, shape; // the latter of the result
} td_attention;

// A batch axis of the keys or values must divide the queries': neighbours then share them.
bool td_require_sharing(td_size all, td_size own);
bool td_read_attention(const td_op_call *call, td_attention *out);

// Where the queries at `batch` look among the batch axes of `shared`, the keys or the values.
void td_attention_shared_batch(const td_attention *attention, const td_te *shared,
                               const td_expr *batch, td_expr *out);
// These give `sum_type`. `batch` counts along the operand's own batch axes.
td_expr td_attention_query(const td_attention *attention, const td_expr *batch, td_expr row,
                           td_expr depth);
td_expr td_attention_key(const td_attention *attention, const td_expr *batch, td_expr depth,
                         td_expr key);
td_expr td_attention_value(const td_attention *attention, const td_expr *batch, td_expr key,
                           td_expr column);
// What the softmax takes, from the plain products of queries and keys.
td_expr td_attention_score(const td_attention *attention, td_expr product, const td_expr *indices);
td_te *td_attention_scores(const td_attention *attention, const td_te *products);
