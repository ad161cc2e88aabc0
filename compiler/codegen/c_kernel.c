// Statements as C. Every loop is serial, and a vector statement is a loop over its lanes, which a C
// compiler can make a vector of again.
#include <inttypes.h>

#include "base/memory.h"
#include "compiler/codegen/c_emitter.h"
#include "compiler/codegen/c_source.h"
#include "compiler/loops/passes/passes.h"
#include "compiler/loops/rewrite.h"

typedef struct {
  td_c_emitter *c;
  td_ir ir;
  const td_function *function;
  const char *stacked; // the end of the scratch buffers whose sizes are not fixed, or NULL
  td_expr mask;        // within a partial vector: true of its first lanes, which alone count
} translator;

static void emit(translator *self, td_stmt s);

static void emit_block(translator *self, td_stmt s, const char *end) {
  self->c->indent++;
  emit(self, s);
  self->c->indent--;
  td_c_line(self->c, "%s", end);
}

static void emit_store(translator *self, td_stmt s) {
  td_c_emitter *c = self->c;
  int lanes = s->store.target->type.lanes;
  if (lanes > 1) td_c_line(c, "for (int64_t lane = 0; lane < %d; lane++) {", lanes);
  c->indent += lanes > 1;
  if (lanes > 1 && self->mask) td_c_line(c, "if (!%s) break;", td_c_expr(c, self->mask));
  td_c_store(c, s->store.target, s->store.value);
  c->indent -= lanes > 1;
  if (lanes > 1) td_c_line(c, "}");
}

static void emit_loop(translator *self, td_stmt s) {
  const char *extent = td_c_expr(self->c, s->loop.extent),
             *i = td_c_name(self->c, s->loop.var, s->loop.var->variable->name);
  td_c_line(self->c, "for (int64_t %s = 0; %s < %s; %s++) {", i, i, extent, i);
  emit_block(self, s->loop.body, "}");
}

static void emit_branch(translator *self, td_stmt s) {
  if (s->branch.condition->type.lanes > 1) {
    self->mask = s->branch.condition;
    emit(self, s->branch.then);
    self->mask = NULL;
    return;
  }
  bool has_else = s->branch.otherwise != td_nothing();
  td_c_line(self->c, "if (%s) {", td_c_expr(self->c, s->branch.condition));
  emit_block(self, s->branch.then, has_else ? "} else {" : "}");
  if (has_else) emit_block(self, s->branch.otherwise, "}");
}

// It follows all those of fixed size, and those that it lies within.
static void emit_stacked_allocation(translator *self, td_stmt s) {
  td_c_emitter *c = self->c;
  const td_buffer *buffer = s->allocate.buffer;
  const char *outer = self->stacked, *name = td_c_name(c, buffer, buffer->name),
             *bytes = td_arena_printf(c->arena, "%zu", td_dtype_bytes(buffer->type));
  for (int i = 0; i < buffer->rank; i++)
    bytes = td_arena_printf(c->arena, "%s * %s", bytes, td_c_expr(c, buffer->shape[i]));
  const char *start =
      outer ? outer
            : td_arena_printf(c->arena, "%" PRId64,
                              self->function->scratch_bytes + self->function->thread_scratch_bytes);
  td_c_line(c, "{");
  td_c_line(c, "  %s *%s = (void *)(scratch + %s);", td_c_stored_type(c->arena, buffer->type), name,
            start);
  self->stacked = td_arena_printf(c->arena, "%s + (%s + %d) / %d * %d", start, bytes,
                                  TD_ALIGNMENT - 1, TD_ALIGNMENT, TD_ALIGNMENT);
  emit_block(self, s->allocate.body, "}");
  self->stacked = outer;
}

// The one thread's scratch memory follows the kernel's.
static void emit_allocation(translator *self, td_stmt s) {
  td_c_emitter *c = self->c;
  const td_buffer *buffer = s->allocate.buffer;
  const char *type = td_c_stored_type(c->arena, buffer->type),
             *name = td_c_name(c, buffer, buffer->name);
  int64_t elements = td_buffer_elements(buffer), offset = s->allocate.offset;
  if (s->allocate.placement == TD_IN_THREAD_SCRATCH) offset += self->function->scratch_bytes;
  td_c_line(c, "{");
  if (s->allocate.placement == TD_ON_STACK)
    td_c_line(c, "  %s %s[%" PRId64 "];", type, name, elements ? elements : 1);
  else td_c_line(c, "  %s *%s = (void *)(scratch + %" PRId64 ");", type, name, offset);
  emit_block(self, s->allocate.body, "}");
}

static void emit_plain(translator *self, td_stmt s) {
  switch (s->kind) {
  case TD_STORE: emit_store(self, s); break;
  case TD_PREFETCH: break;
  case TD_FOR: emit_loop(self, s); break;
  case TD_IF: emit_branch(self, s); break;
  case TD_ALLOCATE:
    (td_buffer_elements(s->allocate.buffer) < 0 ? emit_stacked_allocation : emit_allocation)(self,
                                                                                             s);
    break;
  case TD_CALL: td_ir_fail(&self->ir, TD_UNSUPPORTED, "C has no operation %s", s->call.name); break;
  default:
    for (size_t i = 0; td_stmt_child(s, i); i++) emit(self, td_stmt_child(s, i));
  }
}

static void emit(translator *self, td_stmt s) {
  size_t outer = self->c->temporaries.count;
  if (!self->c->print_special || !self->c->print_special(self->c, s)) emit_plain(self, s);
  td_c_forget(self->c, outer);
}

td_status td_c_statement(td_c_emitter *self, td_stmt s) {
  translator printer = {self};
  emit(&printer, s);
  td_status status = td_ir_take_error(&printer.ir);
  td_ir_release(&printer.ir);
  return status;
}

static td_status translate(td_arena *arena, const td_function *function, const char *linkage,
                           td_bytes *out) {
  td_c_emitter *c = &(td_c_emitter){0};
  translator self = {c, .function = function};
  c->arena = &self.ir.arena;
  td_c_line(c, "%svoid %s(", linkage, function->name);
  for (size_t i = 0; i < function->args.count; i++) {
    const td_buffer *buffer = function->args.items[i];
    td_c_line(c, "    %s%s *restrict %s,", td_writes(function->body, buffer) ? "" : "const ",
              td_c_stored_type(c->arena, buffer->type), td_c_name(c, buffer, buffer->name));
  }
  for (size_t i = 0; i < function->sizes.count; i++) {
    td_expr size = function->sizes.items[i];
    td_c_line(c, "    int64_t %s,", td_c_name(c, size, size->variable->name));
  }
  td_c_line(c, "    unsigned char *restrict scratch) {");
  if (!function->scratch_bytes && !function->thread_scratch_bytes) td_c_line(c, "  (void)scratch;");
  emit_block(&self, td_expand_dots(&self.ir, function->body), "}");
  *out = td_bytes_of(td_arena_adopt(arena, c->out.data));
  td_status status = td_ir_take_error(&self.ir);
  td_ir_release(&self.ir);
  return status;
}

td_status td_c_compile(td_arena *arena, const td_function *function, td_bytes *out) {
  return translate(arena, function, "static ", out);
}

td_status td_c_compile_alone(td_arena *arena, const td_function *function, td_bytes *out) {
  td_bytes kernel;
  TD_TRY(translate(arena, function, "", &kernel));
  td_text file = {0};
  td_c_write_preamble((const char *)kernel.data, &file);
  td_text_printf(
      &file,
      "// Of the last argument, which is aligned as by malloc.\n#define %s_SCRATCH_BYTES %" PRId64
      "\n\n%s",
      td_c_macro_name(arena, function->name),
      function->scratch_bytes + function->thread_scratch_bytes, (const char *)kernel.data);
  *out = td_bytes_of(td_arena_adopt(arena, file.data));
  return TD_OK;
}
