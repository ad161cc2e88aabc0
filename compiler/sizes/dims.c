#include "compiler/sizes/dims.h"

td_dims td_dims_of(td_shape shape) {
  td_dims dims = {shape.rank};
  for (int i = 0; i < shape.rank && i < TD_MAX_RANK; i++) dims.dims[i] = TD_SIZE(shape.dims[i]);
  return dims;
}

bool td_dims_are_fixed(const td_dims *dims) {
  for (int i = 0; i < dims->rank; i++)
    if (!td_size_is_fixed(dims->dims[i])) return false;
  return true;
}

td_shape td_shape_of(const td_dims *dims) {
  td_shape shape = {dims->rank};
  for (int i = 0; i < dims->rank; i++) shape.dims[i] = td_size_value(dims->dims[i]);
  return shape;
}

td_status td_dims_append(td_dims *dims, td_size size) {
  if (dims->rank == TD_MAX_RANK)
    return td_fail(TD_UNSUPPORTED, "a tensor can have at most %d dimensions", TD_MAX_RANK);
  dims->dims[dims->rank++] = size;
  return TD_OK;
}

td_size td_dims_product(const td_dims *dims, int first, int end) {
  td_size product = TD_SIZE(1);
  for (int i = first; i < end; i++) product = td_size_mul(product, dims->dims[i]);
  return product;
}

td_size td_dims_elements(const td_dims *dims) { return td_dims_product(dims, 0, dims->rank); }

td_status td_check_dims(td_dtype type, const td_dims *dims) {
  td_shape least = {dims->rank};
  for (int i = 0; i < dims->rank && i < TD_MAX_RANK; i++) {
    td_size size = dims->dims[i];
    if (td_size_is_fixed(size)) least.dims[i] = td_size_value(size);
    else if (!td_require_at_most(0, size))
      return td_fail(TD_INVALID, "the shape %s has a negative dimension",
                     td_dims_format(dims).text);
  }
  return td_check_size(type, &least);
}

bool td_dims_equal(const td_dims *a, const td_dims *b) {
  bool equal = a->rank == b->rank;
  for (int i = 0; equal && i < a->rank; i++) equal = td_size_is(a->dims[i], b->dims[i]);
  return equal;
}

bool td_dims_are_empty(const td_dims *dims) { return td_size_is(td_dims_elements(dims), 0); }
bool td_dims_are_single(const td_dims *dims) { return td_size_is(td_dims_elements(dims), 1); }

bool td_dims_may_equal(const td_dims *a, const td_dims *b) {
  bool may = a->rank == b->rank;
  for (int i = 0; may && i < a->rank; i++) {
    td_size difference = td_size_sub(a->dims[i], b->dims[i]);
    may = !td_size_is_fixed(difference) || !td_size_value(difference);
  }
  return may;
}

bool td_require_equal_dims(const td_dims *a, const td_dims *b) {
  bool equal = a->rank == b->rank;
  for (int i = 0; equal && i < a->rank; i++) equal = td_require_equal(a->dims[i], b->dims[i]);
  return equal;
}

typedef bool (*joiner)(td_size a, td_size b, td_size *out);

static bool join_as_equals(td_size a, td_size b, td_size *out) {
  *out = td_size_is_fixed(b) ? b : a;
  return td_assume_equal(a, b);
}

static bool join_either_way(td_size a, td_size b, td_size *out) {
  if (!td_size_depends_on_data(a) && !td_size_depends_on_data(b)) return join_as_equals(a, b, out);
  if (td_size_is_fixed(a) || td_size_is_fixed(b)) *out = td_size_is_fixed(a) ? a : b;
  else *out = td_size_mul(td_size_max(a, b), td_size_min(td_size_min(a, b), 1)); // 0 beats 1
  return true;
}

static bool broadcast(const td_dims *a, const td_dims *b, joiner join, td_dims *out) {
  td_dims result = a->rank > b->rank ? *a : *b;
  const td_dims *shorter = a->rank > b->rank ? b : a;
  for (int i = 0; i < shorter->rank; i++) {
    td_size *dim = &result.dims[result.rank - shorter->rank + i], other = shorter->dims[i];
    if (td_size_is(*dim, 1)) *dim = other;
    if (td_size_is(other, 1) || td_size_is(other, *dim)) continue;
    if (!td_guard_sizes(TD_GUARD_BROADCASTS, other, *dim, false) || !join(other, *dim, dim))
      return false;
  }
  *out = result;
  return true;
}

bool td_broadcast_dims(const td_dims *a, const td_dims *b, td_dims *out) {
  return broadcast(a, b, join_as_equals, out);
}

bool td_stretch_dims(const td_dims *a, const td_dims *b, td_dims *out) {
  return broadcast(a, b, join_either_way, out);
}

td_dims td_squeeze_dims(const td_dims *dims) {
  td_dims kept = {0};
  for (int i = 0; i < dims->rank; i++) {
    td_size extent = dims->dims[i];
    if (td_assume_at_most(1, td_size_max(td_size_sub(extent, 1), td_size_sub(1, extent))))
      kept.dims[kept.rank++] = extent;
  }
  return kept;
}

bool td_next_run_of_axes(const td_dims *from, const td_dims *to, td_run_of_axes *run) {
  int i = run->from_end, j = run->to_end;
  if (i == from->rank && j == to->rank) return false;
  *run = (td_run_of_axes){i, from->rank, j, to->rank}; // unless a shorter one is found
  for (int length = 1; length < from->rank - i + to->rank - j; length++)
    for (int taken = 0; taken <= length; taken++) {
      int from_end = i + length - taken, to_end = j + taken;
      if (from_end > from->rank || to_end > to->rank ||
          !td_size_is(td_dims_product(from, i, from_end), td_dims_product(to, j, to_end)))
        continue;
      *run = (td_run_of_axes){i, from_end, j, to_end};
      return true;
    }
  return true;
}
