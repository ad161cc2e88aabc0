// With errors e in a window's weights, and products P of its inputs, the sum's squared error is
// e' P e. Factored as P = L D L', that is a square for each tap, in which only it and later taps
// appear. So taps are rounded from the last to the first, each to make its own square small.
#include "compiler/quantizer/taps.h"

#include <float.h>

#include "base/checked.h"
#include "compiler/ops/product.h"

enum { MOST_TAPS = 128, WINDOWS_PER_SAMPLE = 2048 };
// As if inputs had this share of noise, so that too few samples cannot ask for large corrections.
static const double damping = 0.01;
// A prime, so that steps of it spread over the positions and meet none twice.
static const int64_t scatter = 2654435761;

static int64_t stride_of(const td_dims *shape, int axis) {
  return td_size_value(td_dims_product(shape, axis + 1, shape->rank));
}

td_taps td_taps_of(td_arena *arena, td_ir *ir, td_value product) {
  td_taps self = {0};
  td_op_call call = td_call_of(ir, product);
  td_conv conv;
  if (td_conv_rank(product->op) && td_read_conv(&call, &conv) &&
      td_window_taps(&conv.window) <= MOST_TAPS) {
    self.window = conv.window;
    for (int i = 0; i < conv.window.rank; i++)
      self.weight_strides[i] =
          stride_of(&product->inputs.items[1]->shape, conv.kernel_layout.spatial[i]);
  }
  self.count = td_window_taps(&self.window);
  self.products = TD_NEW_ARRAY(arena, double, self.count *self.count);
  return self;
}

// Under one tap of a window around the element at `centre`.
static float input_at(const td_window *window, const td_tensor *input, const int64_t *strides,
                      int64_t centre, int64_t tap) {
  int64_t position = centre;
  for (int i = 0; i < window->rank; tap /= window->axes[i++].size) {
    const td_window_axis *axis = &window->axes[i];
    int64_t extent = input->shape.dims[window->layout.spatial[i]];
    int64_t shift = tap % axis->size * axis->dilation - td_size_value(axis->before);
    int64_t at = centre / strides[i] % extent + shift;
    if (at < 0 || at >= extent) return 0;
    position += shift * strides[i];
  }
  return ((const float *)input->data)[position];
}

void td_observe_taps(td_taps *self, const td_tensor *input) {
  if (self->count == 1) return;
  td_dims shape = td_dims_of(input->shape);
  int64_t strides[TD_MAX_WINDOW_RANK], elements = td_shape_elements(&input->shape);
  for (int i = 0; i < self->window.rank; i++)
    strides[i] = stride_of(&shape, self->window.layout.spatial[i]);
  for (int64_t n = 0; n < td_min64(elements, WINDOWS_PER_SAMPLE); n++) {
    double x[MOST_TAPS];
    for (int64_t i = 0; i < self->count; i++) {
      x[i] = input_at(&self->window, input, strides, n * scatter % elements, i);
      for (int64_t j = 0; j <= i; j++) self->products[i * self->count + j] += x[i] * x[j];
    }
  }
}

// Leaves D on the diagonal, and L below it.
void td_settle_taps(td_taps *self) {
  int64_t count = self->count;
  double *p = self->products, noise = DBL_MIN;
  for (int64_t i = 0; i < count; i++) noise += damping * p[i * count + i] / (double)count;
  for (int64_t i = 0; i < count; i++)
    for (int64_t j = 0; j <= i; j++) {
      double rest = p[i * count + j];
      for (int64_t k = 0; k < j; k++)
        rest -= p[i * count + k] * p[j * count + k] * p[k * count + k];
      p[i * count + j] = j < i ? rest / p[j * count + j] : rest + noise;
    }
}

bool td_is_first_tap(const td_taps *self, int64_t position) {
  for (int i = 0; i < self->window.rank; i++)
    if (position / self->weight_strides[i] % self->window.axes[i].size) return false;
  return true;
}

static int64_t weight_offset(const td_taps *self, int64_t tap) {
  int64_t offset = 0;
  for (int i = 0; i < self->window.rank; tap /= self->window.axes[i++].size)
    offset += tap % self->window.axes[i].size * self->weight_strides[i];
  return offset;
}

void td_round_window(const td_taps *self, const void *weights, double scale, int8_t *out) {
  double errors[MOST_TAPS];
  for (int64_t tap = self->count; tap-- > 0;) {
    int64_t at = weight_offset(self, tap);
    double steps = td_load_scalar(TD_F32, weights, at).real / scale, owed = 0;
    for (int64_t later = tap + 1; later < self->count; later++)
      owed += self->products[later * self->count + tap] * errors[later];
    out[at] = td_nearest_byte((float)(steps + owed));
    errors[tap] = steps - out[at];
  }
}
