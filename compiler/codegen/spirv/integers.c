// Operations on bools, and on integers of up to 32 bits.
#include "compiler/codegen/spirv/emitter.h"

td_spv_id td_spv_extract(td_spv_emitter *self, td_dtype type, td_spv_id word, td_spv_id offset) {
  td_spv_module *module = &self->module;
  if (type.bits >= 32) return word;
  return td_spv_op(module, td_is_signed(type) ? SpvOpBitFieldSExtract : SpvOpBitFieldUExtract,
                   module->word,
                   TD_WORDS(word, offset, td_spv_number(module, td_is_bool(type) ? 8 : type.bits)));
}

static td_spv_id wrapped(td_spv_emitter *self, td_dtype type, td_spv_id word) {
  return td_spv_extract(self, type, word, td_spv_number(&self->module, 0));
}

static td_spv_id cast(td_spv_emitter *self, td_expr e, int lane) {
  td_dtype from = e->args[0]->type, to = e->type;
  td_spv_id value = td_spv_value(self, e->args[0], lane);
  bool keeps_value = from.bits < to.bits && (td_is_signed(to) || !td_is_signed(from));
  return keeps_value ? value : wrapped(self, to, value);
}

// Signed ones have been expanded.
static td_spv_id divide(td_spv_emitter *self, td_expr e, td_spv_id a, td_spv_id b) {
  td_spv_module *module = &self->module;
  SpvOp op = e->kind == TD_DIV ? SpvOpUDiv : SpvOpUMod;
  if (td_spv_range(self, e->args[1]).low > 0)
    return td_spv_op(module, op, module->word, TD_WORDS(a, b));
  td_spv_id zero = td_spv_number(module, 0),
            divisor = TD_GLSL(module, UMax, module->word, b, td_spv_number(module, 1)),
            result = td_spv_op(module, op, module->word, TD_WORDS(a, divisor)),
            is_zero = TD_SPV(module, IEqual, module->boolean, b, zero);
  return TD_SPV(module, Select, module->word, is_zero, zero, result);
}

td_spv_id td_spv_integer_operation(td_spv_emitter *self, td_expr e, int lane) {
  static const struct {
    SpvOp plain, with_sign, logical;
  } ops[] = {
      [TD_ADD] = {SpvOpIAdd},
      [TD_SUB] = {SpvOpISub},
      [TD_MUL] = {SpvOpIMul},
      [TD_AND] = {SpvOpBitwiseAnd, .logical = SpvOpLogicalAnd},
      [TD_OR] = {SpvOpBitwiseOr, .logical = SpvOpLogicalOr},
      [TD_XOR] = {SpvOpBitwiseXor, .logical = SpvOpLogicalNotEqual},
      [TD_SHL] = {SpvOpShiftLeftLogical},
      [TD_SHR] = {SpvOpShiftRightLogical, SpvOpShiftRightArithmetic},
      [TD_EQ] = {SpvOpIEqual, .logical = SpvOpLogicalEqual},
      [TD_NE] = {SpvOpINotEqual, .logical = SpvOpLogicalNotEqual},
      [TD_LT] = {SpvOpULessThan, SpvOpSLessThan},
      [TD_LE] = {SpvOpULessThanEqual, SpvOpSLessThanEqual},
  };
  if (e->kind == TD_CAST) return cast(self, e, lane);
  td_spv_module *module = &self->module;
  td_dtype type = e->args[0]->type;
  bool has_sign = td_is_signed(type);
  td_expr second = e->args[1];
  if (e->kind == TD_SHL || e->kind == TD_SHR)
    second = td_and(self->ir, second, td_number(self->ir, type, type.bits - 1));
  td_spv_id a = td_spv_value(self, e->args[0], lane), b = td_spv_value(self, second, lane);
  if (e->kind == TD_DIV || e->kind == TD_MOD) return divide(self, e, a, b);
  if (e->kind >= TD_MIN && e->kind <= TD_TAIL) {
    uint32_t function = e->kind == TD_MAX ? (has_sign ? GLSLstd450SMax : GLSLstd450UMax)
                                          : (has_sign ? GLSLstd450SMin : GLSLstd450UMin);
    return TD_SPV(module, ExtInst, module->word, module->glsl, function, a, b);
  }
  SpvOp op = td_is_bool(type)                     ? ops[e->kind].logical
             : has_sign && ops[e->kind].with_sign ? ops[e->kind].with_sign
                                                  : ops[e->kind].plain;
  td_spv_id result = td_spv_op(module, op, td_spv_type(self, e->type), TD_WORDS(a, b));
  return e->kind <= TD_MUL || e->kind == TD_SHL ? wrapped(self, type, result) : result;
}

static td_spv_id dot_of_bytes(td_spv_emitter *self, td_expr e, const int *words) {
  td_spv_module *module = &self->module;
  td_spv_require(module, SpvCapabilityDotProduct, "SPV_KHR_integer_dot_product");
  td_spv_require(module, SpvCapabilityDotProductInput4x8BitPacked, NULL);
  int first = !td_is_signed(e->args[0]->type); // of mixed operands, the signed one comes first
  td_expr a = e->args[first], b = e->args[!first];
  td_spv_id left = td_spv_packed(self, a, words[first]),
            right = td_spv_packed(self, b, words[!first]);
  SpvOp op = td_is_signed(b->type) ? SpvOpSDot : td_is_signed(a->type) ? SpvOpSUDot : SpvOpUDot;
  return td_spv_op(module, op, module->word,
                   TD_WORDS(left, right, SpvPackedVectorFormatPackedVectorFormat4x8Bit));
}

td_spv_id td_spv_dot(td_spv_emitter *self, td_expr e, int lane) {
  td_spv_module *module = &self->module;
  int group = e->args[1]->type.lanes / e->type.lanes;
  bool is_packed = self->features.has_dot_products && e->args[0]->type.bits == 8 && group % 4 == 0,
       is_real = td_is_float(e->type);
  td_spv_id type = td_spv_type(self, e->type), sum = 0;
  for (int k = 0; k < group; k += is_packed ? 4 : 1) {
    int at[2] = {(lane * group + k) % e->args[0]->type.lanes, lane * group + k};
    td_spv_id factors[2], term;
    for (int i = 0; i < 2 && !is_packed; i++)
      factors[i] = td_spv_value(self, td_cast(self->ir, e->type, e->args[i]), at[i]);
    if (is_packed) term = dot_of_bytes(self, e, (int[]){at[0] / 4, at[1] / 4});
    else
      term = td_spv_op(module, is_real ? SpvOpFMul : SpvOpIMul, type, (td_spv_words){2, factors});
    sum =
        sum ? td_spv_op(module, is_real ? SpvOpFAdd : SpvOpIAdd, type, TD_WORDS(sum, term)) : term;
  }
  return sum;
}
