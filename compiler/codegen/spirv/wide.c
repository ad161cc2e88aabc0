// Operations on 64-bit integers, as pairs of words. Many GPUs have no others, and the rest do the
// same in their drivers.
#include "compiler/codegen/spirv/emitter.h"

typedef struct {
  td_spv_id low, high;
} pair;

static pair pair_of(td_spv_emitter *self, td_expr e, int lane) {
  td_spv_id low = td_spv_value(self, e, lane);
  return (pair){low, td_spv_high(self, e, lane)};
}

static td_spv_id one_if_below(td_spv_module *module, td_spv_id a, td_spv_id b) {
  td_spv_id is_below = TEST(ULessThan, a, b), one = NUMBER(1);
  return WORD(Select, is_below, one, NUMBER(0));
}

static pair subtract(td_spv_module *module, pair a, pair b) {
  td_spv_id low = WORD(ISub, a.low, b.low), high = WORD(ISub, a.high, b.high);
  return (pair){low, WORD(ISub, high, one_if_below(module, a.low, b.low))};
}

static pair choose(td_spv_module *module, td_spv_id condition, pair then, pair otherwise) {
  td_spv_id low = WORD(Select, condition, then.low, otherwise.low);
  return (pair){low, WORD(Select, condition, then.high, otherwise.high)};
}

static td_spv_id high_of_product(td_spv_module *module, pair a, pair b) {
  td_spv_id type = td_spv_declare(module, SpvOpTypeStruct, 0, TD_WORDS(module->word, module->word)),
            both = TD_SPV(module, UMulExtended, type, a.low, b.low),
            sum = WORD(CompositeExtract, both, 1);
  sum = WORD(IAdd, sum, WORD(IMul, a.low, b.high));
  return WORD(IAdd, sum, WORD(IMul, a.high, b.low));
}

static td_spv_id compare(td_spv_module *module, td_expr_kind kind, bool has_sign, pair a, pair b) {
  static const SpvOp on_low_words[] = {[TD_EQ] = SpvOpIEqual,
                                       [TD_NE] = SpvOpINotEqual,
                                       [TD_LT] = SpvOpULessThan,
                                       [TD_LE] = SpvOpULessThanEqual};
  SpvOp on_high_words = kind >= TD_LT && has_sign ? SpvOpSLessThan : on_low_words[kind];
  td_spv_id are_level = TEST(IEqual, a.high, b.high),
            low = td_spv_op(module, on_low_words[kind], module->boolean, TD_WORDS(a.low, b.low)),
            high = td_spv_op(module, on_high_words, module->boolean, TD_WORDS(a.high, b.high));
  return TEST(Select, are_level, low, high);
}

static pair shift(td_spv_module *module, SpvOp op, pair a, td_spv_id count) {
  bool goes_up = op == SpvOpShiftLeftLogical;
  SpvOp onward = goes_up ? op : SpvOpShiftRightLogical,
        back = goes_up ? SpvOpShiftRightLogical : SpvOpShiftLeftLogical;
  td_spv_id giver = goes_up ? a.low : a.high, taker = goes_up ? a.high : a.low, last = NUMBER(31),
            within = WORD(BitwiseAnd, count, last),
            given = td_spv_op(module, op, module->word, TD_WORDS(giver, within)),
            taken = td_spv_op(module, onward, module->word, TD_WORDS(taker, within));
  // In two steps, since one by 32 is undefined.
  td_spv_id carried = td_spv_op(module, back, module->word, TD_WORDS(giver, NUMBER(1)));
  carried = td_spv_op(module, back, module->word, TD_WORDS(carried, WORD(ISub, last, within)));
  taken = WORD(BitwiseOr, taken, carried);
  td_spv_id zero = NUMBER(0), is_far = TEST(INotEqual, WORD(BitwiseAnd, count, NUMBER(32)), zero),
            fill = op == SpvOpShiftRightArithmetic ? WORD(ShiftRightArithmetic, giver, last) : zero;
  return goes_up ? choose(module, is_far, (pair){fill, given}, (pair){given, taken})
                 : choose(module, is_far, (pair){given, fill}, (pair){taken, given});
}

static pair doubled(td_spv_module *module, pair a, td_spv_id last_bit) {
  td_spv_id low = WORD(IAdd, a.low, a.low), high = WORD(IAdd, a.high, a.high);
  low = WORD(BitwiseOr, low, last_bit);
  return (pair){low, WORD(BitwiseOr, high, WORD(ShiftRightLogical, a.low, NUMBER(31)))};
}

static pair read_pair(td_spv_module *module, pair variables) {
  td_spv_id low = WORD(Load, variables.low);
  return (pair){low, WORD(Load, variables.high)};
}

static void write_pair(td_spv_module *module, pair variables, pair value) {
  TD_SPV(module, Store, 0, variables.low, value.low);
  TD_SPV(module, Store, 0, variables.high, value.high);
}

static pair new_variables(td_spv_module *module, pair value) {
  pair variables = {td_spv_variable(module, SpvStorageClassFunction, module->word)};
  variables.high = td_spv_variable(module, SpvStorageClassFunction, module->word);
  write_pair(module, variables, value);
  return variables;
}

// Bit by bit. The quotient moves in as the dividend moves out.
static pair divide_slowly(td_spv_module *module, td_expr_kind kind, pair a, pair b) {
  td_spv_id zero = NUMBER(0), last = NUMBER(31);
  pair bits = new_variables(module, a), remainder = new_variables(module, (pair){zero, zero});
  td_spv_loop loop = td_spv_for(module, NUMBER(64), 64, 0);
  pair moving = read_pair(module, bits), rest = read_pair(module, remainder);
  rest = doubled(module, rest, WORD(ShiftRightLogical, moving.high, last));
  td_spv_id fits = compare(module, TD_LE, false, b, rest);
  write_pair(module, remainder, choose(module, fits, subtract(module, rest, b), rest));
  write_pair(module, bits, doubled(module, moving, WORD(Select, fits, NUMBER(1), zero)));
  td_spv_end_for(module, &loop);
  return read_pair(module, kind == TD_DIV ? bits : remainder);
}

// Signed ones have been expanded.
static pair divide(td_spv_module *module, td_expr_kind kind, pair a, pair b) {
  td_spv_id zero = NUMBER(0);
  td_spv_branch branch = td_spv_if(module, TEST(IEqual, WORD(BitwiseOr, a.high, b.high), zero));
  td_spv_id divisor = TD_GLSL(module, UMax, module->word, b.low, NUMBER(1)),
            small = kind == TD_DIV ? WORD(UDiv, a.low, divisor) : WORD(UMod, a.low, divisor);
  td_spv_else(module, &branch);
  pair result = divide_slowly(module, kind, a, b);
  td_spv_end_if(module, &branch);
  result.low = td_spv_join(module, &branch, module->word, small, result.low);
  result.high = td_spv_join(module, &branch, module->word, zero, result.high);
  return choose(module, TEST(IEqual, WORD(BitwiseOr, b.low, b.high), zero), b, result);
}

static td_spv_id high_of_cast(td_spv_emitter *self, td_expr x, int lane) {
  td_spv_module *module = &self->module;
  if (td_spv_is_wide(x->type)) return td_spv_high(self, x, lane);
  if (!td_is_signed(x->type)) return NUMBER(0);
  td_spv_id low = td_spv_value(self, x, lane);
  return WORD(ShiftRightArithmetic, low, NUMBER(31));
}

td_spv_id td_spv_wide_operation(td_spv_emitter *self, td_expr e, int lane, int word) {
  td_spv_module *module = &self->module;
  if (e->kind == TD_CAST) return high_of_cast(self, e->args[0], lane);
  if (!word && (e->kind <= TD_MUL || (e->kind >= TD_AND && e->kind <= TD_XOR)))
    return td_spv_integer_operation(self, e, lane);
  bool has_sign = td_is_signed(e->args[0]->type);
  pair a = pair_of(self, e->args[0], lane), b = pair_of(self, e->args[1], lane), result;
  switch (e->kind) {
  case TD_ADD: {
    td_spv_id carry = one_if_below(module, td_spv_value(self, e, lane), a.low);
    return WORD(IAdd, WORD(IAdd, a.high, b.high), carry);
  }
  case TD_SUB: return subtract(module, a, b).high;
  case TD_MUL: return high_of_product(module, a, b);
  case TD_AND: return WORD(BitwiseAnd, a.high, b.high);
  case TD_OR: return WORD(BitwiseOr, a.high, b.high);
  case TD_XOR: return WORD(BitwiseXor, a.high, b.high);
  case TD_DIV:
  case TD_MOD: result = divide(module, e->kind, a, b); break;
  case TD_SHL: result = shift(module, SpvOpShiftLeftLogical, a, b.low); break;
  case TD_SHR:
    result = shift(module, has_sign ? SpvOpShiftRightArithmetic : SpvOpShiftRightLogical, a, b.low);
    break;
  default: return compare(module, e->kind, has_sign, a, b);
  }
  td_spv_define(self, e, lane, !word, word ? result.low : result.high);
  return word ? result.high : result.low;
}
