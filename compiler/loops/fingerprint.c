#include "compiler/loops/fingerprint.h"

#include <string.h>

#include "base/text.h"
#include "compiler/loops/intrinsic.h"
#include "compiler/loops/rewrite.h"
#include "compiler/loops/size_vars.h"

typedef struct {
  td_text bytes;
  td_arena arena;
  td_map numbers; // of nodes and buffers, in the order of their first use
  bool is_draft;
} recorder;

static void record(recorder *self, int64_t value) {
  td_text_append(&self->bytes, &value, sizeof value);
}

static void record_type(recorder *self, td_dtype type) {
  record(self, type.code | type.bits << 8 | (int64_t)type.lanes << 16);
}

static void record_name(recorder *self, const char *name) {
  td_text_append(&self->bytes, name, strlen(name) + 1);
}

// Returns whether the thing is new, and so has yet to be spelt out.
static bool record_identity(recorder *self, const void *thing) {
  uintptr_t number = (uintptr_t)td_map_get(&self->numbers, thing);
  record(self, (int64_t)number);
  if (!number) td_map_put(&self->arena, &self->numbers, thing, (void *)(self->numbers.count + 1));
  return !number;
}

static void record_expr(recorder *self, td_expr e) {
  if (!record_identity(self, e)) return;
  record(self, e->kind);
  record_type(self, e->type);
  record(self, e->count);
  if (e->kind == TD_CONST) record(self, e->value.integer);
  if (e->kind == TD_VAR) td_text_append(&self->bytes, &e->variable->range, sizeof(td_interval));
  if (self->is_draft && td_is_size_var(e)) {
    record(self, td_size_in(e).offset);
    record(self, (int64_t)(intptr_t)td_size_in(e).terms);
  }
  if (e->kind == TD_LOAD) record_identity(self, e->buffer);
  if (e->kind == TD_MATH) record_name(self, e->function->name);
  for (int i = 0; i < e->count; i++) record_expr(self, e->args[i]);
}

static void record_buffer(recorder *self, const td_buffer *buffer) {
  record_identity(self, buffer);
  record_type(self, buffer->type);
  record(self, td_buffer_elements(buffer));
  record_name(self, buffer->scope ? buffer->scope : "");
  if (!self->is_draft) return;
  record(self, buffer->rank);
  for (int i = 0; i < buffer->rank; i++) {
    record_expr(self, buffer->shape[i]);
    record(self, buffer->strides ? buffer->strides[i] : -1);
  }
}

static void record_intrinsic(recorder *self, const td_intrinsic *intrinsic) {
  record_name(self, intrinsic ? intrinsic->name : "");
  if (intrinsic && intrinsic->value) record_expr(self, intrinsic->value);
}

static void record_note(recorder *self, const td_note *note) {
  record_name(self, note->name);
  record(self, note->value);
  if (!self->is_draft) return;
  for (size_t i = 0; note->candidates && note->candidates[i]; i++)
    record_intrinsic(self, note->candidates[i]);
  record_intrinsic(self, note->intrinsic);
}

static bool record_stmt(td_stmt s, void *context) {
  recorder *self = context;
  record(self, s->kind);
  if (s->kind == TD_SEQUENCE) record(self, (int64_t)s->sequence.count);
  if (s->kind == TD_FOR) {
    record(self, s->loop.kind);
    record_expr(self, s->loop.var);
  }
  if (s->kind == TD_ALLOCATE) {
    record_buffer(self, s->allocate.buffer);
    record(self, s->allocate.placement);
    record(self, s->allocate.offset);
  }
  if (s->kind == TD_PRAGMA) record_note(self, s->pragma.note);
  if (s->kind == TD_CALL) {
    record_name(self, s->call.name);
    record(self, (int64_t)s->call.count);
  }
  td_expr operand;
  for (size_t i = 0; (operand = td_stmt_operand(s, i)); i++) record_expr(self, operand);
  return false;
}

static td_digest fingerprint(const td_function *function, bool is_draft) {
  recorder self = {.is_draft = is_draft};
  record(&self, (int64_t)function->args.count);
  record(&self, (int64_t)function->sizes.count);
  for (size_t i = 0; i < function->args.count; i++) record_buffer(&self, function->args.items[i]);
  for (size_t i = 0; i < function->sizes.count; i++) record_expr(&self, function->sizes.items[i]);
  td_any_stmt(function->body, record_stmt, &self);
  td_digest digest = td_digest_of(self.bytes.data, self.bytes.size);
  td_text_free(&self.bytes);
  td_arena_release(&self.arena);
  return digest;
}

td_digest td_fingerprint(const td_function *function) { return fingerprint(function, false); }
td_digest td_draft_fingerprint(const td_function *function) { return fingerprint(function, true); }
