#include "compiler/quantizer/vta.h"

#include <math.h>

#include "compiler/graph/rewrite.h"
#include "compiler/ops/pooling.h"

enum { MOST_AVERAGED = 256, STEEPEST_SLOPE = 64, MOST_SHIFT = 4 };
// Below this, the ALU would need more than 32 bits.
static const double least_factor = 0x1p-20;

static td_value average_by_layer(td_graph *graph, td_value x, const td_window *window) {
  int64_t taps = 1, strides[2];
  for (int i = 0; i < 2; i++) {
    const td_window_axis *axis = &window->axes[i];
    int64_t reach = (td_size_value(axis->output) - 1) * axis->stride + axis->size;
    if (axis->dilation != 1 || td_size_value(axis->before) || reach > td_size_value(axis->input))
      return NULL;
    taps *= axis->size;
    strides[i] = axis->stride;
  }
  if (taps > MOST_AVERAGED) return NULL;
  int64_t channels = td_size_value(x->shape.dims[window->layout.channel]);
  td_dims shape = TD_DIMS(channels, 1, window->axes[0].size, window->axes[1].size);
  return td_apply(
      graph, "nn.conv2d", TD_VALUES(x, td_full(graph, x->type, shape, 1 / (double)taps)),
      TD_ATTRS(TD_INT("groups", channels), TD_INTS("strides", 2, strides),
               TD_TEXT("data_layout", td_is_channels_last(&window->layout, 2) ? "NHWC" : "NCHW")));
}

// A mean over the rows and columns of an image as a global pool, and anything else as it is.
static td_value mean_as_pool(td_graph *graph, td_value node) {
  const td_attr *axes = td_find_attr(&node->attrs, "axis"),
                *exclude = td_find_attr(&node->attrs, "exclude");
  if (!td_is_op(node, "mean") || node->inputs.items[0]->shape.rank != 4 || !axes || !axes->ints ||
      axes->count != 2 || (exclude && (!exclude->ints || *exclude->ints)))
    return node;
  int reduced = 1 << td_floor_mod(axes->ints[0], 4) | 1 << td_floor_mod(axes->ints[1], 4);
  const char *layout = reduced == (1 << 2 | 1 << 3)   ? "NCHW"
                       : reduced == (1 << 1 | 1 << 2) ? "NHWC"
                                                      : NULL;
  return layout ? td_apply(graph, "nn.global_avg_pool2d", node->inputs,
                           TD_ATTRS(TD_TEXT("layout", layout)))
                : node;
}

static td_value average_as_layer(td_rewriter *rewriter, td_value node) {
  td_graph *graph = rewriter->graph;
  td_value pool = mean_as_pool(graph, node);
  if ((!td_is_op(pool, "nn.global_avg_pool2d") && !td_is_op(pool, "nn.avg_pool2d")) ||
      !td_dtype_equal(node->type, TD_F32) || td_dims_are_empty(&pool->inputs.items[0]->shape))
    return node;
  td_op_call call = td_call_of(&rewriter->ir, pool);
  td_window window;
  if (!td_read_pool_window(&call, &window) ||
      (window.layout.outer || window.layout.spatial[1] != window.layout.spatial[0] + 1))
    return node;
  td_value layer = average_by_layer(graph, pool->inputs.items[0], &window);
  return layer && td_dims_equal(&layer->shape, &pool->shape) ? td_reshape(graph, layer, node->shape)
                                                             : node;
}

void td_averages_as_layers(td_graph *graph) { td_rewrite_graph(graph, average_as_layer); }

// qnn.add rounds nothing before its last step if, in units of 1/64 of the larger term's scale, the
// other term's is a whole number and the sum's a power of two.
static void cheapen_addition(double given, td_quantization *term, td_quantization *sum) {
  const double most_clipped = 0.95;
  double least = INFINITY, best[2] = {term->scale, sum->scale};
  for (int slope = 1; slope <= STEEPEST_SLOPE; slope++)
    for (int is_larger = 0; is_larger < 2; is_larger++)
      for (int shift = -MOST_SHIFT; shift <= MOST_SHIFT; shift++) {
        double own = is_larger ? given * STEEPEST_SLOPE / slope : given * slope / STEEPEST_SLOPE;
        double result = ldexp(fmax(own, given), shift), noise = own * own + result * result;
        if (own >= most_clipped * term->scale && result >= most_clipped * sum->scale &&
            noise < least)
          least = noise, best[0] = own, best[1] = result;
      }
  term->scale = best[0];
  sum->scale = best[1];
}

void td_cheapen_additions(td_int8_plan *plan) {
  td_map settled = {0};
  for (size_t i = 0; i < plan->additions.count; i++) {
    const td_int8_addition *addition = &plan->additions.items[i];
    bool second_is_given = td_map_get(&settled, addition->terms[1]);
    td_site *given = addition->terms[second_is_given], *other = addition->terms[!second_is_given];
    if (given != other && !td_map_get(&settled, other) && !td_map_get(&settled, addition->sum))
      cheapen_addition(given->coding.scale, &other->coding, &addition->sum->coding);
    td_site *all[] = {given, other, addition->sum};
    for (int j = 0; j < 3; j++) td_map_put(plan->graph->arena, &settled, all[j], all[j]);
  }
}

// Each bit that is set in the factor costs the ALU an addition and a shift for every result, which
// only the long sums of a deep layer make small in comparison.
static int affordable_bits(int64_t depth) { return depth < 128 ? 1 : depth < 2048 ? 2 : 3; }

double td_cheap_weight_scale(const td_int8_layer *layer, int64_t depth, double scale) {
  double per_factor = layer->output->coding.scale / layer->input->coding.scale;
  int exponent;
  // Eight bits place a scale more finely than it matters.
  unsigned digits = (unsigned)ceil(256 * frexp(fmax(scale / per_factor, least_factor), &exponent));
  while (__builtin_popcount(digits) > affordable_bits(depth)) digits++;
  return ldexp(digits, exponent - 8) * per_factor;
}
