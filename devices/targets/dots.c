#include "devices/targets/dots.h"

#include "base/memory.h"
#include "base/text.h"
#include "devices/targets/spec.h"

// compiler/codegen/llvm_dot.c emits them. Of the rows that suit a layer, the last is taken. Tuning
// records count the input types in the order in which they first stand here, so that must stay.
static const td_dot_instruction dots[] = {
    {TD_F32, TD_F32, TD_F32, 1, 1, 1},                                     // vfmadd, fmla
    {TD_I16, TD_I16, TD_I32, 1, 1, 24},                                    // smlal
    {TD_I16, TD_I16, TD_I32, 2, 2, 24, "x86_64"},                          // vpmaddwd
    {TD_U8, TD_I8, TD_I32, 4, 1, 24, "x86_64", {"avx512vnni", "avxvnni"}}, // vpdpbusd
    {TD_I8, TD_I8, TD_I32, 4, 1, 24, NULL, {"dotprod"}},                   // sdot
    {TD_BF16, TD_BF16, TD_F32, 2, 1, 24, NULL, {"avx512bf16", "bf16"}, TD_BFLOAT16_DOT}, // vdpbf16ps,
                                                                                         // bfdot
};

const td_dot_instruction *td_dot_at(size_t index) {
  return index < TD_COUNT(dots) ? &dots[index] : NULL;
}

bool td_target_has_dot(const td_target *target, const td_dot_instruction *dot) {
  if (dot->architecture && !td_streq(dot->architecture, target->architecture)) return false;
  for (size_t i = 0; i < TD_COUNT(dot->features) && dot->features[i]; i++)
    if (td_target_has_feature(target, dot->features[i])) return true;
  return !dot->features[0];
}

td_dot_instruction td_dot_for(const td_target *target, td_dtype input, td_dtype sum) {
  for (size_t i = TD_COUNT(dots); i-- > 0;)
    if (td_dtype_equal(dots[i].input, input) && td_dtype_equal(dots[i].sum, sum) &&
        td_target_has_dot(target, &dots[i]))
      return dots[i];
  return (td_dot_instruction){sum, sum, sum, 1, 1, 1};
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
  bool wants_half = td_streq(target->kind, "llvm") &&
                    td_streq(td_spec_text(&target->spec, "precision", ""), "half");
  return wants_half ? td_fastest_half(target) : TD_F32;
}

bool td_widened_by_dots(td_dtype operand, td_dtype *sum) {
  for (const td_dot_instruction *dot = dots; dot < dots + TD_COUNT(dots); dot++) {
    if (!td_dot_widens(dot) ||
        !(td_dtype_equal(dot->input, operand) || td_dtype_equal(dot->weight, operand)))
      continue;
    *sum = dot->sum;
    return true;
  }
  return false;
}
