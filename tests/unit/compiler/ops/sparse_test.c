// nn.sparse_dense, against the dense product of the same matrix.
#include "compiler/graph/build.h"
#include "tests/unit/support/kernels.h"

typedef struct {
  td_tensor values, indices, indptr, dense;
} sparse_matrix;

// With blocks of 1 by 1 it is CSR. A third of the blocks are present, so some rows are empty.
static sparse_matrix random_matrix(uint64_t *seed, int64_t rows, int64_t columns, int64_t height,
                                   int64_t width) {
  sparse_matrix m = {td_test_tensor(TD_F32, TD_SHAPE(rows * columns, height, width), *seed),
                     td_test_tensor(TD_I32, TD_SHAPE(rows * columns), 0),
                     td_test_tensor(TD_I32, TD_SHAPE(rows + 1), 0),
                     td_test_tensor(TD_F32, TD_SHAPE(rows * height, columns * width), 0)};
  memset(m.dense.data, 0, td_tensor_bytes(&m.dense));
  int32_t count = 0, *indptr = m.indptr.data;
  for (int64_t row = 0; row < rows; row++) {
    indptr[row] = count;
    for (int32_t column = 0; column < columns; column++) {
      if (td_test_random(seed, 3)) continue;
      for (int64_t i = 0; i < height * width; i++)
        ((float *)
             m.dense.data)[((row * height + i / width) * columns + column) * width + i % width] =
            ((float *)m.values.data)[count * height * width + i];
      ((int32_t *)m.indices.data)[count++] = column;
    }
  }
  m.values.shape.dims[0] = m.indices.shape.dims[0] = indptr[rows] = count;
  if (height * width == 1) m.values.shape.rank = 1;
  return m;
}

static td_value sparse_dense(td_graph *graph, td_value x, const sparse_matrix *m,
                             bool sparse_first) {
  td_value inputs[] = {x, td_literal(graph, &m->values), td_literal(graph, &m->indices),
                       td_literal(graph, &m->indptr)};
  return td_apply(graph, "nn.sparse_dense", (td_values){inputs, 4},
                  TD_ATTRS(TD_INT("sparse_lhs", sparse_first)));
}

START_TEST(gives_the_dense_product) {
  static const int64_t blocks[][2] = {{1, 1}, {4, 2}, {1, 1}, {16, 1}, {3, 5}, {1, 4}, {20, 1}};
  uint64_t seed = (uint64_t)_i;
  const int64_t *block = blocks[_i % TD_COUNT(blocks)];
  int64_t rows = 1 + td_test_random(&seed, 9), columns = 1 + td_test_random(&seed, 9);
  int64_t batch = _i % 4 ? 1 + td_test_random(&seed, 40) : 1;
  bool sparse_first = _i % 3 == 1;
  sparse_matrix m = random_matrix(&seed, rows, columns, block[0], block[1]);
  td_tensor x = td_test_tensor(TD_F32, TD_SHAPE(batch, columns * block[1]), seed);

  td_graph graphs[2] = {{td_test_arena()}, {td_test_arena()}};
  for (int i = 0; i < 2; i++) {
    td_graph *graph = &graphs[i];
    td_value input = td_input(graph, "x", x.type, td_dims_of(x.shape)),
             dense = td_literal(graph, &m.dense);
    td_add_output(graph, "y",
                  i ? sparse_dense(graph, input, &m, sparse_first)
                    : td_binary_op(graph, "nn.dense", sparse_first ? dense : input,
                                   sparse_first ? input : dense));
  }
  td_tensor want = td_evaluate_graph(&graphs[0], &x), evaluated = td_evaluate_graph(&graphs[1], &x);
  td_tensor compiled = td_run_graph(&graphs[1], "cpu", _i % 5 ? 3 : 0, &x);
  td_assert_close(&evaluated, &want, 0);
  td_assert_close(&compiled, &want, 0);
}
END_TEST

START_TEST(refuses_a_matrix_that_is_not_one) {
  static const char *const messages[] = {"indices[0] is 5, but there are 5 columns",
                                         "but indptr[1] is -1", "do not fit rows of 9",
                                         "indices for", "vectors of integers"};
  uint64_t seed = 1;
  sparse_matrix m = random_matrix(&seed, 6, 5, 2, 2);
  if (_i == 0) ((int32_t *)m.indices.data)[0] = 5;
  if (_i == 1) ((int32_t *)m.indptr.data)[1] = -1;
  if (_i == 3) m.indices.shape.dims[0]--;
  if (_i == 4) m.indptr.type = TD_F32;
  td_ir ir = {0};
  td_te *result, *inputs[] = {td_placeholder(&ir, "x", TD_F32, TD_SHAPE(2, _i == 2 ? 9 : 10)),
                              td_constant_te(&ir, "values", &m.values),
                              td_constant_te(&ir, "indices", &m.indices),
                              td_constant_te(&ir, "indptr", &m.indptr)};
  ck_assert_fails(
      td_define_op(&(td_op_call){&ir, td_find_op("nn.sparse_dense"), inputs, 4}, &result),
      messages[_i]);
  td_ir_release(&ir);
}
END_TEST

TD_SUITE("sparse") {
  TD_TEST_EACH(gives_the_dense_product, td_test_repeats(28, 500));
  TD_TEST_EACH(refuses_a_matrix_that_is_not_one, 5);
}
