#include "compiler/schedules/winograd.h"

// The interpolation points are 0, 1, -1 and, for the larger one, 2 and -2; and infinity.
static const td_winograd_matrix
    small_input = {{1, 0, -1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}},
    small_output = {{1, 1, 1, 0}, {0, 1, -1, 1}},
    large_input = {{4, 0, -5, 0, 1, 0},  {0, -4, -4, 1, 1, 0}, {0, 4, -4, -1, 1, 0},
                   {0, -2, -1, 2, 1, 0}, {0, 2, -1, -2, 1, 0}, {0, 4, 0, -5, 0, 1}},
    large_output = {{1, 1, 1, 1, 1, 0},
                    {0, 1, -1, 2, -2, 0},
                    {0, 1, 1, 4, 4, 0},
                    {0, 1, -1, 8, -8, 1}},
    large_byte_output = {
        {1, 1, 1, 1, 1, 0}, {0, 1, -1, 2, -2, 0}, {0, 1, 1, 4, 4, 0}, {0, 1, -1, 8, -8, 4}};

// clang-format off
const td_winograd td_real_winograds[] = {
    {2, 4, &small_input, &small_output,
     {{1, 0, 0}, {0.5f, 0.5f, 0.5f}, {0.5f, -0.5f, 0.5f}, {0, 0, 1}}, .cost = 14},
    {4, 6, &large_input, &large_output,
     {{1 / 4.f, 0, 0}, {-1 / 6.f, -1 / 6.f, -1 / 6.f}, {-1 / 6.f, 1 / 6.f, -1 / 6.f},
      {1 / 24.f, 1 / 12.f, 1 / 6.f}, {1 / 24.f, -1 / 12.f, 1 / 6.f}, {0, 0, 1}}, .cost = 14},
    {0}};

// With the weights' transforms times 2 and 24, nothing is rounded. The larger one leaves a factor of
// 4 in its last row to the output's, so that 144 times an int8 weight is the most, which fits int16.
const td_winograd td_byte_winograds[] = {
    {2, 4, &small_input, &small_output,
     {{2, 0, 0}, {1, 1, 1}, {1, -1, 1}, {0, 0, 2}}, .cost = 7, .scale = 2 * 2, .weight_gain = 3 * 3},
    {4, 6, &large_input, &large_byte_output,
     {{6, 0, 0}, {-4, -4, -4}, {-4, 4, -4}, {1, 2, 4}, {1, -2, 4}, {0, 0, 6}},
     .cost = 7, .scale = 24 * 24, .weight_gain = 12 * 12},
    {0}};
// clang-format on

bool td_suits_winograd(const td_conv *conv) {
  for (int i = 0; i < conv->window.rank; i++) {
    const td_window_axis *axis = &conv->window.axes[i];
    if (axis->size != TD_WINOGRAD_TAPS || axis->stride != 1 || axis->dilation != 1) return false;
  }
  return conv->window.rank == 2 && conv->groups == 1 && conv->weights->is_constant;
}

// Sums may wrap around on the way, but a result must fit beside the scale's power of two.
bool td_is_exact_winograd(const td_layer *layer, const td_winograd *transform) {
  int64_t weight = layer->is_symmetric ? -INT8_MIN : UINT8_MAX,
          of_channel = weight * -INT8_MIN * TD_WINOGRAD_TAPS * TD_WINOGRAD_TAPS;
  return weight * transform->weight_gain <= INT16_MAX &&
         layer->conv.group_inputs <= (INT32_MAX >> __builtin_ctz(transform->scale)) / of_channel;
}

td_dims td_count_patches(const td_conv *conv, const td_winograd *transform) {
  return TD_DIMS(conv->shape.dims[0], td_size_ceil_div(conv->shape.dims[1], transform->outputs),
                 td_size_ceil_div(conv->shape.dims[2], transform->outputs));
}

td_te *td_winograd_weight_factors(td_ir *ir, const td_winograd *transform) {
  td_shape shape = TD_SHAPE(transform->points, TD_WINOGRAD_TAPS);
  return td_constant_te(ir, "factors",
                        &(td_tensor){NULL, TD_F32, shape, (void *)transform->weight});
}

td_te *td_cut_patches(const td_layer *layer, const td_winograd *transform, td_dtype type) {
  const td_conv *conv = &layer->conv;
  td_ir *ir = conv->input->ir;
  int64_t points = transform->points;
  td_dims patches = td_count_patches(conv, transform);
  td_te *patch = td_compute_over(
      ir, "patch", TD_DIMS(points, points, td_dims_elements(&patches), conv->group_inputs));
  td_expr at[4], inside = td_number(ir, TD_BOOL, 1);
  td_unflatten_index(ir, patch->axes[2], 3, patches.dims, at);
  at[3] = patch->axes[3];
  for (int i = 0; i < 2; i++) {
    const td_window_axis *axis = &conv->window.axes[i];
    at[i + 1] = td_sub_size(
        ir, td_add(ir, td_muli(ir, at[i + 1], transform->outputs), patch->axes[i]), axis->before);
    inside = td_and(ir, inside, td_between_sizes(ir, at[i + 1], TD_SIZE(0), axis->input));
  }
  td_expr x = td_guard(ir, inside, td_at(conv->input, at), layer->input_zero);
  // Bytes are centred on the middle of their range, which halves the largest sum.
  x = td_layer_input(layer, x, layer->is_quantized ? TD_I8 : type);
  return td_define(patch, td_cast(ir, type, x));
}

static td_expr add_multiple(td_ir *ir, td_expr sum, float factor, td_expr term) {
  if (factor == 0) return sum;
  if (sum && factor == -1) return td_sub(ir, sum, term);
  if (factor != 1) term = td_mul(ir, term, td_number(ir, term->type, factor));
  return sum ? td_add(ir, sum, term) : term;
}

// Row `row` of the matrix times the elements of `from` along `axis`. Once the loop over the rows is
// unrolled, only the chosen one is left.
static td_expr transform_along(const td_winograd_matrix *factors, int rows, td_expr row,
                               const td_te *from, int axis, td_expr *indices) {
  td_ir *ir = from->ir;
  td_expr result = NULL;
  for (int i = rows - 1; i >= 0; i--) {
    td_expr sum = NULL;
    for (int j = (int)td_size_value(td_extent(from, axis)) - 1; j >= 0; j--) {
      indices[axis] = td_index(ir, j);
      sum = add_multiple(ir, sum, (*factors)[i][j], td_at(from, indices));
    }
    result = result ? td_select(ir, td_eq(ir, row, td_index(ir, i)), sum, result) : sum;
  }
  return result;
}

td_te *td_transform_patches(const char *name, const td_winograd_matrix *factors, int rows,
                            const td_te *from, int axis, td_dtype type) {
  td_dims shape = td_extents(from);
  shape.dims[axis] = TD_SIZE(rows);
  td_te *out = td_compute_over(from->ir, name, shape);
  td_expr indices[] = {out->axes[0], out->axes[1], out->axes[2], out->axes[3]};
  td_expr sum = transform_along(factors, rows, out->axes[axis], from, axis, indices);
  return td_define(out, td_cast(from->ir, type, sum));
}

// The quotient of a multiple of `divisor` that may have wrapped around. Modulo 2^32, dividing by an
// odd number is multiplying by its inverse.
static td_expr divide_exactly(td_ir *ir, td_expr multiple, uint32_t divisor) {
  int twos = __builtin_ctz(divisor);
  uint32_t odd = divisor >> twos, inverse = odd;
  while (inverse * odd != 1) inverse *= 2 - inverse * odd; // Newton's method
  return td_binary(ir, TD_SHR, td_muli(ir, multiple, (int32_t)inverse),
                   td_number(ir, multiple->type, twos));
}

td_te *td_assemble_patches(const td_layer *layer, const td_winograd *transform, const td_te *half) {
  const td_conv *conv = &layer->conv;
  td_ir *ir = half->ir;
  td_te *out = td_compute_over(ir, "conv", conv->shape);
  td_expr position[3] = {out->axes[0]},
          indices[4] = {td_modi(ir, out->axes[1], transform->outputs), [3] = out->axes[3]};
  for (int i = 1; i < 3; i++) position[i] = td_divi(ir, out->axes[i], transform->outputs);
  indices[2] = td_flatten_index(ir, 3, td_count_patches(conv, transform).dims, position);
  td_expr sum = transform_along(transform->output, transform->outputs,
                                td_modi(ir, out->axes[2], transform->outputs), half, 1, indices);
  if (layer->is_quantized)
    sum = td_without_zero_point(layer, TD_I8, divide_exactly(ir, sum, transform->scale),
                                out->axes[3]);
  return td_define(out, sum);
}
