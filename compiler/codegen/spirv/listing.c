// SPIR-V as text, for the instructions that the generator uses.
#include <assert.h>
#include <math.h>
#include <string.h>

#include "compiler/codegen/spirv/module.h"
#include "compiler/codegen/spirv/spirv.h"

// The operands: T a type and R a result, i an id, n a number, s a string, v a value of the type T.
// Any other letter is a row of `names`. The last one repeats.
// clang-format off
#define OP(name, operands) {SpvOp##name, #name, operands}
#define VALUE(name) OP(name, "TRi")
static const struct {
  SpvOp op;
  const char *name, *operands;
} instructions[] = {
    OP(Capability, "C"), OP(Extension, "s"), OP(ExtInstImport, "Rs"), OP(MemoryModel, "AM"),
    OP(EntryPoint, "Eisi"), OP(ExecutionMode, "iXn"), OP(Decorate, "iDn"), OP(MemberDecorate, "inDn"),
    OP(TypeVoid, "R"), OP(TypeBool, "R"), OP(TypeInt, "Rn"), OP(TypeFloat, "Rn"),
    OP(TypeVector, "Rin"), OP(TypeArray, "Ri"), OP(TypeRuntimeArray, "Ri"), OP(TypeStruct, "Ri"),
    OP(TypePointer, "RSi"), OP(TypeFunction, "Ri"), OP(Constant, "TRv"), OP(ConstantTrue, "TR"),
    OP(ConstantFalse, "TR"), OP(Variable, "TRS"), OP(Function, "TRNi"), OP(FunctionEnd, ""),
    OP(Label, "R"), OP(Return, ""), OP(Branch, "i"), OP(BranchConditional, "i"),
    OP(SelectionMerge, "iN"), OP(LoopMerge, "iiN"), OP(ControlBarrier, "i"), OP(Store, "i"),
    OP(ExtInst, "TRiGi"), OP(CompositeExtract, "TRin"), OP(SDot, "TRiiP"), OP(UDot, "TRiiP"),
    OP(SUDot, "TRiiP"), VALUE(Load), VALUE(AccessChain), VALUE(AtomicAnd), VALUE(AtomicOr),
    VALUE(Phi), VALUE(Select), VALUE(CompositeConstruct), VALUE(Bitcast), VALUE(UConvert),
    VALUE(FConvert), VALUE(ConvertFToS), VALUE(ConvertFToU), VALUE(ConvertSToF), VALUE(ConvertUToF),
    VALUE(IAdd), VALUE(ISub), VALUE(IMul), VALUE(UDiv), VALUE(UMod), VALUE(UMulExtended),
    VALUE(FAdd), VALUE(FSub), VALUE(FMul), VALUE(FDiv), VALUE(BitwiseAnd), VALUE(BitwiseOr),
    VALUE(BitwiseXor), VALUE(ShiftLeftLogical), VALUE(ShiftRightLogical),
    VALUE(ShiftRightArithmetic), VALUE(BitFieldInsert), VALUE(BitFieldSExtract),
    VALUE(BitFieldUExtract), VALUE(LogicalAnd), VALUE(LogicalOr), VALUE(LogicalEqual),
    VALUE(LogicalNotEqual), VALUE(IEqual), VALUE(INotEqual), VALUE(ULessThan), VALUE(SLessThan),
    VALUE(ULessThanEqual), VALUE(SLessThanEqual), VALUE(FOrdEqual), VALUE(FUnordNotEqual),
    VALUE(FOrdLessThan), VALUE(FOrdLessThanEqual)};

#define CAPABILITY(name) {'C', SpvCapability##name, #name}
#define DECORATION(name) {'D', SpvDecoration##name, #name}
#define STORAGE(name) {'S', SpvStorageClass##name, #name}
#define GLSL(name) {'G', GLSLstd450##name, #name}
static const struct {
  char letter;
  uint32_t value;
  const char *name;
} names[] = {
    CAPABILITY(Shader), CAPABILITY(Float16), CAPABILITY(Float64), CAPABILITY(DotProduct),
    CAPABILITY(DotProductInput4x8BitPacked), CAPABILITY(StorageBuffer8BitAccess),
    CAPABILITY(StorageBuffer16BitAccess), CAPABILITY(SignedZeroInfNanPreserve),
    DECORATION(Aliased), DECORATION(ArrayStride), DECORATION(Binding), DECORATION(Block),
    DECORATION(BuiltIn), DECORATION(DescriptorSet), DECORATION(NoContraction),
    DECORATION(NonWritable), DECORATION(Offset), DECORATION(Restrict),
    STORAGE(Function), STORAGE(Input), STORAGE(StorageBuffer), STORAGE(Uniform), STORAGE(Workgroup),
    GLSL(Ceil), GLSL(FAbs), GLSL(Floor), GLSL(PackHalf2x16), GLSL(RoundEven), GLSL(SMax), GLSL(SMin),
    GLSL(Sqrt), GLSL(Trunc), GLSL(UMax), GLSL(UMin), GLSL(UnpackHalf2x16),
    {'A', SpvAddressingModelLogical, "Logical"}, {'M', SpvMemoryModelGLSL450, "GLSL450"},
    {'E', SpvExecutionModelGLCompute, "GLCompute"}, {'X', SpvExecutionModeLocalSize, "LocalSize"},
    {'X', SpvExecutionModeSignedZeroInfNanPreserve, "SignedZeroInfNanPreserve"},
    {'B', SpvBuiltInWorkgroupId, "WorkgroupId"}, {'B', SpvBuiltInLocalInvocationId, "LocalInvocationId"},
    {'N', 0, "None"}, {'P', SpvPackedVectorFormatPackedVectorFormat4x8Bit, "PackedVectorFormat4x8Bit"}};
// clang-format on

enum { HEADER_WORDS = 5, BOUND_WORD = 3 };

typedef struct {
  td_text out;
  uint8_t *float_bits; // by the id of a type
} lister;

// The assembler takes "!" before a word as it is.
static void list_name(lister *self, char letter, uint32_t value) {
  for (size_t i = 0; i < TD_COUNT(names); i++)
    if (names[i].letter == letter && names[i].value == value) {
      td_text_printf(&self->out, " %s", names[i].name);
      return;
    }
  td_text_printf(&self->out, " !%u", value);
}

static void list_value(lister *self, uint8_t float_bits, const uint32_t *words, size_t count) {
  double real = float_bits ? td_load_scalar(TD_DTYPE(kDLFloat, float_bits), words, 0).real : 0;
  if (!float_bits) td_text_printf(&self->out, " %u", *words);
  else if (isnormal(real) && float_bits > 16)
    td_text_printf(&self->out, " %.*g", float_bits == 64 ? 17 : 9, real);
  else if (isfinite(real)) td_text_printf(&self->out, " %a", real);
  for (size_t i = 0; !isfinite(real) && i < count; i++)
    td_text_printf(&self->out, " !%#x", words[i]);
}

static void list_operands(lister *self, const char *letters, const uint32_t *words, size_t count) {
  char last = '\0';
  for (size_t i = 0; i < count; i++, last = *letters, letters += letters[1] != '\0') {
    bool is_built_in = last == 'D' && words[i - 1] == SpvDecorationBuiltIn;
    switch (is_built_in ? 'B' : *letters) {
    case 'R': break;
    case 'T':
    case 'i': td_text_printf(&self->out, " %%%u", words[i]); break;
    case 'n': td_text_printf(&self->out, " %u", words[i]); break;
    case 'v': list_value(self, self->float_bits[words[0]], words + i, count - i); return;
    case 's':
      td_text_printf(&self->out, " \"%s\"", (const char *)(words + i));
      i += strlen((const char *)(words + i)) / sizeof *words;
      break;
    default: list_name(self, is_built_in ? 'B' : *letters, words[i]);
    }
  }
}

static void list_instruction(lister *self, SpvOp op, const uint32_t *operands, size_t count) {
  size_t row = 0;
  while (row + 1 < TD_COUNT(instructions) && instructions[row].op != op) row++;
  assert(instructions[row].op == op);
  const char *letters = instructions[row].operands, *result = strchr(letters, 'R');
  if (op == SpvOpTypeFloat) self->float_bits[operands[0]] = (uint8_t)operands[1];
  if (result) td_text_printf(&self->out, "%%%u = ", operands[result - letters]);
  td_text_printf(&self->out, "Op%s", instructions[row].name);
  list_operands(self, letters, operands, count);
  td_text_puts(&self->out, "\n");
}

const char *td_spirv_list(td_arena *arena, const td_gpu_code *code) {
  lister self = {0};
  const uint32_t *words = (const uint32_t *)code->payload.data;
  for (size_t i = 0; i < code->launches.count; i++) {
    const td_gpu_launch *launch = &code->launches.items[i];
    const uint32_t *end = words + launch->module_bytes / (int64_t)sizeof *words;
    self.float_bits = TD_NEW_ARRAY(arena, uint8_t, words[BOUND_WORD]);
    td_text_printf(&self.out, "; module %s\n", launch->name);
    for (words += HEADER_WORDS; words < end; words += *words >> SpvWordCountShift)
      list_instruction(&self, *words & SpvOpCodeMask, words + 1, (*words >> SpvWordCountShift) - 1);
  }
  return td_arena_adopt(arena, self.out.data);
}
