// The core operators. Each is defined once, as a tensor expression, from which follow its shape
// rule, its constant folding and its kernels.
#pragma once

#include "compiler/ops/attrs.h"
#include "compiler/te/extents.h"

// How an operator may share a kernel with its neighbours.
typedef enum {
  TD_ELEMENTWISE, // broadcasting included
  TD_INJECTIVE,   // each output element is read from somewhere in the inputs
  TD_REDUCTION,   // takes in the operators before it
  TD_ANCHOR,      // a convolution, product or pool: takes in the elementwise operators after it
  TD_OPAQUE,
} td_fusion;

typedef struct td_op td_op;

typedef struct {
  td_ir *ir;
  const td_op *op;
  td_te **inputs;
  size_t count;
  td_attrs attrs;
} td_op_call;

enum { TD_MANY_INPUTS = 1 << 16 };

struct td_op {
  const char *name;
  td_fusion fusion;
  size_t min_inputs, max_inputs;
  // Returns NULL after td_op_fail. If absent, `scalar` is applied to the broadcast inputs.
  td_te *(*define)(const td_op_call *);
  td_expr (*scalar)(const td_op_call *, const td_expr *args);
  int variant; // tells apart the rows that share a function
};

const td_op *td_find_op(const char *name);
td_status td_define_op(const td_op_call *call, td_te **out);

// Each family's table ends with an empty row.
extern const td_op td_elementwise_ops[], td_movement_ops[], td_reduction_ops[],
    td_normalization_ops[], td_product_ops[], td_pooling_ops[], td_quantized_ops[], td_sparse_ops[],
    td_resize_ops[], td_transposed_conv_ops[], td_indexing_ops[], td_sequential_ops[],
    td_detection_ops[], td_sampling_ops[], td_recurrent_ops[], td_attention_ops[], td_forest_ops[],
    td_size_ops[], td_slicing_ops[], td_blockwise_ops[];

// The rest is for definitions.

td_te *td_op_fail(const td_op_call *call, const char *format, ...) TD_PRINTF(2, 3);
int64_t td_attr_int(const td_op_call *call, const char *name, int64_t otherwise);
double td_attr_real(const td_op_call *call, const char *name, double otherwise);
const char *td_attr_text(const td_op_call *call, const char *name, const char *otherwise);
// NULL if it is absent. Sizes that are not fixed are refused.
const td_attr *td_attr_ints(const td_op_call *call, const char *name);
// The same for one that may hold such sizes. Read it with td_attr_item.
const td_attr *td_attr_sizes(const td_op_call *call, const char *name);
td_size td_attr_size(const td_op_call *call, const char *name, td_size otherwise);
// For what an operator cannot leave to the run. Unless the size is fixed it fails, and gives 1.
int64_t td_op_fixed(const td_op_call *call, const char *what, td_size size);
// "out_dtype" and the like.
td_dtype td_attr_dtype(const td_op_call *call, const char *name, td_dtype otherwise);
// False after a failure. A negative axis counts from the end.
bool td_resolve_axis(const td_op_call *call, int64_t axis, int rank, int *out);
// Marks the axes in a list, none of which may be named twice.
bool td_resolve_axes(const td_op_call *call, const td_attr *axes, int rank, bool *chosen);
// The shape that a list attribute gives.
bool td_attr_shape(const td_op_call *call, const char *name, td_dims *out);

// As those of sizes/symbols.h, these are false if what they ask can never hold.
// Requires two sizes to be equal, and leaves in `*size` whichever of them is fixed.
bool td_require_same(td_size *size, td_size other);
// Requires something to read from, unless there are no `readers`.
bool td_require_source(td_size available, td_size readers);
// Requires `from` to broadcast to `to`, as td_at_broadcast reads it.
bool td_require_broadcast(const td_dims *from, const td_dims *to);

// A size as a number of any type.
td_expr td_size_as(td_ir *ir, td_dtype type, td_size size);
// Reads `te` at the last of `rank` indices, repeating it along its axes of extent 1.
td_expr td_at_broadcast(const td_te *te, int rank, const td_expr *indices);
// The nearest index in [0, extent).
td_expr td_clamp_index(td_ir *ir, td_expr index, td_size extent);
// Row-major position to indices, and back.
void td_unflatten_index(td_ir *ir, td_expr position, int rank, const td_size *dims,
                        td_expr *indices);
td_expr td_flatten_index(td_ir *ir, int rank, const td_size *dims, const td_expr *indices);
// Where the element at `indices` of one shape is in another of as many elements.
void td_reshape_indices(td_ir *ir, const td_dims *from, const td_expr *indices, const td_dims *to,
                        td_expr *out);
