// Intrinsics for td_tensorize: how to declare one, and the CPU's dot products.
#pragma once

#include "compiler/loops/intrinsic.h"
#include "compiler/te/te.h"
#include "devices/target.h"

// `computation` says what one step computes, from placeholders that are each read once, at plain
// axes. Its inputs are in the order of their first use. Set a tensor's `buffer.scope` to demand
// that memory. The result's `reset` and `context` may be filled in afterwards.
td_intrinsic *td_declare_intrinsic(const td_te *computation, td_intrinsic_builder update);

// result[j] += sum over k of int32(inputs[k]) * int32(weights[j, k]), exactly, for j below `lanes`
// and k below `group`. All three are consecutive in memory.
typedef struct {
  int lanes, group;
  td_dtype input, weight; // int8, uint8 or int16
  bool inputs_per_lane;   // inputs[j, k] instead
} td_dot_shape;

// Any shape works on any CPU, with the best instructions that it has.
const td_intrinsic *td_dot_intrinsic(td_ir *ir, td_dot_shape shape);
// The same for weights from 0 to 127, which more instructions take.
const td_intrinsic *td_small_dot_intrinsic(td_ir *ir, td_dot_shape shape);
// result[j, r] += the same for two rows of inputs[r, k]. Only for a target that has the
// instruction.
const td_intrinsic *td_pair_dot_intrinsic(td_ir *ir, td_dot_shape shape);
// The shape that is one instruction: vpdpbusd, vpmaddwd, sdot or smlal.
td_dot_shape td_native_dot(const td_target *target);
// The dot products that a sum of this term may hold, ended by NULL. NULL if there are none.
const td_intrinsic *const *td_dot_intrinsics_for(td_ir *ir, td_expr term);
