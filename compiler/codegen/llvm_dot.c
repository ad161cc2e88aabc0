// Dot products. An instruction sums two or four neighbouring products, and shuffles add up
// whatever is left of a group.
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "compiler/codegen/llvm_bfloat.h"

typedef enum {
  INT16_PAIRS,
  BFLOAT_PAIRS,
  UNSIGNED_BY_SIGNED,
  SMALL_BY_SIGNED, // vpmaddubsw, which would saturate with larger weights
  SIGNED_BYTES,
  UNSIGNED_BYTES
} operand_types;

typedef struct {
  operand_types
      takes;      // all but INT16_PAIRS and SMALL_BY_SIGNED add their products to a third operand
  unsigned lanes; // of the result
  const char *name, *architecture, *features[2];
} instruction;

// In order of preference. LLVM itself joins vpmaddwd and an addition into vpdpwssd.
static const instruction instructions[] = {
    {UNSIGNED_BY_SIGNED, 16, "llvm.x86.avx512.vpdpbusd.512", "x86", {"avx512vnni"}},
    {UNSIGNED_BY_SIGNED, 8, "llvm.x86.avx512.vpdpbusd.256", "x86", {"avx512vnni", "avx512vl"}},
    {UNSIGNED_BY_SIGNED, 8, "llvm.x86.avx512.vpdpbusd.256", "x86", {"avxvnni"}},
    {UNSIGNED_BY_SIGNED, 4, "llvm.x86.avx512.vpdpbusd.128", "x86", {"avx512vnni", "avx512vl"}},
    {UNSIGNED_BY_SIGNED, 4, "llvm.x86.avx512.vpdpbusd.128", "x86", {"avxvnni"}},
    {SMALL_BY_SIGNED, 16, "llvm.x86.avx512.pmaddubs.w.512", "x86", {"avx512bw"}},
    {SMALL_BY_SIGNED, 8, "llvm.x86.avx2.pmadd.ub.sw", "x86", {"avx2"}},
    {SMALL_BY_SIGNED, 4, "llvm.x86.ssse3.pmadd.ub.sw.128", "x86", {"ssse3"}},
    {INT16_PAIRS, 16, "llvm.x86.avx512.pmaddw.d.512", "x86", {"avx512bw"}},
    {INT16_PAIRS, 8, "llvm.x86.avx2.pmadd.wd", "x86", {"avx2"}},
    {INT16_PAIRS, 4, "llvm.x86.sse2.pmadd.wd", "x86_64"},
    {BFLOAT_PAIRS, 16, "llvm.x86.avx512bf16.dpbf16ps.512", "x86", {"avx512bf16"}},
    {BFLOAT_PAIRS, 8, "llvm.x86.avx512bf16.dpbf16ps.256", "x86", {"avx512bf16", "avx512vl"}},
    {BFLOAT_PAIRS, 4, "llvm.x86.avx512bf16.dpbf16ps.128", "x86", {"avx512bf16", "avx512vl"}},
    {BFLOAT_PAIRS, 4, "llvm.aarch64.neon.bfdot", "aarch64", {"bf16"}},
    {SIGNED_BYTES, 4, "llvm.aarch64.neon.sdot", "aarch64", {"dotprod"}},
    {UNSIGNED_BYTES, 4, "llvm.aarch64.neon.udot", "aarch64", {"dotprod"}},
    {UNSIGNED_BY_SIGNED, 4, "llvm.aarch64.neon.usdot", "aarch64", {"i8mm"}},
    {SIGNED_BYTES, 4, "llvm.arm.neon.sdot", "arm", {"dotprod"}},
    {UNSIGNED_BYTES, 4, "llvm.arm.neon.udot", "arm", {"dotprod"}},
};

static unsigned products_per_lane(const instruction *op) {
  return op->takes == INT16_PAIRS || op->takes == BFLOAT_PAIRS ? 2 : 4;
}

static bool is_masked_to_7_bits(td_expr weights) {
  return weights->kind == TD_AND && weights->args[1]->kind == TD_BROADCAST &&
         td_is_int(weights->args[1]->args[0], INT8_MAX);
}

static bool takes(const instruction *op, td_expr dot) {
  td_dtype a = dot->args[0]->type, b = dot->args[1]->type;
  if (td_is_bfloat(a) || op->takes == BFLOAT_PAIRS)
    return td_is_bfloat(a) && td_is_bfloat(b) && op->takes == BFLOAT_PAIRS;
  if (op->takes == INT16_PAIRS) return true;
  if (a.bits != 8 || b.bits != 8) return false;
  if (op->takes == SMALL_BY_SIGNED)
    return td_is_signed(a) && !td_is_signed(b) && is_masked_to_7_bits(dot->args[1]);
  return op->takes == (a.code != b.code  ? UNSIGNED_BY_SIGNED
                       : td_is_signed(a) ? SIGNED_BYTES
                                         : UNSIGNED_BYTES);
}

static const instruction *choose(td_emitter *self, td_expr dot) {
  unsigned products = dot->args[1]->type.lanes, group = products / dot->type.lanes;
  for (const instruction *op = instructions; op < instructions + TD_COUNT(instructions); op++) {
    bool fits = td_starts_with(self->target->architecture, op->architecture) && takes(op, dot) &&
                group % products_per_lane(op) == 0 &&
                products % (products_per_lane(op) * op->lanes) == 0;
    for (size_t i = 0; fits && i < TD_COUNT(op->features) && op->features[i]; i++)
      fits = td_llvm_has_feature(self, op->features[i]);
    if (fits) return op;
  }
  return NULL;
}

static unsigned lanes_of(LLVMValueRef vector) { return LLVMGetVectorSize(LLVMTypeOf(vector)); }

// `count` lanes from `first` on, `step` apart, of the two vectors laid end to end.
static LLVMValueRef shuffle(td_emitter *self, LLVMValueRef a, LLVMValueRef b, unsigned first,
                            unsigned step, unsigned count) {
  int *picks = TD_NEW_ARRAY(&self->arena, int, count);
  for (unsigned i = 0; i < count; i++) picks[i] = (int)((first + i * step) % (2 * lanes_of(a)));
  return td_llvm_shuffle(self, a, b, picks, (int)count);
}

// LLVM finds the forms that repeat a lane only where the lanes have the type of the sums.
static LLVMTypeRef lanes_for(const td_emitter *self, td_expr operand) {
  return td_llvm_type(self, td_with_lanes(td_is_float(operand->type) ? TD_F32 : TD_I32, 4));
}

// sdot can repeat a lane of its last operand for free. The empty assembly keeps LLVM from using a
// repeating load instead, which takes a turn on the unit that does the arithmetic.
static LLVMValueRef repeat_lane(td_emitter *self, td_expr operand, LLVMValueRef word,
                                unsigned copies) {
  LLVMTypeRef type = lanes_for(self, operand), signature = LLVMFunctionType(type, &type, 1, false);
  word = LLVMBuildBitCast(self->builder, word, LLVMGetElementType(type), "");
  LLVMValueRef vector = LLVMBuildInsertElement(self->builder, LLVMGetPoison(type), word,
                                               td_llvm_int(self, TD_I32, 0), "");
  LLVMValueRef barrier =
      LLVMGetInlineAsm(signature, "", 0, "=w,0", 4, false, false, LLVMInlineAsmDialectATT, false);
  vector = LLVMBuildCall2(self->builder, signature, barrier, &vector, 1, "");
  // With memory(none), equal calls are merged.
  LLVMAddCallSiteAttribute(
      vector, LLVMAttributeFunctionIndex,
      LLVMCreateEnumAttribute(self->context, LLVMGetEnumAttributeKindForName("memory", 6), 0));
  return shuffle(self, vector, vector, 0, 0, copies);
}

// Four bytes at a known place are a lane of a vector, which other steps may hold in a register.
// NULL if the load is not like that.
static LLVMValueRef repeat_held_lane(td_emitter *self, td_expr load, unsigned copies) {
  if (load->kind != TD_LOAD || load->args[0]->kind != TD_RAMP) return NULL;
  td_expr first = load->args[0]->args[0];
  int64_t size = (int64_t)td_dtype_bytes(load->buffer->type),
          bytes = td_buffer_elements(load->buffer) * size;
  if (!td_is_const(first) || first->value.integer * size % 4 || bytes <= 0 || bytes % 16)
    return NULL;
  int64_t word = first->value.integer * size / 4;
  LLVMTypeRef type = lanes_for(self, load);
  LLVMValueRef index = td_llvm_int(self, TD_INDEX, word / 4),
               address = LLVMBuildGEP2(self->builder, type, td_llvm_lookup(self, load->buffer),
                                       &index, 1, ""),
               vector = LLVMBuildLoad2(self->builder, type, address, "");
  LLVMSetAlignment(vector, 1);
  return shuffle(self, vector, vector, (unsigned)(word % 4), 0, copies);
}

// The operand with elements of `bits`, repeated to fill `lanes`. Repeating it as one wide integer
// becomes a broadcast from memory.
static LLVMValueRef emit_operand(td_emitter *self, td_expr e, uint8_t bits, unsigned lanes) {
  td_dtype wide = {kDLInt, td_is_bfloat(e->type) ? e->type.bits : bits, e->type.lanes};
  LLVMValueRef value = LLVMBuildIntCast2(self->builder, td_emit_expr(self, e),
                                         td_llvm_type(self, wide), td_is_signed(e->type), "");
  unsigned width = wide.bits * wide.lanes;
  if (wide.lanes == lanes) return value;
  if (wide.lanes > 1 && width != 32 && width != 64) return shuffle(self, value, value, 0, 1, lanes);
  LLVMTypeRef whole = LLVMIntTypeInContext(self->context, width);
  if (LLVMIsALoadInst(value)) {
    // AArch64 has no vector of four bytes, and would widen and narrow one that was loaded as such.
    value = LLVMBuildLoad2(self->builder, whole, LLVMGetOperand(value, 0), "");
    LLVMSetAlignment(value, 1);
  }
  value = LLVMBuildBitCast(self->builder, value, whole, "");
  unsigned copies = lanes / wide.lanes;
  bool by_lane = width == 32 && (bits == 8 || td_is_bfloat(e->type)) &&
                 td_streq(self->target->architecture, "aarch64");
  LLVMValueRef held = by_lane ? repeat_held_lane(self, e, copies) : NULL;
  if (held) value = held;
  else if (by_lane) value = repeat_lane(self, e, value, copies);
  else value = td_llvm_splat(self, value, (int)copies);
  return LLVMBuildBitCast(self->builder, value, td_llvm_type(self, td_with_lanes(wide, (int)lanes)),
                          "");
}

static LLVMValueRef add(td_emitter *self, LLVMValueRef sum, LLVMValueRef more) {
  if (!sum) return more;
  LLVMTypeRef type = LLVMTypeOf(more);
  if (LLVMGetTypeKind(type) == LLVMVectorTypeKind) type = LLVMGetElementType(type);
  return LLVMBuildBinOp(self->builder,
                        LLVMGetTypeKind(type) == LLVMFloatTypeKind ? LLVMFAdd : LLVMAdd, sum, more,
                        "");
}

static LLVMTypeRef sums_of(const td_emitter *self, const instruction *op, unsigned lanes) {
  return td_llvm_type(self, td_with_lanes(op->takes == BFLOAT_PAIRS ? TD_F32 : TD_I32, (int)lanes));
}

// With no instruction, LLVM finds what there is: on ARM, smlal.
static LLVMValueRef multiply(td_emitter *self, td_expr dot, LLVMValueRef a, LLVMValueRef b) {
  if (!td_is_float(dot->type)) return LLVMBuildMul(self->builder, a, b, "");
  int products = dot->args[1]->type.lanes;
  a = td_llvm_from_bfloat(self, a, products);
  return LLVMBuildFMul(self->builder, a, td_llvm_from_bfloat(self, b, products), "");
}

static LLVMValueRef add_lanes(td_emitter *self, td_expr dot, LLVMValueRef x) {
  LLVMTypeRef type = LLVMTypeOf(x);
  if (!td_is_float(dot->type))
    return td_llvm_intrinsic(self, "llvm.vector.reduce.add", 1, &type, 1, &x);
  LLVMValueRef args[] = {LLVMConstNull(LLVMGetElementType(type)), x};
  return td_llvm_intrinsic(self, "llvm.vector.reduce.fadd", 1, &type, 2, args);
}

static bool is_overloaded(const char *name) {
  return LLVMIntrinsicIsOverloaded(LLVMLookupIntrinsicID(name, strlen(name)));
}

static LLVMValueRef add_neighbours(td_emitter *self, unsigned lanes, LLVMValueRef pairs) {
  const instruction *op = instructions;
  while (op->takes != INT16_PAIRS || op->lanes != lanes) op++;
  LLVMValueRef ones = td_llvm_splat(self, td_llvm_int(self, TD_I16, 1), 2 * (int)lanes);
  return td_llvm_intrinsic(self, op->name, 0, NULL, 2, (LLVMValueRef[]){pairs, ones});
}

static LLVMValueRef emit_instruction(td_emitter *self, const instruction *op, LLVMValueRef sums,
                                     LLVMValueRef a, LLVMValueRef b) {
  if (op->takes == INT16_PAIRS || op->takes == SMALL_BY_SIGNED) {
    LLVMValueRef pairs = td_llvm_intrinsic(self, op->name, 0, NULL, 2, (LLVMValueRef[]){a, b});
    return add(self, sums,
               op->takes == INT16_PAIRS ? pairs : add_neighbours(self, op->lanes, pairs));
  }
  LLVMTypeRef types[] = {sums_of(self, op, op->lanes), LLVMTypeOf(a)};
  LLVMValueRef args[] = {sums ? sums : LLVMConstNull(types[0]), a, b};
  if (op->takes == BFLOAT_PAIRS)
    types[1] = LLVMVectorType(LLVMBFloatTypeInContext(self->context), lanes_of(a));
  else if (td_starts_with(op->architecture, "x86")) types[1] = types[0];
  for (int i = 1; i < 3; i++) args[i] = LLVMBuildBitCast(self->builder, args[i], types[1], "");
  return td_llvm_intrinsic(self, op->name, is_overloaded(op->name) ? 2 : 0, types, 3, args);
}

// One instruction for each piece of the operands. `sums` may be NULL.
static LLVMValueRef emit_pieces(td_emitter *self, const instruction *op, LLVMValueRef sums,
                                LLVMValueRef a, LLVMValueRef b) {
  unsigned width = op->lanes * products_per_lane(op), pieces = lanes_of(a) / width;
  if (pieces == 1) return emit_instruction(self, op, sums, a, b);
  LLVMTypeRef type = sums_of(self, op, pieces * op->lanes);
  LLVMValueRef all = LLVMGetPoison(type);
  for (unsigned i = 0; i < pieces; i++) {
    LLVMValueRef a_piece = shuffle(self, a, a, i * width, 1, width),
                 b_piece = shuffle(self, b, b, i * width, 1, width);
    LLVMValueRef piece = emit_instruction(
        self, op, sums ? shuffle(self, sums, sums, i * op->lanes, 1, op->lanes) : NULL, a_piece,
        b_piece);
    all = td_llvm_intrinsic(self, "llvm.vector.insert", 2, (LLVMTypeRef[]){type, LLVMTypeOf(piece)},
                            3,
                            (LLVMValueRef[]){all, piece, td_llvm_int(self, TD_I64, i * op->lanes)});
  }
  return all;
}

// NVIDIA's dp4a takes one group of four bytes from each operand. LLVM 19 has no intrinsic for it.
static LLVMValueRef emit_dp4a(td_emitter *self, td_expr dot, td_expr addend) {
  static const char code[] = "dp4a.s32.s32 $0, $1, $2, $3;", constraints[] = "=r,r,r,r";
  LLVMTypeRef word = td_llvm_type(self, TD_I32),
              signature = LLVMFunctionType(word, (LLVMTypeRef[]){word, word, word}, 3, false);
  LLVMValueRef dp4a =
                   LLVMGetInlineAsm(signature, code, strlen(code), constraints, strlen(constraints),
                                    false, false, LLVMInlineAsmDialectATT, false),
               sums = td_emit_expr(self, addend),
               inputs = LLVMBuildBitCast(self->builder, td_emit_expr(self, dot->args[0]), word, ""),
               weights = LLVMBuildBitCast(self->builder, td_emit_expr(self, dot->args[1]),
                                          LLVMTypeOf(sums), "");
  for (int i = 0; i < dot->type.lanes; i++) {
    LLVMValueRef lane = td_llvm_int(self, TD_I32, i),
                 args[] = {inputs, LLVMBuildExtractElement(self->builder, weights, lane, ""),
                           LLVMBuildExtractElement(self->builder, sums, lane, "")};
    sums = LLVMBuildInsertElement(
        self->builder, sums, LLVMBuildCall2(self->builder, signature, dp4a, args, 3, ""), lane, "");
  }
  return sums;
}

static bool suits_dp4a(const td_emitter *self, td_expr dot) {
  return td_streq(self->target->architecture, "nvptx") && dot->type.lanes > 1 &&
         td_dtype_equal(dot->args[0]->type, td_with_lanes(TD_I8, 4)) &&
         td_dtype_equal(dot->args[1]->type, td_with_lanes(TD_I8, 4 * dot->type.lanes));
}

LLVMValueRef td_emit_dot(td_emitter *self, td_expr dot, td_expr addend) {
  if (addend && suits_dp4a(self, dot)) return emit_dp4a(self, dot, addend);
  const instruction *op = choose(self, dot);
  unsigned lanes = dot->type.lanes, products = dot->args[1]->type.lanes;
  unsigned per_lane = op ? products_per_lane(op) : 1, parts = products / per_lane / lanes;
  // The unsigned operand comes first, or else the repeated one last.
  bool first_signed = td_is_signed(dot->args[0]->type),
       second_signed = td_is_signed(dot->args[1]->type);
  bool swap = first_signed != second_signed ? first_signed : dot->args[0]->type.lanes < products;
  LLVMValueRef sums = addend ? td_emit_expr(self, addend) : NULL;
  LLVMValueRef a = emit_operand(self, dot->args[swap], 32 / per_lane, products),
               b = emit_operand(self, dot->args[!swap], 32 / per_lane, products);
  if (op && parts == 1) return emit_pieces(self, op, sums, a, b);

  LLVMValueRef partial = op ? emit_pieces(self, op, NULL, a, b) : multiply(self, dot, a, b);
  if (parts == 1) return add(self, sums, partial);
  if (lanes == 1) return add(self, sums, add_lanes(self, dot, partial));
  for (unsigned i = 0; i < parts; i++)
    sums = add(self, sums, shuffle(self, partial, partial, i, parts, lanes));
  return sums;
}

// Each instruction takes two columns of weights as its left matrix, and both rows as its right one.
LLVMValueRef td_emit_pair_dot(td_emitter *self, td_expr dot, td_expr addend) {
  static const instruction smmla = {SIGNED_BYTES, 4, "llvm.aarch64.neon.smmla", "aarch64"},
                           bfmmla = {BFLOAT_PAIRS, 4, "llvm.aarch64.neon.bfmmla", "aarch64"};
  LLVMValueRef sums = td_emit_expr(self, addend), first = td_emit_expr(self, dot->args[0]),
               second = td_emit_expr(self, dot->args[1]),
               weights = td_emit_expr(self, dot->args[2]);
  return emit_pieces(self, td_is_float(dot->type) ? &bfmmla : &smmla, sums, weights,
                     shuffle(self, first, second, 0, 1, lanes_of(weights)));
}
