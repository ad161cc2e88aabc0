// What the parts of the translation to LLVM IR share.
#pragma once

#include <llvm-c/Core.h>

#include "compiler/loops/stmt.h"
#include "devices/target.h"

// The LLVM value of a variable, a buffer or an expression that was already computed.
typedef struct td_llvm_scope {
  td_map values;
  const struct td_llvm_scope *outer;
} td_llvm_scope;

typedef struct td_emitter {
  td_arena arena;
  const td_target *target;
  td_map features; // the answers of td_llvm_has_feature
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  td_llvm_scope *scope;
  const td_map *read_only;  // the buffers that nothing writes, under the pragma of that name
  LLVMValueRef mask;        // the lanes that may touch memory, or NULL for all
  LLVMValueRef first_lanes; // the mask of a partial vector, in which lane 0 is always on
  // A GPU's code generator sets these.
  void (*emit_call)(struct td_emitter *, td_stmt call);
  unsigned (*alignment_of)(td_expr access);
} td_emitter;

void td_emit_kernel(LLVMModuleRef module, const td_target *target, const td_function *function);
// One with no pragmas or parallel loops, whose buffers are on the stack.
void td_emit_statement(td_emitter *emitter, td_stmt s);
// Leaves the builder in its first block. Without a name, it is internal.
LLVMValueRef td_llvm_begin_function(td_emitter *emitter, const char *name, LLVMTypeRef result,
                                    size_t count, LLVMTypeRef *parameters);
void td_llvm_add_attribute(const td_emitter *emitter, LLVMValueRef function,
                           LLVMAttributeIndex index, const char *name);

LLVMValueRef td_emit_expr(td_emitter *self, td_expr e);
// Forgets its values afterwards: for one side of a branch, or where a store may make a load stale.
LLVMValueRef td_emit_unshared(td_emitter *self, td_expr e);
// `addend` may be NULL.
LLVMValueRef td_emit_dot(td_emitter *self, td_expr dot, td_expr addend);
LLVMValueRef td_emit_pair_dot(td_emitter *self, td_expr dot, td_expr addend);
LLVMValueRef td_emit_load(td_emitter *self, td_expr load);
void td_emit_store(td_emitter *self, td_expr target, LLVMValueRef value);
void td_emit_prefetch(td_emitter *self, td_expr target);
// Adds the monotonic clock's nanoseconds to an int64, or subtracts them, atomically.
void td_emit_clock(td_emitter *self, LLVMValueRef total, bool subtract);

// Remembers the answer, which takes longer to find than an instruction does to emit. The name must
// outlive the emitter.
bool td_llvm_has_feature(td_emitter *self, const char *feature);

// In a register, where bool is one bit, and in memory, where it is a byte.
LLVMTypeRef td_llvm_type(const td_emitter *self, td_dtype type);
LLVMTypeRef td_llvm_stored_type(const td_emitter *self, td_dtype type);
LLVMValueRef td_llvm_int(td_emitter *self, td_dtype type, int64_t value);
LLVMValueRef td_llvm_splat(td_emitter *self, LLVMValueRef scalar, int lanes);
// `picks` count the lanes of both vectors laid end to end; a negative one may give anything.
LLVMValueRef td_llvm_shuffle(td_emitter *self, LLVMValueRef a, LLVMValueRef b, const int *picks,
                             int count);
LLVMBasicBlockRef td_llvm_new_block(td_emitter *self, const char *name);
// In the entry block, where LLVM can turn it into registers.
LLVMValueRef td_llvm_stack_slot(td_emitter *self, LLVMTypeRef type, const char *name);
// `types` are those that the intrinsic is overloaded on.
LLVMValueRef td_llvm_intrinsic(td_emitter *self, const char *name, size_t type_count,
                               LLVMTypeRef *types, unsigned count, LLVMValueRef *args);

void td_llvm_bind(td_emitter *self, const void *thing, LLVMValueRef value);
LLVMValueRef td_llvm_lookup(const td_emitter *self, const void *thing);
// What is bound between these two is forgotten after the second.
void td_llvm_enter(td_emitter *self, td_llvm_scope *scope);
void td_llvm_leave(td_emitter *self);
