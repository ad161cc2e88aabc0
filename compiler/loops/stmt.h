// Loop IR: immutable statements, and the function that holds them.
#pragma once

#include "compiler/loops/expr.h"

typedef enum {
  TD_STORE,
  TD_PREFETCH,
  TD_FOR,
  TD_IF,
  TD_SEQUENCE,
  TD_ALLOCATE,
  TD_PRAGMA,
  TD_CALL,
} td_stmt_kind;
typedef enum {
  TD_SERIAL,
  TD_PARALLEL,
  TD_VECTORIZED,
  TD_UNROLLED,
  TD_VIRTUAL_THREAD, // its iterations are interleaved, statement by statement
  // A GPU's grid. These loops are the outermost of their nest, and in this order.
  TD_BLOCK_Z,
  TD_BLOCK_Y,
  TD_BLOCK_X,
  TD_THREAD_Z,
  TD_THREAD_Y,
  TD_THREAD_X,
} td_loop_kind;
typedef enum { TD_UNPLACED, TD_ON_STACK, TD_IN_SCRATCH, TD_IN_THREAD_SCRATCH } td_placement;

// A note on a statement, for a loop pass or a code generator. The others look through it.
typedef struct {
  const char *name;
  int64_t value;
  const char *origin;                           // "stage sums, axis k", for messages
  const struct td_intrinsic *intrinsic;         // of "tensorize"
  const struct td_intrinsic *const *candidates; // of "auto_tensorize", ended by NULL
} td_note;

typedef const struct td_stmt_node *td_stmt;
struct td_stmt_node {
  td_stmt_kind kind; // selects the union member
  union {
    struct {
      td_expr target, value; // the target is written as a load; a prefetch has no value
    } store;
    struct {
      td_loop_kind kind;
      td_expr var, extent; // every loop counts from 0
      td_stmt body;
    } loop;
    struct {
      td_expr condition; // a vector is true in its first few lanes, and the others stay idle
      td_stmt then, otherwise;
    } branch;
    struct {
      size_t count;
      const td_stmt *items;
    } sequence;
    struct {
      const td_buffer *buffer;
      td_placement placement;
      int64_t offset; // in bytes, within the scratch memory
      td_stmt body;
    } allocate;
    struct {
      const td_note *note;
      td_stmt body;
    } pragma;
    struct {
      const char *name;
      size_t count;
      const td_expr *args;
    } call;
  };
};

typedef TD_LIST(td_stmt) td_stmts;
typedef TD_LIST(td_expr) td_exprs;

typedef struct {
  const char *name;
  TD_LIST(const td_buffer *) args;
  td_exprs sizes; // variables that the caller gives at run time
  td_stmt body;
  // The stages under the pragmas "time". If there are any, the last argument is an int64 for each,
  // to which the kernel adds nanoseconds.
  TD_LIST(const char *) timed_stages;
  int64_t scratch_bytes, thread_scratch_bytes;
  td_stmt scheduled; // the body before the loop passes
} td_function;

td_stmt td_nothing(void);
td_stmt td_store(td_ir *ir, td_expr target, td_expr value);
// A hint that the element will be read soon. It may lie outside its buffer.
td_stmt td_prefetch(td_ir *ir, td_expr target);
td_stmt td_for(td_ir *ir, td_loop_kind kind, td_expr var, td_expr extent, td_stmt body);
td_stmt td_if(td_ir *ir, td_expr condition, td_stmt then, td_stmt otherwise);
td_stmt td_sequence(td_ir *ir, size_t count, const td_stmt *items);
td_stmt td_then(td_ir *ir, td_stmt first, td_stmt second);
td_stmt td_allocate(td_ir *ir, const td_buffer *buffer, td_stmt body);
td_stmt td_with_note(td_ir *ir, const td_note *note, td_stmt body);
// An operation of the device. An argument that is a load stands for its element's address, and
// only the first argument's buffer may be written.
td_stmt td_device_call(td_ir *ir, const char *name, size_t count, const td_expr *args);
// The call that waits for all threads of a block, and for their writes to shared memory.
td_stmt td_barrier(void);
td_stmt td_new_stmt(td_ir *ir, struct td_stmt_node node);

static inline bool td_is_loop(td_stmt s, td_loop_kind kind) {
  return s->kind == TD_FOR && s->loop.kind == kind;
}
static inline bool td_is_thread_axis(td_loop_kind kind) { return kind >= TD_THREAD_Z; }
static inline bool td_is_grid_axis(td_loop_kind kind) { return kind >= TD_BLOCK_Z; }
bool td_is_pragma(td_stmt s, const char *name);
// Whether all threads of a block use one copy of it.
bool td_in_shared_memory(const td_buffer *buffer);
// The gaps between rows count too. -1 if its shape is not constant.
int64_t td_buffer_elements(const td_buffer *buffer);
