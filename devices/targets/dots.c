#include "devices/targets/dots.h"

#include "base/memory.h"
#include "base/text.h"
#include "devices/targets/spec.h"

// compiler/codegen/llvm_dot.c emits them. Of the input types that suit a layer, the last is taken.
// Tuning records count them in this order, which must stay. The rows of one type stand together.
// clang-format off
static const td_dot_instruction dots[] = {
    // vfmadd, fmla
    {TD_F32, TD_F32, TD_F32, 1, 1, 1},
    // smlal
    {TD_I16, TD_I16, TD_I32, 1, 1, 24},
    // vpmaddwd
    {TD_I16, TD_I16, TD_I32, 2, 2, 24, "x86_64"},
    // vpdpwssd
    {TD_I16, TD_I16, TD_I32, 2, 1, 24, "x86_64", {"avx512vnni", "avxvnni"}},
    // vpdpbusd
    {TD_U8, TD_I8, TD_I32, 4, 1, 24, "x86_64", {"avx512vnni", "avxvnni"}, TD_INT8_DOT},
    // sdot
    {TD_I8, TD_I8, TD_I32, 4, 1, 24, NULL, {"dotprod"}, TD_INT8_DOT},
    // smmla
    {TD_I8, TD_I8, TD_I32, 8, 1, 24, "aarch64", {"i8mm"}, TD_INT8_MATRIX, .takes_pairs = true},
    // vdpbf16ps
    {TD_BF16, TD_BF16, TD_F32, 2, 1, 24, "x86_64", {"avx512bf16"}, TD_BFLOAT16_DOT},
    // bfdot
    {TD_BF16, TD_BF16, TD_F32, 2, 1, 24, "aarch64", {"bf16"}, TD_BFLOAT16_DOT},
    // bfmmla
    {TD_BF16, TD_BF16, TD_F32, 4, 1, 24, "aarch64", {"bf16"}, TD_BFLOAT16_MATRIX,
     .takes_pairs = true},
    // fmla. Its sums of 256 terms are about as far off as those of bfloat16's operands.
    {TD_F16, TD_F16, TD_F32, 1, 1, 1, "aarch64", {"fullfp16"}, TD_FLOAT16_FMA, .most_terms = 256},
};
// clang-format on

const td_dot_instruction *td_dot_at(size_t index) {
  return index < TD_COUNT(dots) ? &dots[index] : NULL;
}

bool td_target_has_dot(const td_target *target, const td_dot_instruction *dot) {
  if (dot->architecture && !td_streq(dot->architecture, target->architecture)) return false;
  for (size_t i = 0; i < TD_COUNT(dot->features) && dot->features[i]; i++)
    if (td_target_has_feature(target, dot->features[i])) return true;
  return !dot->features[0];
}

static bool wants_half(const td_target *target) {
  return td_streq(target->kind, "llvm") &&
         td_streq(td_spec_text(&target->spec, "precision", ""), "half");
}

// Within one kind, the later row is the faster.
const td_dot_instruction *td_fastest_dot(const td_target *target, td_dtype input, td_dtype sum,
                                         bool may_pair) {
  const double *speeds = td_core_of(target)->speeds;
  const td_dot_instruction *best = NULL;
  for (const td_dot_instruction *dot = dots; dot < dots + TD_COUNT(dots); dot++) {
    if (!td_dtype_equal(dot->input, input) || !td_dtype_equal(dot->sum, sum) ||
        !td_target_has_dot(target, dot) || (dot->takes_pairs && !may_pair) ||
        (dot->most_terms && !wants_half(target)))
      continue;
    if (!best || dot->kind == best->kind || speeds[dot->kind] > speeds[best->kind]) best = dot;
  }
  return best;
}

td_dot_instruction td_dot_for(const td_target *target, td_dtype input, td_dtype sum,
                              bool may_pair) {
  const td_dot_instruction *dot = td_fastest_dot(target, input, sum, may_pair);
  return dot ? *dot : (td_dot_instruction){sum, sum, sum, 1, 1, 1};
}

td_dot_instruction td_dot_for_codes(const td_target *target, int bits) {
  const td_dot_instruction *mixed = td_fastest_dot(target, TD_U8, TD_I32, false),
                           *alike = td_fastest_dot(target, TD_I8, TD_I32, false);
  // vpmaddubsw saturates, but not with such small weights.
  if (mixed || (bits < 8 && td_streq(target->architecture, "x86_64")))
    return (td_dot_instruction){TD_I8, TD_U8, TD_I32, 4, mixed ? 1 : 3, 24};
  return alike ? *alike : td_dot_for(target, TD_I16, TD_I32, false);
}

bool td_widens_float16(const td_target *target) {
  return td_streq(target->architecture, "aarch64") || td_target_has_feature(target, "f16c");
}

bool td_fuses_multiply_add(const td_target *target) {
  return td_streq(target->kind, "llvm") &&
         (td_streq(target->architecture, "aarch64") || td_target_has_feature(target, "fma"));
}

td_dtype td_fastest_half(const td_target *target) {
  const double *speeds = td_core_of(target)->speeds;
  const td_dot_instruction *best = dots;
  for (const td_dot_instruction *dot = dots; dot < dots + TD_COUNT(dots); dot++)
    if (td_is_float(dot->input) && td_target_has_dot(target, dot) &&
        speeds[dot->kind] > speeds[best->kind])
      best = dot;
  return best->input;
}

td_dtype td_operand_type(const td_target *target) {
  return wants_half(target) ? td_fastest_half(target) : TD_F32;
}

bool td_widened_by_dots(td_dtype operand, td_dtype *sum) {
  for (const td_dot_instruction *dot = dots; dot < dots + TD_COUNT(dots); dot++) {
    if (td_dtype_equal(dot->input, td_running_type(dot)) ||
        !(td_dtype_equal(dot->input, operand) || td_dtype_equal(dot->weight, operand)))
      continue;
    *sum = dot->sum;
    return true;
  }
  return false;
}
