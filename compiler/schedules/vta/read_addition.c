// qnn.add. A pair of bytes has few values, so every formula is checked against all of them.
#include <math.h>

#include "base/checked.h"
#include "compiler/schedules/vta/read.h"

enum { VALUES = 256, MAX_DIGITS = 3, DIGIT_BITS = 8, NUDGES = 5 };

// The sum, before its zero point, is parts[0][a] + parts[1][b], rescaled if it has headroom.
typedef struct {
  td_vta_staircase terms[2];
  int64_t parts[2][VALUES];
  double factors[2];      // of the inputs, in the result
  int64_t zero_points[3]; // of the inputs and the result, as int8
  bool has_headroom;
  td_vta_scale scale;
  int16_t results[VALUES][VALUES];
  td_interval range; // of those
} addition;

static td_status read_terms(td_vta_reading *reading, td_value node, addition *self) {
  double numbers[6]; // a scale and a zero point for each operand, and for the result
  for (int i = 0; i < 6; i++) {
    const double *number = td_vta_read_numbers(reading->scratch, reading->rewriter->graph,
                                               node->inputs.items[2 + i], 1);
    if (!number || (i % 2 && fabs(*number) > UINT8_MAX))
      return td_fail(TD_UNSUPPORTED, "it needs one constant scale and zero point for each tensor");
    numbers[i] = *number;
  }
  td_op_call call = td_call_of(&reading->rewriter->ir, node);
  int headroom = (int)td_attr_int(&call, "headroom", 0);
  self->has_headroom = td_find_attr(&call.attrs, "headroom");
  double common = self->has_headroom ? 2 * fmax(numbers[0], numbers[2]) : numbers[4];
  double factors[] = {numbers[0] / common, numbers[2] / common,
                      ldexp(common, -headroom) / numbers[4]};
  td_vta_scale scales[3];
  td_rounding rounding;
  TD_TRY(td_vta_read_rounding(&call, &rounding));
  TD_TRY(td_vta_scales_of(3, factors, rounding, scales));
  self->scale = scales[2];
  self->zero_points[2] = (int64_t)numbers[5] + td_vta_recentering(node->type);
  for (int i = 0; i < 2; i++) {
    int64_t center = (int64_t)numbers[2 * i + 1] + td_vta_recentering(node->inputs.items[i]->type);
    self->zero_points[i] = center;
    self->factors[i] = numbers[2 * i] / numbers[4];
    self->terms[i].slope = (td_vta_scale){scales[i].multiplier, scales[i].shift - headroom};
    for (int64_t x = INT8_MIN - center; x <= INT8_MAX - center; x++) {
      int64_t part = td_vta_rescale(&scales[i], x * (INT64_C(1) << headroom));
      self->parts[i][x + center - INT8_MIN] = part;
      size_t count = self->terms[i].levels.count;
      if (count && self->terms[i].levels.items[count - 1].value == part)
        self->terms[i].levels.items[count - 1].last = x;
      else TD_PUSH(reading->scratch, &self->terms[i].levels, (td_vta_level){x, x, part});
    }
  }
  return TD_OK;
}

static void tabulate(addition *self, const td_vta_chain *chain, td_dtype type) {
  for (int a = 0; a < VALUES; a++)
    for (int b = 0; b < VALUES; b++) {
      int64_t sum = self->parts[0][a] + self->parts[1][b];
      sum = self->zero_points[2] + (self->has_headroom ? td_vta_rescale(&self->scale, sum) : sum);
      sum = td_min64(td_max64(sum, INT8_MIN), INT8_MAX) - td_vta_recentering(type);
      self->results[a][b] = (int16_t)td_vta_chain_value(chain, 0, sum + chain->bias[0]);
    }
  self->range = (td_interval){self->results[0][0], self->results[VALUES - 1][VALUES - 1]};
}

// (a * slopes[0] + b * slopes[1] + offset) >> shift, and then clamped.
typedef struct {
  int64_t slopes[2], offset, shift;
} plane;

static bool place_plane(const addition *self, int64_t tolerance, plane *fit) {
  int64_t step = INT64_C(1) << fit->shift, extent = -INT8_MIN * (fit->slopes[0] + fit->slopes[1]);
  td_interval room = {INT32_MIN + extent, INT32_MAX - extent};
  for (int a = 0; a < VALUES && room.low <= room.high; a++)
    for (int b = 0; b < VALUES; b++) {
      int64_t result = self->results[a][b];
      int64_t height = (a + INT8_MIN) * fit->slopes[0] + (b + INT8_MIN) * fit->slopes[1];
      if (result > self->range.low)
        room.low = td_max64(room.low, (result - tolerance) * step - height);
      if (result < self->range.high)
        room.high = td_min64(room.high, (result + tolerance + 1) * step - 1 - height);
    }
  // It should be truest where both inputs are zero.
  const int64_t *zeros = self->zero_points;
  int64_t best = zeros[2] * step + step / 2 - zeros[0] * fit->slopes[0] - zeros[1] * fit->slopes[1];
  fit->offset = td_max64(td_min64(best, room.high), room.low);
  return room.low <= room.high;
}

static bool fit_plane(const addition *self, int digits, int64_t tolerance, plane *fit) {
  static const int nudges[NUDGES] = {0, 1, -1, 2, -2};
  double largest = fmax(self->factors[0], self->factors[1]);
  double room = fmin(ldexp(INT8_MAX - 2, DIGIT_BITS * (digits - 1)) / largest,
                     INT32_MAX / (VALUES * (self->factors[0] + self->factors[1] + 1)));
  if (!(room >= 1)) return false;
  fit->shift = ilogb(room);
  for (int i = 0; i < NUDGES * NUDGES; i++) {
    for (int j = 0; j < 2; j++)
      fit->slopes[j] = td_max64(llround(ldexp(self->factors[j], (int)fit->shift)) +
                                    nudges[j ? i / NUDGES : i % NUDGES],
                                0);
    if (place_plane(self, tolerance, fit)) return true;
  }
  return false;
}

// The GEMM core multiplies the inputs by the slopes, one signed byte of them at a time.
static td_vta_term express_plane(td_vta_layer *layer, const addition *self, plane fit, int digits) {
  td_vta_formula *formula = &layer->formula;
  int8_t bytes[MAX_DIGITS][2];
  for (int digit = 0; digit < digits; digit++)
    for (int i = 0; i < 2; i++) {
      bytes[digit][i] = (int8_t)fit.slopes[i];
      fit.slopes[i] = (fit.slopes[i] - bytes[digit][i]) >> DIGIT_BITS;
    }
  td_vta_term total = NULL;
  for (int digit = digits; digit-- > 0;) {
    if (total) total = td_vta_apply_number(formula, TD_SHL, total, DIGIT_BITS);
    for (size_t i = 0; i < 2; i++) {
      td_vta_term next = td_vta_widen(layer, i, bytes[digit][i]);
      total = total ? td_vta_combine(formula, TD_ADD, total, next) : next;
    }
  }
  total = td_vta_apply_number(formula, TD_ADD, total, fit.offset);
  total = td_vta_apply_number(formula, TD_SHR, total, fit.shift);
  total = td_vta_apply_number(formula, TD_MAX, total, self->range.low);
  return td_vta_apply_number(formula, TD_MIN, total, self->range.high);
}

// `x` plus `offset` is the staircase's input.
static td_status climb(td_vta_formula *formula, const td_vta_staircase *stairs, int64_t offset,
                       td_vta_term *x) {
  td_vta_line line;
  TD_TRY(td_vta_fit_lines(1, stairs, 0, &line));
  return td_vta_apply_lines(formula, td_vta_apply_number(formula, TD_ADD, *x, offset - line.origin),
                            &line, x);
}

// Only the sums that occur count, which leaves the line more room.
static td_vta_staircase last_staircase(td_arena *arena, const addition *self) {
  td_vta_level levels[VALUES];
  for (int i = 0; i < VALUES; i++) levels[i] = (td_vta_level){INT64_MAX, INT64_MIN, i + INT8_MIN};
  for (int a = 0; a < VALUES; a++)
    for (int b = 0; b < VALUES; b++) {
      td_vta_level *level = &levels[self->results[a][b] - INT8_MIN];
      level->first = td_min64(level->first, self->parts[0][a] + self->parts[1][b]);
      level->last = td_max64(level->last, self->parts[0][a] + self->parts[1][b]);
    }
  td_vta_staircase stairs = {.slope = self->scale};
  for (int i = 0; i < VALUES; i++)
    if (levels[i].first <= levels[i].last) TD_PUSH(arena, &stairs.levels, levels[i]);
  return stairs;
}

// Rounds each term by itself, as the operator does. That is slower than a plane.
static td_status express_terms(td_vta_reading *reading, const addition *self) {
  td_vta_formula *formula = &reading->layer->formula;
  td_vta_term terms[2];
  for (size_t i = 0; i < 2; i++) {
    terms[i] = td_vta_widen(reading->layer, i, 1);
    TD_TRY(climb(formula, &self->terms[i], self->terms[i].levels.items[0].first - INT8_MIN,
                 &terms[i]));
  }
  formula->result = td_vta_combine(formula, TD_ADD, terms[0], terms[1]);
  td_vta_staircase last = last_staircase(reading->scratch, self);
  return climb(formula, &last, 0, &formula->result);
}

td_status td_vta_read_addition(td_vta_reading *reading, td_value node) {
  td_value a = node->inputs.items[0], b = node->inputs.items[1];
  const td_vta_view *view = td_vta_unpacked_view(td_vta_unpacked_view(a) ? a : b);
  if (!view) return td_fail(TD_UNSUPPORTED, "neither operand is on VTA");
  if (!td_vta_is_8_bit(a->type) || !td_vta_is_8_bit(b->type) || a->is_constant || b->is_constant ||
      !td_dims_equal(&a->shape, &b->shape))
    return td_fail(TD_UNSUPPORTED, "its operands are not two activations of 8 bits and one shape");
  td_graph *graph = reading->rewriter->graph;
  td_vta_layer *layer = reading->layer;
  addition *self = TD_NEW(reading->scratch, addition);
  TD_TRY(read_terms(reading, node, self));
  td_interval type = {td_lowest_integer(node->type), td_highest_integer(node->type)};
  td_vta_chain chain;
  TD_TRY(td_vta_read_chain(reading->scratch,
                           &(td_vta_chain_start){graph, reading->users, reading->rewriter->original,
                                                 view->axes[TD_VTA_BLOCKS], 1, &type},
                           &chain));
  tabulate(self, &chain, node->type);

  layer->op = td_vta_layer_op("vta.add", 2);
  td_vta_set_channelwise(reading, a, view);
  reading->inputs[1] = td_vta_pack(graph, &layer->config, b, view, layer->groups);
  reading->last = chain.last;
  plane fit;
  for (int digits = 1; digits <= MAX_DIGITS; digits++) {
    if (!fit_plane(self, digits, reading->tolerance, &fit)) continue;
    layer->formula.result = express_plane(layer, self, fit, digits);
    return TD_OK;
  }
  return express_terms(reading, self);
}
