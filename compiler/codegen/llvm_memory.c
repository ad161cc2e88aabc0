// Loads and stores: scalar, of consecutive elements, or gathered lane by lane.
#include <llvm-c/Target.h>
#include <string.h>

#include "compiler/codegen/llvm_shuffles.h"

static bool is_consecutive(td_expr index) {
  return index->kind == TD_RAMP && td_is_int(index->args[1], 1);
}

// One pointer for a scalar or consecutive access, and otherwise a vector of them.
static LLVMValueRef address_of(td_emitter *self, td_expr access) {
  td_expr index = access->args[0];
  LLVMValueRef offset = td_emit_expr(self, is_consecutive(index) ? index->args[0] : index);
  return LLVMBuildGEP2(self->builder, td_llvm_stored_type(self, access->buffer->type),
                       td_llvm_lookup(self, access->buffer), &offset, 1, "");
}

// On a CPU nothing is promised about alignment: weights are read in place from the model's file.
static LLVMValueRef aligned(const td_emitter *self, td_expr access, LLVMValueRef instruction) {
  LLVMSetAlignment(instruction, self->alignment_of ? self->alignment_of(access) : 1);
  return instruction;
}

static LLVMValueRef lane_alignment(td_emitter *self, td_expr access) {
  size_t bytes = self->alignment_of ? td_dtype_bytes(access->buffer->type) : 1;
  return td_llvm_int(self, TD_I32, (int64_t)bytes);
}

static LLVMValueRef load_masked(td_emitter *self, td_expr load, LLVMValueRef address,
                                LLVMTypeRef type) {
  int lanes = load->type.lanes;
  LLVMValueRef mask = self->mask ? self->mask : td_llvm_int(self, td_with_lanes(TD_BOOL, lanes), 1);
  if (lanes == 1) {
    // It is the same for all lanes, and safe to read if any of them needs it.
    LLVMValueRef any = td_llvm_intrinsic(self, "llvm.vector.reduce.or", 1,
                                         (LLVMTypeRef[]){LLVMTypeOf(mask)}, 1, &mask);
    mask = LLVMBuildBitCast(self->builder, any, LLVMVectorType(LLVMTypeOf(any), 1), "");
    type = LLVMVectorType(type, 1);
  }
  LLVMValueRef args[] = {address, lane_alignment(self, load), mask, LLVMConstNull(type)};
  const char *name =
      lanes == 1 || is_consecutive(load->args[0]) ? "llvm.masked.load" : "llvm.masked.gather";
  LLVMValueRef value =
      td_llvm_intrinsic(self, name, 2, (LLVMTypeRef[]){type, LLVMTypeOf(address)}, 4, args);
  return lanes == 1
             ? LLVMBuildExtractElement(self->builder, value, td_llvm_int(self, TD_I32, 0), "")
             : value;
}

static void mark_invariant(td_emitter *self, LLVMValueRef load) {
  const char *kind = "invariant.load";
  LLVMSetMetadata(load, LLVMGetMDKindIDInContext(self->context, kind, (unsigned)strlen(kind)),
                  LLVMMetadataAsValue(self->context, LLVMMDNodeInContext2(self->context, NULL, 0)));
}

LLVMValueRef td_emit_load(td_emitter *self, td_expr load) {
  LLVMTypeRef type = td_llvm_stored_type(self, load->type);
  bool plain = load->type.lanes == 1 ? self->mask == self->first_lanes
                                     : !self->mask && is_consecutive(load->args[0]);
  bool may_shuffle = load->type.lanes > 1 && !is_consecutive(load->args[0]) && !self->alignment_of;
  LLVMValueRef value = may_shuffle ? td_emit_shuffled_load(self, load) : NULL;
  if (plain)
    value = aligned(self, load, LLVMBuildLoad2(self->builder, type, address_of(self, load), ""));
  else if (!value) value = load_masked(self, load, address_of(self, load), type);
  if (plain && self->read_only && td_map_get(self->read_only, load->buffer))
    mark_invariant(self, value);
  return td_is_bool(load->type)
             ? LLVMBuildICmp(self->builder, LLVMIntNE, value, LLVMConstNull(type), "")
             : value;
}

void td_emit_store(td_emitter *self, td_expr target, LLVMValueRef value) {
  LLVMTypeRef type = td_llvm_stored_type(self, target->type);
  LLVMValueRef address = address_of(self, target);
  if (td_is_bool(target->type)) value = LLVMBuildZExt(self->builder, value, type, "");
  if (target->type.lanes == 1 || (!self->mask && is_consecutive(target->args[0]))) {
    aligned(self, target, LLVMBuildStore(self->builder, value, address));
    return;
  }
  LLVMValueRef args[] = {
      value, address, lane_alignment(self, target),
      self->mask ? self->mask : td_llvm_int(self, td_with_lanes(TD_BOOL, target->type.lanes), 1)};
  td_llvm_intrinsic(self,
                    is_consecutive(target->args[0]) ? "llvm.masked.store" : "llvm.masked.scatter",
                    2, (LLVMTypeRef[]){type, LLVMTypeOf(address)}, 4, args);
}

void td_emit_prefetch(td_emitter *self, td_expr target) {
  enum { FOR_READING = 0, INTO_SECOND_CACHE = 2, DATA = 1 };
  LLVMValueRef args[] = {address_of(self, target), td_llvm_int(self, TD_I32, FOR_READING),
                         td_llvm_int(self, TD_I32, INTO_SECOND_CACHE),
                         td_llvm_int(self, TD_I32, DATA)};
  td_llvm_intrinsic(self, "llvm.prefetch", 1, (LLVMTypeRef[]){LLVMTypeOf(args[0])}, 4, args);
}

void td_emit_clock(td_emitter *self, LLVMValueRef total, bool subtract) {
  enum { MONOTONIC = 1 };
  LLVMBuilderRef at = self->builder;
  LLVMTypeRef word = LLVMIntPtrTypeInContext(self->context, LLVMGetModuleDataLayout(self->module)),
              wide = td_llvm_type(self, TD_I64), id = td_llvm_type(self, TD_I32),
              timespec = LLVMArrayType2(word, 2);
  LLVMValueRef args[] = {td_llvm_int(self, TD_I32, MONOTONIC),
                         td_llvm_stack_slot(self, timespec, "now")};
  LLVMTypeRef signature = LLVMFunctionType(id, (LLVMTypeRef[]){id, LLVMTypeOf(args[1])}, 2, false);
  LLVMValueRef function = LLVMGetNamedFunction(self->module, "clock_gettime"), parts[2];
  if (!function) function = LLVMAddFunction(self->module, "clock_gettime", signature);
  LLVMBuildCall2(at, signature, function, args, 2, "");
  LLVMValueRef now = LLVMBuildLoad2(at, timespec, args[1], "");
  for (unsigned i = 0; i < 2; i++)
    parts[i] = LLVMBuildIntCast2(at, LLVMBuildExtractValue(at, now, i, ""), wide, true, "");
  now = LLVMBuildAdd(at, LLVMBuildMul(at, parts[0], td_llvm_int(self, TD_I64, 1000000000), ""),
                     parts[1], "");
  LLVMBuildAtomicRMW(at, subtract ? LLVMAtomicRMWBinOpSub : LLVMAtomicRMWBinOpAdd, total, now,
                     LLVMAtomicOrderingMonotonic, false);
}
