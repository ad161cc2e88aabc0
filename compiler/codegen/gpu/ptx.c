#include "compiler/codegen/gpu/ptx.h"

#include <string.h>

#include "base/memory.h"
#include "compiler/codegen/llvm.h"
#include "compiler/codegen/llvm_emitter.h"
#include "compiler/loops/rewrite.h"
#include "devices/cuda/arch.h"

enum { GLOBAL_SPACE = 1, SHARED_SPACE = 3, FRAGMENT_REGISTERS = 8 };

#define WMMA "llvm.nvvm.wmma.m16n16k16."

static LLVMValueRef address_of(td_emitter *self, td_expr element, int64_t beyond) {
  LLVMValueRef offset = LLVMBuildAdd(self->builder, td_emit_expr(self, element->args[0]),
                                     td_llvm_int(self, TD_INDEX, beyond), "");
  return LLVMBuildGEP2(self->builder, td_llvm_stored_type(self, element->type),
                       td_llvm_lookup(self, element->buffer), &offset, 1, "");
}

static void unpack(td_emitter *self, LLVMValueRef fragment, LLVMValueRef *out) {
  for (unsigned i = 0; i < FRAGMENT_REGISTERS; i++)
    out[i] = LLVMBuildExtractValue(self->builder, fragment, i, "");
}

static void load_sums(td_emitter *self, td_expr tile, LLVMValueRef *out) {
  for (int i = 0; i < FRAGMENT_REGISTERS; i++)
    out[i] =
        LLVMBuildLoad2(self->builder, td_llvm_type(self, TD_F32), address_of(self, tile, i), "");
}

static void store_sums(td_emitter *self, td_expr tile, const LLVMValueRef *values) {
  for (int i = 0; i < FRAGMENT_REGISTERS; i++)
    LLVMBuildStore(self->builder, values[i], address_of(self, tile, i));
}

// `tile` is followed by its stride.
static void load_operand(td_emitter *self, const char *name, const td_expr *tile,
                         LLVMValueRef *out) {
  LLVMValueRef args[] = {address_of(self, tile[0], 0), td_emit_expr(self, tile[1])};
  unpack(self, td_llvm_intrinsic(self, name, 1, (LLVMTypeRef[]){LLVMTypeOf(args[0])}, 2, args),
         out);
}

static void emit_call(td_emitter *self, td_stmt call) {
  const td_expr *args = call->call.args;
  LLVMValueRef values[3 * FRAGMENT_REGISTERS];
  if (td_streq(call->call.name, TD_WARP_CLEAR)) {
    for (int i = 0; i < FRAGMENT_REGISTERS; i++)
      values[i] = LLVMConstNull(td_llvm_type(self, TD_F32));
    store_sums(self, args[0], values);
  } else if (td_streq(call->call.name, TD_WARP_MULTIPLY)) {
    load_operand(self, WMMA "load.a.row.stride.f16", args + 1, values);
    load_operand(self, WMMA "load.b.row.stride.f16", args + 3, values + FRAGMENT_REGISTERS);
    load_sums(self, args[0], values + TD_COUNT(values) - FRAGMENT_REGISTERS);
    unpack(self,
           td_llvm_intrinsic(self, WMMA "mma.row.row.f32.f32", 0, NULL, TD_COUNT(values), values),
           values);
    store_sums(self, args[0], values);
  } else if (td_streq(call->call.name, TD_WARP_STORE)) {
    values[0] = address_of(self, args[0], 0);
    load_sums(self, args[2], values + 1);
    values[FRAGMENT_REGISTERS + 1] = td_emit_expr(self, args[1]);
    td_llvm_intrinsic(self, WMMA "store.d.row.stride.f32", 1,
                      (LLVMTypeRef[]){LLVMTypeOf(values[0])}, FRAGMENT_REGISTERS + 2, values);
  } else {
    td_llvm_intrinsic(self, "llvm.nvvm.barrier0", 0, NULL, 0, NULL);
  }
}

// So that the assembler can give each thread all the registers that there are for it.
static void note_block_size(td_emitter *self, LLVMValueRef function, const td_gpu_launch *grid) {
  for (int axis = 0; axis < TD_GPU_AXES; axis++) {
    const char *key = td_arena_printf(&self->arena, "reqntid%c", 'x' + axis);
    LLVMMetadataRef items[] = {LLVMValueAsMetadata(function),
                               LLVMMDStringInContext2(self->context, key, strlen(key)),
                               LLVMValueAsMetadata(td_llvm_int(self, TD_I32, grid->threads[axis]))};
    LLVMAddNamedMetadataOperand(
        self->module, "nvvm.annotations",
        LLVMMetadataAsValue(self->context,
                            LLVMMDNodeInContext2(self->context, items, TD_COUNT(items))));
  }
}

static void bind_arguments(td_emitter *self, LLVMValueRef function, const td_gpu_kernel *kernel,
                           td_stmt body) {
  unsigned count = (unsigned)kernel->function->args.count;
  for (unsigned i = 0; i <= count; i++) {
    const td_buffer *buffer = i < count ? kernel->function->args.items[i] : NULL;
    td_llvm_add_attribute(self, function, i + 1, "noalias");
    // With both attributes, loads go through the read-only cache.
    if (buffer && !td_writes(body, buffer))
      td_llvm_add_attribute(self, function, i + 1, "readonly");
    if (buffer) td_llvm_bind(self, buffer, LLVMGetParam(function, i));
  }
  for (unsigned i = 0; i < kernel->size_vars.count; i++)
    td_llvm_bind(self, kernel->size_vars.items[i], LLVMGetParam(function, count + 1 + i));
  for (size_t i = 0; i < kernel->scratch.count; i++) {
    LLVMValueRef offset = td_emit_expr(self, kernel->scratch.items[i].offset);
    td_llvm_bind(self, kernel->scratch.items[i].buffer,
                 LLVMBuildGEP2(self->builder, td_llvm_type(self, TD_U8),
                               LLVMGetParam(function, count), &offset, 1, ""));
  }
}

static void bind_shared(td_emitter *self, const td_buffer *buffer, const char *name) {
  int64_t elements = td_buffer_elements(buffer);
  LLVMTypeRef type =
      LLVMArrayType2(td_llvm_stored_type(self, buffer->type), elements ? (uint64_t)elements : 1);
  LLVMValueRef memory = LLVMAddGlobalInAddressSpace(self->module, type, name, SHARED_SPACE);
  LLVMSetLinkage(memory, LLVMInternalLinkage);
  LLVMSetInitializer(memory, LLVMGetUndef(type));
  LLVMSetAlignment(memory, TD_SHARED_ALIGNMENT);
  td_llvm_bind(self, buffer, memory);
}

static void bind_index(td_emitter *self, td_expr var, const char *special_register, int axis) {
  if (!var) return;
  const char *name =
      td_arena_printf(&self->arena, "llvm.nvvm.read.ptx.sreg.%s.%c", special_register, 'x' + axis);
  td_llvm_bind(self, var,
               LLVMBuildZExt(self->builder, td_llvm_intrinsic(self, name, 0, NULL, 0, NULL),
                             td_llvm_type(self, TD_INDEX), ""));
}

static void emit_launch(td_emitter *self, const td_gpu_kernel *kernel,
                        const td_launch_loops *launch) {
  size_t pointers = kernel->function->args.count + 1, count = pointers + kernel->size_vars.count;
  LLVMTypeRef *parameters = TD_NEW_ARRAY(&self->arena, LLVMTypeRef, count);
  for (size_t i = 0; i < count; i++)
    parameters[i] = i < pointers ? LLVMPointerTypeInContext(self->context, GLOBAL_SPACE)
                                 : td_llvm_type(self, TD_INDEX);
  LLVMValueRef function = td_llvm_begin_function(
      self, launch->grid.name, LLVMVoidTypeInContext(self->context), count, parameters);
  LLVMSetFunctionCallConv(function, LLVMPTXKernelCallConv);
  note_block_size(self, function, &launch->grid);

  td_llvm_scope scope;
  td_llvm_enter(self, &scope);
  bind_arguments(self, function, kernel, launch->body);
  for (size_t i = 0; i < launch->shared.count; i++)
    bind_shared(self, launch->shared.items[i],
                td_arena_printf(&self->arena, "%s_shared%zu", launch->grid.name, i));
  for (int axis = 0; axis < TD_GPU_AXES; axis++) {
    bind_index(self, launch->block_index[axis], "ctaid", axis);
    bind_index(self, launch->thread_index[axis], "tid", axis);
  }
  td_emit_statement(self, launch->body);
  LLVMBuildRetVoid(self->builder);
  td_llvm_leave(self);
}

static void emit_module(LLVMModuleRef module, const td_target *target, const void *context) {
  const td_gpu_kernel *kernel = context;
  td_emitter self = {.target = target,
                     .context = LLVMGetModuleContext(module),
                     .module = module,
                     .emit_call = emit_call,
                     .alignment_of = td_access_alignment};
  self.builder = LLVMCreateBuilderInContext(self.context);
  for (size_t i = 0; i < kernel->launches.count; i++)
    emit_launch(&self, kernel, &kernel->launches.items[i]);
  LLVMDisposeBuilder(self.builder);
  td_arena_release(&self.arena);
}

// The driver translates PTX for an older architecture to any later one.
static int nearest_known_arch(int arch) {
  static const int known[] = {90, 89, 87, 86, 80, 75, 72, 70, 62, 61, 60, 53};
  for (size_t i = 0; i < TD_COUNT(known); i++)
    if (known[i] <= arch) return known[i];
  return 50;
}

td_status td_ptx_compile(td_ir *ir, const td_gpu_kernel *kernel, const td_target *target,
                         td_gpu_code *out) {
  static const char end_of_prelude[] = ".address_size 64\n";
  td_arena *arena = &ir->arena;
  // PTX 6.3 is the first with these tensor-core instructions. An architecture may raise it.
  td_target nvptx = {.architecture = "nvptx",
                     .triple = "nvptx64-nvidia-cuda",
                     .cpu =
                         td_arena_printf(arena, "sm_%d", nearest_known_arch(td_cuda_arch(target))),
                     .abi = "",
                     .features = "+ptx63"};
  td_llvm *llvm;
  td_bytes bytes = {0};
  TD_TRY(td_llvm_create(&nvptx, &llvm));
  td_status status = td_llvm_compile_module(llvm, arena, emit_module, kernel, TD_ASSEMBLY, &bytes);
  td_llvm_destroy(llvm);
  TD_TRY(status);
  const char *text = td_arena_strndup(arena, (const char *)bytes.data, bytes.size);
  const char *source = strstr(text, end_of_prelude) + strlen(end_of_prelude);
  out->payload = td_bytes_of(source);
  out->prelude = td_arena_strndup(arena, text, (size_t)(source - text));
  return TD_OK;
}
