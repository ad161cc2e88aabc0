// Operations on floats, and conversions to and from them.
#include "base/text.h"
#include "compiler/codegen/spirv/emitter.h"

static td_spv_id pair_type(td_spv_emitter *self, td_dtype type) {
  return td_spv_vector_type(&self->module, td_spv_type(self, type), 2);
}

td_spv_id td_spv_float_from_bits(td_spv_emitter *self, td_dtype type, const td_spv_id *words) {
  td_spv_module *module = &self->module;
  td_spv_id own = td_spv_type(self, type), bits = words[0];
  if (type.bits == 64)
    bits = TD_SPV(module, CompositeConstruct, pair_type(self, TD_U32), words[0], words[1]);
  if (type.bits > 16) return TD_SPV(module, Bitcast, own, bits);
  td_spv_id both = self->features.computes_half
                       ? TD_SPV(module, Bitcast, pair_type(self, type), bits)
                       : TD_GLSL(module, UnpackHalf2x16, pair_type(self, type), bits);
  return TD_SPV(module, CompositeExtract, own, both, 0);
}

td_spv_id td_spv_float_bits(td_spv_emitter *self, td_expr e, int lane, int word) {
  td_spv_module *module = &self->module;
  td_spv_id value = td_spv_value(self, e, lane);
  if (e->type.bits == 32) return TD_SPV(module, Bitcast, module->word, value);
  if (e->type.bits == 64)
    return TD_SPV(module, CompositeExtract, module->word,
                  TD_SPV(module, Bitcast, pair_type(self, TD_U32), value), (uint32_t)word);
  td_spv_id zero = td_spv_value(self, td_number(self->ir, TD_F16, 0), 0),
            both = TD_SPV(module, CompositeConstruct, pair_type(self, e->type), value, zero);
  return self->features.computes_half ? TD_SPV(module, Bitcast, module->word, both)
                                      : TD_GLSL(module, PackHalf2x16, module->word, both);
}

// Otherwise a driver may reassociate it, and assume that there is no NaN.
static td_spv_id as_written(td_spv_emitter *self, td_spv_id result) {
  td_spv_put(&self->module, TD_SPV_DECORATIONS, SpvOpDecorate,
             TD_WORDS(result, SpvDecorationNoContraction));
  return result;
}

// The conversion is undefined beyond the integer's range, so it gets no such value.
static td_spv_id to_integer(td_spv_emitter *self, td_dtype to, td_expr x, int lane) {
  td_ir *ir = self->ir;
  td_spv_module *module = &self->module;
  td_expr zero = td_number(ir, x->type, 0),
          low = td_number(ir, x->type, (double)td_lowest_integer(to)),
          end = td_number(ir, x->type, (double)td_highest_integer(to) + 1),
          is_inside = td_and(ir, td_lt(ir, low, x), td_lt(ir, x, end)),
          limit = td_select(ir, td_le(ir, x, low), td_lowest(ir, to), td_number(ir, to, 0));
  td_spv_id outside = td_spv_value(
                self, td_select(ir, td_le(ir, end, x), td_highest(ir, to), limit), lane),
            safe = td_spv_value(self, td_select(ir, is_inside, x, zero), lane),
            inside = td_spv_op(module, td_is_signed(to) ? SpvOpConvertFToS : SpvOpConvertFToU,
                               module->word, TD_WORDS(safe));
  return TD_SPV(module, Select, module->word, td_spv_value(self, is_inside, lane), inside, outside);
}

static td_spv_id cast(td_spv_emitter *self, td_dtype to, td_expr x, int lane) {
  if (!td_is_float(to)) return to_integer(self, to, x, lane);
  if (!self->features.computes_half && (td_spv_is_half(to) || td_spv_is_half(x->type)))
    return td_spv_value(self, td_spv_is_half(to) ? td_spv_round_to_half(self->ir, x) : x, lane);
  SpvOp op = td_is_float(x->type)    ? SpvOpFConvert
             : td_is_signed(x->type) ? SpvOpConvertSToF
                                     : SpvOpConvertUToF;
  td_spv_id value = td_spv_value(self, x, lane);
  return td_spv_op(&self->module, op, td_spv_type(self, to), TD_WORDS(value));
}

static td_spv_id call(td_spv_emitter *self, td_expr e, int lane) {
  static const struct {
    const char *name;
    enum GLSLstd450 function;
  } functions[] = {{"sqrt", GLSLstd450Sqrt},   {"fabs", GLSLstd450FAbs},
                   {"floor", GLSLstd450Floor}, {"ceil", GLSLstd450Ceil},
                   {"trunc", GLSLstd450Trunc}, {"nearbyint", GLSLstd450RoundEven}};
  td_spv_module *module = &self->module;
  td_spv_id x = td_spv_value(self, e->args[0], lane);
  for (size_t i = 0; e->kind == TD_MATH && i < TD_COUNT(functions); i++)
    if (td_streq(functions[i].name, e->function->name))
      return TD_SPV(module, ExtInst, td_spv_type(self, e->type), module->glsl,
                    functions[i].function, x);
  td_ir_fail(self->ir, TD_UNSUPPORTED, "SPIR-V has no instruction for a function of the kernel");
  return x;
}

static bool is_literal(td_expr e) { return td_is_const(e->kind == TD_BROADCAST ? e->args[0] : e); }

// A sum of products may be fused. With literals it is an approximation, whose order matters.
static bool may_be_fused(td_expr e) {
  if (e->kind == TD_MUL) return !is_literal(e->args[0]) && !is_literal(e->args[1]);
  for (int i = 0; e->kind == TD_ADD && i < 2; i++)
    if (e->args[i]->kind == TD_MUL && may_be_fused(e->args[i])) return true;
  return false;
}

// Mobile GPUs compute two halves at once.
static td_spv_id two_lanes(td_spv_emitter *self, td_expr e, SpvOp op, int lane) {
  td_spv_module *module = &self->module;
  td_spv_id type = pair_type(self, e->type), operands[2], results[2];
  for (int i = 0; i < 2; i++) {
    td_spv_id even = td_spv_value(self, e->args[i], lane & ~1),
              odd = td_spv_value(self, e->args[i], lane | 1);
    operands[i] = TD_SPV(module, CompositeConstruct, type, even, odd);
  }
  td_spv_id both = td_spv_op(module, op, type, (td_spv_words){2, operands});
  for (int i = 0; i < 2; i++) {
    results[i] = TD_SPV(module, CompositeExtract, td_spv_type(self, e->type), both, (uint32_t)i);
    td_spv_define(self, e, (lane & ~1) + i, 0, results[i]);
  }
  return results[lane & 1];
}

td_spv_id td_spv_float_operation(td_spv_emitter *self, td_expr e, int lane) {
  static const SpvOp ops[TD_MATH + 1] = {
      [TD_ADD] = SpvOpFAdd,        [TD_SUB] = SpvOpFSub,
      [TD_MUL] = SpvOpFMul,        [TD_DIV] = SpvOpFDiv,
      [TD_EQ] = SpvOpFOrdEqual,    [TD_NE] = SpvOpFUnordNotEqual,
      [TD_LT] = SpvOpFOrdLessThan, [TD_LE] = SpvOpFOrdLessThanEqual};
  if (e->kind == TD_CAST) return cast(self, e->type, e->args[0], lane);
  if (!ops[e->kind]) return call(self, e, lane);
  if (td_spv_is_half(e->type) && e->type.lanes % 2 == 0 && !self->is_lanewise)
    return two_lanes(self, e, ops[e->kind], lane);
  td_spv_id a = td_spv_value(self, e->args[0], lane), b = td_spv_value(self, e->args[1], lane),
            result =
                td_spv_op(&self->module, ops[e->kind], td_spv_type(self, e->type), TD_WORDS(a, b));
  return may_be_fused(e) || td_is_comparison(e->kind) ? result : as_written(self, result);
}
