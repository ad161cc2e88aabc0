#include "compiler/loops/print.h"

#include <inttypes.h>
#include <string.h>

#include "compiler/loops/intrinsic.h"
#include "compiler/loops/size_vars.h"

// A shared node is written out at each use, which could otherwise take for ever.
enum { MAX_LINE_BYTES = 1 << 16 };

static const struct {
  const char *text;
  int precedence; // 0: written as a call
} operations[] = {
    [TD_ADD] = {"+", 5},      [TD_SUB] = {"-", 5},
    [TD_MUL] = {"*", 6},      [TD_DIV] = {"/", 6},
    [TD_MOD] = {"%", 6},      [TD_POW] = {"pow"},
    [TD_MIN] = {"min"},       [TD_MAX] = {"max"},
    [TD_TAIL] = {"tail"},     [TD_AND] = {"&", 2},
    [TD_OR] = {"|", 1},       [TD_XOR] = {"xor"},
    [TD_SHL] = {"<<", 4},     [TD_SHR] = {">>", 4},
    [TD_EQ] = {"==", 3},      [TD_NE] = {"!=", 3},
    [TD_LT] = {"<", 3},       [TD_LE] = {"<=", 3},
    [TD_SELECT] = {"select"}, [TD_GUARD] = {"guard"},
    [TD_RAMP] = {"ramp"},     [TD_BROADCAST] = {"broadcast"},
    [TD_DOT] = {"dot"},       [TD_PAIR_DOT] = {"pair_dot"},
    [TD_FMA] = {"fma"},
};

static void print_constant(td_text *out, td_expr e) {
  size_t start = out->size;
  if (td_is_bool(e->type)) td_text_puts(out, e->value.integer ? "true" : "false");
  else if (!td_is_float(e->type))
    td_text_printf(out, td_is_signed(e->type) ? "%" PRId64 : "%" PRIu64, e->value.integer);
  else td_text_printf(out, "%.*g", e->type.bits == 64 ? 17 : 9, e->value.real);
  if (td_is_float(e->type) && !strpbrk(out->data + start, ".en")) td_text_puts(out, ".0");
}

static void print_expr(td_text *out, td_expr e, int enclosing);

static void print_list(td_text *out, int count, const td_expr *items) {
  for (int i = 0; i < count; i++) {
    if (i) td_text_puts(out, ", ");
    print_expr(out, items[i], 0);
  }
}

static void print_call(td_text *out, td_expr e) {
  if (e->kind == TD_LOAD) td_text_printf(out, "%s[", e->buffer->name);
  else if (e->kind == TD_MATH) td_text_printf(out, "%s(", e->function->name);
  else if (e->kind == TD_CAST || e->kind == TD_BITCAST)
    td_text_printf(out, "%s%s(", e->kind == TD_CAST ? "" : "as_", td_dtype_name(e->type));
  else td_text_printf(out, "%s(", operations[e->kind].text);
  print_list(out, e->count, e->args);
  if (e->kind == TD_RAMP || e->kind == TD_BROADCAST) td_text_printf(out, ", %d", e->type.lanes);
  td_text_puts(out, e->kind == TD_LOAD ? "]" : ")");
}

static void print_expr(td_text *out, td_expr e, int enclosing) {
  int precedence = operations[e->kind].precedence;
  if (out->size > MAX_LINE_BYTES) {
    td_text_puts(out, "...");
  } else if (e->kind == TD_CONST) {
    print_constant(out, e);
  } else if (td_is_size_var(e)) {
    td_text_printf(out, "{%s}", td_size_format(td_size_in(e)).text);
  } else if (e->kind == TD_VAR) {
    td_text_puts(out, e->variable->name);
  } else if (!precedence) {
    print_call(out, e);
  } else {
    if (precedence < enclosing) td_text_puts(out, "(");
    print_expr(out, e->args[0], precedence);
    td_text_printf(out, " %s ", operations[e->kind].text);
    print_expr(out, e->args[1], precedence + 1);
    if (precedence < enclosing) td_text_puts(out, ")");
  }
}

static const char *keep(td_ir *ir, td_text *text) {
  return text->data ? td_arena_adopt(&ir->arena, text->data) : "";
}

const char *td_print_expr(td_ir *ir, td_expr e) {
  TD_NEEDS(ir, ir && e, "");
  td_text text = {0};
  print_expr(&text, e, 0);
  return keep(ir, &text);
}

static const char *declaration(td_ir *ir, const td_buffer *buffer) {
  td_text text = {0};
  td_text_printf(&text, "%s: %s[", buffer->name, td_dtype_name(buffer->type));
  print_list(&text, buffer->rank, buffer->shape);
  td_text_puts(&text, "]");
  for (int i = 0; buffer->strides && i < buffer->rank; i++)
    td_text_printf(&text, "%s%" PRId64, i ? ", " : " with strides ", buffer->strides[i]);
  if (buffer->scope) td_text_printf(&text, " in %s", buffer->scope);
  return keep(ir, &text);
}

static void print_note(td_text *out, const td_note *note) {
  td_text_printf(out, "pragma %s", note->name);
  if (note->intrinsic) td_text_printf(out, " %s", note->intrinsic->name);
  else if (note->value) td_text_printf(out, " %" PRId64, note->value);
}

static void print_stmt(td_ir *ir, td_text *out, td_stmt s, int indent);

static void print_block(td_ir *ir, td_text *out, td_stmt s, int indent) {
  td_text_puts(out, " {\n");
  print_stmt(ir, out, s, indent + 2);
  td_text_printf(out, "%*s}", indent, "");
}

static void print_stmt(td_ir *ir, td_text *out, td_stmt s, int indent) {
  static const char *const loops[] = {
      [TD_SERIAL] = "for",
      [TD_PARALLEL] = "parallel",
      [TD_VECTORIZED] = "vectorized",
      [TD_UNROLLED] = "unrolled",
      [TD_VIRTUAL_THREAD] = "virtual_thread",
      [TD_BLOCK_Z] = "block.z",
      [TD_BLOCK_Y] = "block.y",
      [TD_BLOCK_X] = "block.x",
      [TD_THREAD_Z] = "thread.z",
      [TD_THREAD_Y] = "thread.y",
      [TD_THREAD_X] = "thread.x",
  };
  static const char *const places[] = {
      [TD_IN_SCRATCH] = "scratch", [TD_IN_THREAD_SCRATCH] = "thread_scratch"};
  if (s->kind != TD_SEQUENCE) td_text_printf(out, "%*s", indent, "");
  switch (s->kind) {
  case TD_SEQUENCE:
    for (size_t i = 0; i < s->sequence.count; i++)
      print_stmt(ir, out, s->sequence.items[i], indent);
    return;
  case TD_STORE:
    td_text_printf(out, "%s = %s", td_print_expr(ir, s->store.target),
                   td_print_expr(ir, s->store.value));
    break;
  case TD_PREFETCH: td_text_printf(out, "prefetch %s", td_print_expr(ir, s->store.target)); break;
  case TD_FOR:
    td_text_printf(out, "%s %s in %s", loops[s->loop.kind], s->loop.var->variable->name,
                   td_print_expr(ir, s->loop.extent));
    print_block(ir, out, s->loop.body, indent);
    break;
  case TD_IF:
    td_text_printf(out, "if %s", td_print_expr(ir, s->branch.condition));
    print_block(ir, out, s->branch.then, indent);
    if (s->branch.otherwise == td_nothing()) break;
    td_text_puts(out, " else");
    print_block(ir, out, s->branch.otherwise, indent);
    break;
  case TD_ALLOCATE:
    td_text_printf(out, "allocate %s", declaration(ir, s->allocate.buffer));
    if (places[s->allocate.placement])
      td_text_printf(out, " at %s + %" PRId64, places[s->allocate.placement], s->allocate.offset);
    print_block(ir, out, s->allocate.body, indent);
    break;
  case TD_PRAGMA:
    print_note(out, s->pragma.note);
    print_block(ir, out, s->pragma.body, indent);
    break;
  case TD_CALL:
    td_text_printf(out, "%s(", s->call.name);
    for (size_t i = 0; i < s->call.count; i++)
      td_text_printf(out, "%s%s", i ? ", " : "", td_print_expr(ir, s->call.args[i]));
    td_text_puts(out, ")");
    break;
  }
  td_text_puts(out, "\n");
}

const char *td_print_stmt(td_ir *ir, td_stmt s) {
  TD_NEEDS(ir, ir && s, "");
  td_text text = {0};
  print_stmt(ir, &text, s, 0);
  return keep(ir, &text);
}

const char *td_print_function(td_ir *ir, const td_function *function) {
  td_text text = {0};
  td_text_printf(&text, "kernel %s(", function->name);
  for (size_t i = 0; i < function->args.count; i++)
    td_text_printf(&text, "%s%s", i ? ", " : "", declaration(ir, function->args.items[i]));
  for (size_t i = 0; i < function->sizes.count; i++)
    td_text_printf(&text, ", %s", function->sizes.items[i]->variable->name);
  td_text_puts(&text, ")");
  print_block(ir, &text, function->body, 0);
  td_text_puts(&text, "\n");
  return keep(ir, &text);
}
