// Shapes and dense row-major tensors.
#pragma once

#include "base/dtype.h"
#include "base/status.h"

enum { TD_MAX_RANK = 10, TD_FREE_DIM = -1 };

// No tensor may be larger, which keeps all index arithmetic far from overflow.
#define TD_MAX_TENSOR_BYTES ((int64_t)(SIZE_MAX > UINT32_MAX ? INT64_C(1) << 40 : INT32_MAX))
// A run fails rather than hand a kernel a size beyond this, and holds a symbol within it.
#define TD_MAX_SIZE (INT64_C(1) << 40)

typedef struct {
  int rank;
  int64_t dims[TD_MAX_RANK];
} td_shape;

#define TD_SHAPE(...)                                                                              \
  ((td_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})

// Does not own its data. Without data, it describes a model's input or output.
typedef struct {
  const char *name;
  td_dtype type;
  td_shape shape;
  void *data;
} td_tensor;

typedef struct {
  char text[TD_MAX_RANK * 22 + 3];
} td_shape_string;

// "[1, 3, 224, 224]"
td_shape_string td_shape_format(const td_shape *shape);
// "1x3x224x224", or nothing for a scalar.
td_status td_shape_parse(const char *text, td_shape *out);
td_status td_shape_append(td_shape *shape, int64_t dim);
bool td_shape_equal(const td_shape *a, const td_shape *b);
bool td_shape_is_static(const td_shape *shape);
// Whether `shape` is `pattern` with its free dimensions filled in.
bool td_shape_matches(const td_shape *pattern, const td_shape *shape);

// Every shape from outside passes this before its elements or bytes are counted.
td_status td_check_size(td_dtype type, const td_shape *shape);
int64_t td_shape_elements(const td_shape *shape);
size_t td_tensor_bytes(const td_tensor *tensor);
// The position of the tensor with this name, or -1.
int td_find_tensor(const td_tensor *tensors, size_t count, const char *name);
