// What the parts of the C generator share.
#pragma once

#include "base/text.h"
#include "compiler/loops/stmt.h"

typedef struct td_c_emitter {
  td_arena *arena;
  td_text out;
  int indent;
  td_map names; // of buffers, variables, and the expressions that are in temporaries
  TD_LIST(td_expr) temporaries;
  size_t name_count;
  // Optional, for a dialect of C: prints a statement in its own way, or returns false.
  bool (*print_special)(struct td_c_emitter *, td_stmt);
} td_c_emitter;

void td_c_line(td_c_emitter *self, const char *format, ...) TD_PRINTF(2, 3);
// Gives a buffer, variable or expression an identifier of its own.
const char *td_c_name(td_c_emitter *self, const void *thing, const char *hint);
// Ends the scope of all temporaries but the first `count`.
void td_c_forget(td_c_emitter *self, size_t count);

// The text of an expression, after any lines that it needs. Of a vector, it is the element `lane`.
const char *td_c_expr(td_c_emitter *self, td_expr e);
// The assignment of `value` to what `target` loads.
void td_c_store(td_c_emitter *self, td_expr target, td_expr value);

// One whose buffers are on the stack.
td_status td_c_statement(td_c_emitter *self, td_stmt s);

// In memory, a float16 is its bits and a bool is a byte.
const char *td_c_stored_type(td_arena *arena, td_dtype type);
// For a type that is not float16.
const char *td_c_literal(td_arena *arena, td_dtype type, td_scalar value);
// Letters, digits and underscores, starting with a letter.
char *td_c_identifier(td_arena *arena, const char *text);
// Text from a model, made safe for a string literal or a comment.
const char *td_c_string(td_arena *arena, const char *text);
const char *td_c_macro_name(td_arena *arena, const char *identifier);
// Includes the headers, and defines the helper functions, that `code` needs.
void td_c_write_preamble(const char *code, td_text *out);
