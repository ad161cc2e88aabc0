// The instructions that convolutions and matrix products are made of. Each adds, in every lane of a
// vector of sums, the products of a few neighbouring inputs and weights.
#pragma once

#include "base/dtype.h"
#include "devices/targets/machine.h"

typedef struct {
  td_dtype input, weight, sum;
  int group;    // products in each lane
  int steps;    // instructions; a second one adds the products, which need a register meanwhile
  int per_loop; // so many in a loop's body hide its counting
  const char *architecture, *features[2]; // it needs one of the features; NULL for any
  td_dot_kind kind;                       // under which the machine model has its speed
  int most_terms; // if not 0, it sums in the inputs' type, and so many make a term of the real sum
  bool takes_pairs; // of rows: a vector holds the sums of two rows by half as many columns
} td_dot_instruction;

// From the slowest to the fastest. NULL past the last.
const td_dot_instruction *td_dot_at(size_t index);
bool td_target_has_dot(const td_target *target, const td_dot_instruction *dot);
// The target's fastest for these types. NULL if it has none.
const td_dot_instruction *td_fastest_dot(const td_target *target, td_dtype input, td_dtype sum,
                                         bool may_pair);
// That, or else a plain multiply-add in the type of the sums.
td_dot_instruction td_dot_for(const td_target *target, td_dtype input, td_dtype sum, bool may_pair);

// The fastest for signed 8-bit inputs and weights that are unsigned codes of `bits` bits.
td_dot_instruction td_dot_for_codes(const td_target *target, int bits);

// Whether it has an instruction for that.
bool td_widens_float16(const td_target *target);
// Whether it has an instruction for td_fused_multiply_add.
bool td_fuses_multiply_add(const td_target *target);
// The 16-bit type in which the CPU multiplies fastest, or float32 if none pays.
td_dtype td_fastest_half(const td_target *target);
// That, if the target has -precision=half, and otherwise float32.
td_dtype td_operand_type(const td_target *target);

static inline bool td_dot_widens(const td_dot_instruction *dot) {
  return !td_dtype_equal(dot->input, dot->sum);
}
// The type of the sums in registers.
static inline td_dtype td_running_type(const td_dot_instruction *dot) {
  return dot->most_terms ? dot->input : dot->sum;
}
// The type that instructions widen this one to. False if none takes it.
bool td_widened_by_dots(td_dtype operand, td_dtype *sum);
