// Statements and functions. The work is always done in an inner function whose parameters are the
// buffers, because a parameter is the one place where LLVM accepts that nothing aliases.
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "compiler/codegen/llvm_emitter.h"
#include "compiler/loops/rewrite.h"

// Keys, in the scope, for the values that are neither variables nor buffers.
static const char kernel_context_key, scratch_key, stacked_key, begin_key, end_key;

typedef TD_LIST(const void *) things;

typedef struct {
  td_emitter emitter;
  const td_function *function;
  things visible; // the variables and buffers in scope, which a parallel loop's body may need
} translator;

static void emit_stmt(translator *self, td_stmt s);

static LLVMTypeRef pointer_type(const td_emitter *emitter) {
  return LLVMPointerTypeInContext(emitter->context, 0);
}

void td_llvm_add_attribute(const td_emitter *emitter, LLVMValueRef function,
                           LLVMAttributeIndex index, const char *name) {
  LLVMAddAttributeAtIndex(
      function, index,
      LLVMCreateEnumAttribute(emitter->context, LLVMGetEnumAttributeKindForName(name, strlen(name)),
                              0));
}

// A detected ARM core has -mcpu=generic, and one that runs in order needs its own scheduling.
static void tune_for_core(const td_emitter *emitter, LLVMValueRef function) {
  const td_target *target = emitter->target;
  const char *core = td_spec_text(&target->processor, "mtune", NULL);
  if (core && td_streq(target->kind, "llvm") && td_streq(target->architecture, "aarch64"))
    LLVMAddTargetDependentFunctionAttr(function, "tune-cpu", core);
}

LLVMValueRef td_llvm_begin_function(td_emitter *emitter, const char *name, LLVMTypeRef result,
                                    size_t count, LLVMTypeRef *parameters) {
  LLVMValueRef function =
      LLVMAddFunction(emitter->module, name ? name : "part",
                      LLVMFunctionType(result, parameters, (unsigned)count, false));
  if (!name) LLVMSetLinkage(function, LLVMInternalLinkage);
  td_llvm_add_attribute(emitter, function, LLVMAttributeFunctionIndex, "nounwind");
  tune_for_core(emitter, function);
  LLVMPositionBuilderAtEnd(emitter->builder,
                           LLVMAppendBasicBlockInContext(emitter->context, function, "entry"));
  return function;
}

static void declare(translator *self, const void *thing, LLVMValueRef value) {
  td_llvm_bind(&self->emitter, thing, value);
  TD_PUSH(&self->emitter.arena, &self->visible, thing);
}

static void emit_loop(translator *self, td_stmt s, LLVMValueRef begin, LLVMValueRef end) {
  td_emitter *emitter = &self->emitter;
  LLVMBuilderRef at = emitter->builder;
  LLVMBasicBlockRef from[2] = {LLVMGetInsertBlock(at)}, body = td_llvm_new_block(emitter, "loop"),
                    after = td_llvm_new_block(emitter, "after");
  LLVMBuildCondBr(at, LLVMBuildICmp(at, LLVMIntSLT, begin, end, ""), body, after);
  LLVMPositionBuilderAtEnd(at, body);
  LLVMValueRef index = LLVMBuildPhi(at, LLVMTypeOf(begin), s->loop.var->variable->name);
  declare(self, s->loop.var, index);
  emit_stmt(self, s->loop.body);
  LLVMValueRef next = LLVMBuildNSWAdd(at, index, td_llvm_int(emitter, TD_INDEX, 1), "");
  from[1] = LLVMGetInsertBlock(at);
  LLVMBuildCondBr(at, LLVMBuildICmp(at, LLVMIntSLT, next, end, ""), body, after);
  LLVMAddIncoming(index, (LLVMValueRef[]){begin, next}, from, 2);
  LLVMMoveBasicBlockAfter(after, from[1]);
  LLVMPositionBuilderAtEnd(at, after);
}

// Emits `s` as a new function of `keys`, and calls it with `values`.
static void emit_call_to_part(translator *self, td_stmt s, bool is_task, const things *keys,
                              LLVMValueRef *values) {
  td_emitter *emitter = &self->emitter;
  LLVMBasicBlockRef caller = LLVMGetInsertBlock(emitter->builder);
  LLVMTypeRef *types = TD_NEW_ARRAY(&emitter->arena, LLVMTypeRef, keys->count);
  for (size_t i = 0; i < keys->count; i++) types[i] = LLVMTypeOf(values[i]);
  LLVMValueRef part = td_llvm_begin_function(emitter, NULL, LLVMVoidTypeInContext(emitter->context),
                                             keys->count, types);

  td_llvm_scope *outer_scope = emitter->scope, scope = {0};
  emitter->scope = &scope;
  for (unsigned i = 0; i < keys->count; i++) {
    if (types[i] == pointer_type(emitter) && keys->items[i] != &kernel_context_key)
      td_llvm_add_attribute(emitter, part, i + 1, "noalias");
    td_llvm_bind(emitter, keys->items[i], LLVMGetParam(part, i));
  }
  if (is_task)
    emit_loop(self, s, td_llvm_lookup(emitter, &begin_key), td_llvm_lookup(emitter, &end_key));
  else emit_stmt(self, s);
  LLVMBuildRetVoid(emitter->builder);
  emitter->scope = outer_scope;

  LLVMPositionBuilderAtEnd(emitter->builder, caller);
  LLVMBuildCall2(emitter->builder, LLVMGlobalGetValueType(part), part, values,
                 (unsigned)keys->count, "");
}

static LLVMValueRef load_item(td_emitter *emitter, LLVMTypeRef type, LLVMValueRef array,
                              size_t index) {
  LLVMValueRef position = td_llvm_int(emitter, TD_INDEX, (int64_t)index);
  return LLVMBuildLoad2(emitter->builder, type,
                        LLVMBuildGEP2(emitter->builder, type, array, &position, 1, ""), "");
}

// A td_task that unpacks the closure and runs its share of the loop.
static LLVMValueRef emit_task(translator *self, td_stmt loop, LLVMTypeRef closure_type) {
  td_emitter *emitter = &self->emitter;
  LLVMTypeRef pointer = pointer_type(emitter), index = td_llvm_type(emitter, TD_INDEX);
  LLVMValueRef task = td_llvm_begin_function(emitter, NULL, LLVMVoidTypeInContext(emitter->context),
                                             4, (LLVMTypeRef[]){pointer, index, index, pointer});
  things keys = {0};
  LLVMValueRef *values = TD_NEW_ARRAY(&emitter->arena, LLVMValueRef, self->visible.count + 3);
  for (unsigned i = 0; i < self->visible.count; i++) {
    LLVMValueRef field =
        LLVMBuildStructGEP2(emitter->builder, closure_type, LLVMGetParam(task, 0), i, "");
    values[i] =
        LLVMBuildLoad2(emitter->builder, LLVMStructGetTypeAtIndex(closure_type, i), field, "");
    TD_PUSH(&emitter->arena, &keys, self->visible.items[i]);
  }
  const void *parameter_keys[] = {&begin_key, &end_key, &scratch_key};
  for (unsigned i = 0; i < 3; i++) {
    values[keys.count] = LLVMGetParam(task, i + 1);
    TD_PUSH(&emitter->arena, &keys, parameter_keys[i]);
  }
  emit_call_to_part(self, loop, true, &keys, values);
  LLVMBuildRetVoid(emitter->builder);
  return task;
}

static void emit_parallel_loop(translator *self, td_stmt s) {
  td_emitter *emitter = &self->emitter;
  unsigned count = (unsigned)self->visible.count;
  LLVMTypeRef *fields = TD_NEW_ARRAY(&emitter->arena, LLVMTypeRef, count),
              pointer = pointer_type(emitter);
  for (unsigned i = 0; i < count; i++)
    fields[i] = LLVMTypeOf(td_llvm_lookup(emitter, self->visible.items[i]));
  LLVMTypeRef closure_type = LLVMStructTypeInContext(emitter->context, fields, count, false);
  LLVMValueRef closure = td_llvm_stack_slot(emitter, closure_type, "closure");
  for (unsigned i = 0; i < count; i++)
    LLVMBuildStore(emitter->builder, td_llvm_lookup(emitter, self->visible.items[i]),
                   LLVMBuildStructGEP2(emitter->builder, closure_type, closure, i, ""));

  LLVMValueRef extent = td_emit_expr(emitter, s->loop.extent),
               context = td_llvm_lookup(emitter, &kernel_context_key);
  LLVMBasicBlockRef here = LLVMGetInsertBlock(emitter->builder);
  LLVMValueRef task = emit_task(self, s, closure_type);
  LLVMPositionBuilderAtEnd(emitter->builder, here);
  LLVMTypeRef signature =
      LLVMFunctionType(LLVMVoidTypeInContext(emitter->context),
                       (LLVMTypeRef[]){pointer, pointer, pointer, LLVMTypeOf(extent)}, 4, false);
  LLVMBuildCall2(emitter->builder, signature, load_item(emitter, pointer, context, 0),
                 (LLVMValueRef[]){context, task, closure, extent}, 4, "");
}

static void emit_branch(translator *self, td_stmt s) {
  td_emitter *emitter = &self->emitter;
  LLVMValueRef condition = td_emit_unshared(emitter, s->branch.condition);
  if (s->branch.condition->type.lanes > 1) {
    emitter->mask = emitter->first_lanes = condition;
    emit_stmt(self, s->branch.then);
    emitter->mask = emitter->first_lanes = NULL;
    return;
  }
  LLVMBasicBlockRef blocks[3];
  for (size_t i = 0; i < 3; i++)
    blocks[i] = td_llvm_new_block(emitter, i == 0 ? "then" : i == 1 ? "else" : "join");
  LLVMBuildCondBr(emitter->builder, condition, blocks[0], blocks[1]);
  for (size_t i = 0; i < 2; i++) {
    LLVMPositionBuilderAtEnd(emitter->builder, blocks[i]);
    emit_stmt(self, td_stmt_child(s, i));
    LLVMBuildBr(emitter->builder, blocks[2]);
  }
  LLVMPositionBuilderAtEnd(emitter->builder, blocks[2]);
}

// Where a buffer starts whose size the run gives. Those inside it will start at its end.
static LLVMValueRef stack_in_scratch(translator *self, td_stmt s) {
  td_emitter *emitter = &self->emitter;
  LLVMBuilderRef at = emitter->builder;
  const td_buffer *buffer = s->allocate.buffer;
  LLVMValueRef start = td_llvm_lookup(emitter, &stacked_key),
               bytes = td_llvm_int(emitter, TD_INDEX, (int64_t)td_dtype_bytes(buffer->type));
  if (!start)
    start =
        td_llvm_int(emitter, TD_INDEX,
                    s->allocate.placement == TD_IN_SCRATCH ? self->function->scratch_bytes
                                                           : self->function->thread_scratch_bytes);
  for (int i = 0; i < buffer->rank; i++)
    bytes = LLVMBuildMul(at, bytes, td_emit_expr(emitter, buffer->shape[i]), "");
  bytes = LLVMBuildAdd(at, bytes, td_llvm_int(emitter, TD_INDEX, TD_ALIGNMENT - 1), "");
  bytes = LLVMBuildAnd(at, bytes, td_llvm_int(emitter, TD_INDEX, -TD_ALIGNMENT), "");
  td_llvm_bind(emitter, &stacked_key, LLVMBuildAdd(at, start, bytes, ""));
  return start;
}

static void emit_allocation(translator *self, td_stmt s) {
  td_emitter *emitter = &self->emitter;
  const td_buffer *buffer = s->allocate.buffer;
  LLVMValueRef offset = td_buffer_elements(buffer) < 0
                            ? stack_in_scratch(self, s)
                            : td_llvm_int(emitter, TD_INDEX, s->allocate.offset);
  if (s->allocate.placement == TD_ON_STACK)
    declare(self, buffer,
            td_llvm_stack_slot(emitter,
                               LLVMArrayType2(td_llvm_stored_type(emitter, buffer->type),
                                              (uint64_t)td_buffer_elements(buffer)),
                               buffer->name));
  else
    declare(self, buffer,
            LLVMBuildGEP2(emitter->builder, td_llvm_type(emitter, TD_U8),
                          td_llvm_lookup(emitter, &scratch_key), &offset, 1, buffer->name));
  emit_stmt(self, s->allocate.body);
}

static void emit_timed(translator *self, td_stmt s) {
  td_emitter *emitter = &self->emitter;
  const td_buffer *totals = self->function->args.items[self->function->args.count - 1];
  LLVMValueRef position = td_llvm_int(emitter, TD_INDEX, s->pragma.note->value);
  LLVMValueRef total = LLVMBuildGEP2(emitter->builder, td_llvm_type(emitter, TD_I64),
                                     td_llvm_lookup(emitter, totals), &position, 1, "");
  td_emit_clock(emitter, total, true);
  emit_stmt(self, s->pragma.body);
  td_emit_clock(emitter, total, false);
}

static void emit_read_only(translator *self, td_stmt s) {
  td_emitter *emitter = &self->emitter;
  const td_map *outer = emitter->read_only;
  td_map inputs = {0};
  for (size_t i = 0; i < self->function->args.count; i++) {
    const td_buffer *buffer = self->function->args.items[i];
    if (!td_writes(self->function->body, buffer))
      td_map_put(&emitter->arena, &inputs, buffer, buffer);
  }
  emitter->read_only = &inputs;
  emit_stmt(self, s->pragma.body);
  emitter->read_only = outer;
}

static void emit_pragma(translator *self, td_stmt s) {
  if (td_is_pragma(s, "time")) emit_timed(self, s);
  else if (td_is_pragma(s, "read_only")) emit_read_only(self, s);
  else emit_stmt(self, s->pragma.body);
}

static void emit_stmt(translator *self, td_stmt s) {
  td_emitter *emitter = &self->emitter;
  size_t visible = self->visible.count;
  td_llvm_scope scope;
  td_llvm_enter(emitter, &scope);
  switch (s->kind) {
  case TD_STORE:
    td_emit_store(emitter, s->store.target, td_emit_expr(emitter, s->store.value));
    break;
  case TD_PREFETCH: td_emit_prefetch(emitter, s->store.target); break;
  case TD_IF: emit_branch(self, s); break;
  case TD_ALLOCATE: emit_allocation(self, s); break;
  case TD_PRAGMA: emit_pragma(self, s); break;
  case TD_CALL: emitter->emit_call(emitter, s); break;
  case TD_FOR:
    if (s->loop.kind == TD_PARALLEL) emit_parallel_loop(self, s);
    else
      emit_loop(self, s, td_llvm_int(emitter, TD_INDEX, 0),
                td_emit_unshared(emitter, s->loop.extent));
    break;
  case TD_SEQUENCE:
    for (size_t i = 0; i < s->sequence.count; i++) emit_stmt(self, s->sequence.items[i]);
    break;
  }
  td_llvm_leave(emitter);
  self->visible.count = visible;
}

void td_emit_statement(td_emitter *emitter, td_stmt s) {
  translator self = {*emitter};
  emit_stmt(&self, s);
  *emitter = self.emitter;
}

void td_emit_kernel(LLVMModuleRef module, const td_target *target, const td_function *function) {
  translator self = {{.target = target, .context = LLVMGetModuleContext(module), .module = module},
                     function};
  td_emitter *emitter = &self.emitter;
  emitter->builder = LLVMCreateBuilderInContext(emitter->context);
  LLVMTypeRef pointer = pointer_type(emitter);
  LLVMValueRef entry =
      td_llvm_begin_function(emitter, function->name, td_llvm_type(emitter, TD_I32), 3,
                             (LLVMTypeRef[]){pointer, pointer, pointer});

  things keys = {0};
  LLVMValueRef *values =
      TD_NEW_ARRAY(&emitter->arena, LLVMValueRef, function->args.count + function->sizes.count + 2);
  for (size_t i = 0; i < function->args.count + function->sizes.count; i++) {
    size_t size = i - function->args.count;
    bool is_buffer = i < function->args.count;
    values[i] = is_buffer ? load_item(emitter, pointer, LLVMGetParam(entry, 0), i)
                          : load_item(emitter, td_llvm_type(emitter, TD_INDEX),
                                      LLVMGetParam(entry, 1), size);
    TD_PUSH(&emitter->arena, &keys,
            is_buffer ? (const void *)function->args.items[i] : function->sizes.items[size]);
    TD_PUSH(&emitter->arena, &self.visible, keys.items[i]);
  }
  values[keys.count] = LLVMGetParam(entry, 2);
  TD_PUSH(&emitter->arena, &keys, &kernel_context_key);
  values[keys.count] = load_item(emitter, pointer, LLVMGetParam(entry, 2), 1);
  TD_PUSH(&emitter->arena, &keys, &scratch_key);
  emit_call_to_part(&self, function->body, false, &keys, values);
  LLVMBuildRet(emitter->builder, td_llvm_int(emitter, TD_I32, 0));

  LLVMDisposeBuilder(emitter->builder);
  td_arena_release(&emitter->arena);
}
