// A SPIR-V module in the making: its words, and structured control flow. It knows no loop IR.
#pragma once

#include <spirv/unified1/GLSL.std.450.h>
#include <spirv/unified1/spirv.h>

#include "base/map.h"
#include "base/memory.h"
#include "base/reader.h"

typedef uint32_t td_spv_id; // 0 is none

// In the order that the format prescribes.
typedef enum {
  TD_SPV_CAPABILITIES,
  TD_SPV_EXTENSIONS,
  TD_SPV_HEADER,
  TD_SPV_DECORATIONS,
  TD_SPV_DECLARATIONS,
  TD_SPV_LOCALS, // the function's start, and its variables
  TD_SPV_BODY,
  TD_SPV_SECTIONS,
} td_spv_section;

typedef struct {
  size_t count;
  const uint32_t *items;
} td_spv_words;
#define TD_WORDS(...)                                                                              \
  ((td_spv_words){sizeof((uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t), (uint32_t[]){__VA_ARGS__}})

// The blocks of a branch or a loop. What is computed in them is gone once it is closed.
typedef struct td_spv_scope {
  struct td_spv_scope *outer;
  bool is_closed;
  double turns;        // how often one thread may come through it
  double likely_turns; // the same, for sizes that are usual
} td_spv_scope;

typedef struct {
  td_arena *arena;
  TD_LIST(uint32_t) sections[TD_SPV_SECTIONS];
  td_map known; // the instructions that must not be repeated
  td_spv_id last_id, glsl, entry, block;
  td_spv_id boolean, word; // types
  td_spv_scope *scope;
  double turns, likely_steps; // of one thread: in all loops, and its instructions
} td_spv_module;

void td_spv_begin(td_spv_module *self, td_arena *arena);
// `inputs` are the built-in variables that it uses.
void td_spv_set_entry(td_spv_module *self, const char *name, td_spv_words inputs);
td_bytes td_spv_finish(td_spv_module *self);

void td_spv_put(td_spv_module *self, td_spv_section section, SpvOp op, td_spv_words operands);
// These three write nothing that the module already has. `extension` and `type` are optional.
void td_spv_require(td_spv_module *self, SpvCapability capability, const char *extension);
void td_spv_decorate(td_spv_module *self, SpvOp op, td_spv_words operands);
td_spv_id td_spv_declare(td_spv_module *self, SpvOp op, td_spv_id type, td_spv_words operands);

td_spv_id td_spv_number(td_spv_module *self, uint32_t value);
// One lane is the element itself.
td_spv_id td_spv_vector_type(td_spv_module *self, td_spv_id element, uint32_t lanes);
td_spv_id td_spv_variable(td_spv_module *self, SpvStorageClass storage, td_spv_id type);
// `path` is a variable and indices into it, and `type` is what they lead to.
td_spv_id td_spv_pointer(td_spv_module *self, SpvStorageClass storage, td_spv_id type,
                         td_spv_words path);

// An instruction of the body. Without a type it has no result.
td_spv_id td_spv_op(td_spv_module *self, SpvOp op, td_spv_id type, td_spv_words operands);
#define TD_SPV(self, op, type, ...) td_spv_op(self, SpvOp##op, type, TD_WORDS(__VA_ARGS__))
#define TD_GLSL(self, name, type, ...)                                                             \
  TD_SPV(self, ExtInst, type, (self)->glsl, GLSLstd450##name, __VA_ARGS__)

typedef struct {
  td_spv_id otherwise, merge, ends[2];
} td_spv_branch;
// All three must be called, in this order.
td_spv_branch td_spv_if(td_spv_module *self, td_spv_id condition);
void td_spv_else(td_spv_module *self, td_spv_branch *branch);
void td_spv_end_if(td_spv_module *self, td_spv_branch *branch);
// Directly after the end: the value of the way that was taken.
td_spv_id td_spv_join(td_spv_module *self, const td_spv_branch *branch, td_spv_id type,
                      td_spv_id then, td_spv_id otherwise);

typedef struct {
  td_spv_id index, counter, header, next, merge;
} td_spv_loop;
// Counts from 0 up to a signed `extent`, which is at most `most` and likely to be `likely`.
td_spv_loop td_spv_for(td_spv_module *self, td_spv_id extent, double most, double likely);
void td_spv_end_for(td_spv_module *self, const td_spv_loop *loop);
