#include "compiler/frontends/open_extents.h"

// As a maximum, so that the result is seen not to be negative.
td_size td_size_or_rest(td_size size, td_size rest) {
  if (td_size_at_most(0, size)) return size;
  if (td_size_is_fixed(size)) return td_size_is(size, -1) ? rest : size;
  td_require_at_most(-1, size);
  return td_size_max(size, td_size_mul(td_one_if_negative(size), rest));
}

bool td_require_open_shape(const td_dims *shape) {
  int open = -1;
  for (int i = 0; i < shape->rank; i++)
    if (td_size_is(shape->dims[i], -1)) open = i;
  for (int i = 0; i < shape->rank; i++)
    if (!td_require_at_most(open < 0 || open == i ? -1 : 0, shape->dims[i])) return false;
  return true;
}

static td_size product_of_extents(const td_dims *shape, bool skips_zeros) {
  td_size product = TD_SIZE(1);
  for (int i = 0; i < shape->rank; i++)
    if (!skips_zeros || !td_size_is(shape->dims[i], 0))
      product = td_size_mul(product, td_size_or_rest(shape->dims[i], TD_SIZE(1)));
  return product;
}

td_dims td_close_shape(td_dims shape, const td_dims *from) {
  // Zeros cancel as a free batch does, so [0, 4] as [0, -1] stays [0, 4].
  bool cancels = td_size_is(product_of_extents(&shape, false), 0);
  td_size rest =
      td_size_div(product_of_extents(from, cancels), product_of_extents(&shape, cancels));
  for (int i = 0; i < shape.rank; i++) shape.dims[i] = td_size_or_rest(shape.dims[i], rest);
  return shape;
}
