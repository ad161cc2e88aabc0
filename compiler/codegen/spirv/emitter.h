// What the parts of the SPIR-V generator share. Vectors are computed lane by lane, as GPUs do.
// Every integer is held in 32 bits: a narrow one with its own value, and a wide one in two words,
// of which an index never needs the second. So no device has to offer other integers.
#pragma once

#include "compiler/codegen/spirv/module.h"
#include "compiler/loops/gpu/launches.h"
#include "compiler/loops/ranges.h"

// What the target allows beyond Vulkan 1.1.
typedef struct {
  bool computes_half, has_dot_products, preserves_nan;
  bool stores_bytes, stores_shorts;
} td_spv_features;

typedef enum { TD_SPV_PRIVATE, TD_SPV_SHARED, TD_SPV_GLOBAL, TD_SPV_SPACES } td_spv_space;

// A storage buffer, which is declared once for each width that it is accessed in.
typedef struct {
  uint32_t number;
  bool is_written;
  td_spv_id views[sizeof(uint32_t[4]) + 1]; // by the bytes of their elements
} td_spv_binding;

// Where a buffer is.
typedef struct {
  td_spv_space space;
  td_spv_id variable;      // private or shared
  int unit;                // shared: the bytes of its variable's elements
  td_spv_binding *binding; // global
  td_spv_id start;         // global: in bytes
} td_spv_memory;

// A value that has been computed, and may be used again within its scope until memory changes.
typedef struct {
  td_spv_id id;
  const td_spv_scope *scope;
  uint64_t time;
} td_spv_result;

typedef struct {
  td_spv_module module;
  td_ir *ir;
  td_spv_features features;
  td_knowledge known;
  td_map memories, values, units;
  uint64_t time, changed[TD_SPV_SPACES];
  bool is_lanewise; // other lanes than the one that is asked for may lie outside their buffers
} td_spv_emitter;

static inline bool td_spv_is_wide(td_dtype type) { return type.bits == 64 && !td_is_float(type); }
static inline bool td_spv_is_half(td_dtype type) { return type.bits == 16 && td_is_float(type); }

// Short for an instruction of `module` that gives a word or a bool, and for a constant word.
#define WORD(op, ...) TD_SPV(module, op, module->word, __VA_ARGS__)
#define TEST(op, ...) TD_SPV(module, op, module->boolean, __VA_ARGS__)
#define NUMBER(value) td_spv_number(module, (uint32_t)(value))

// shader.c: into a module that has been begun. `code` has the bindings.
void td_spv_emit_shader(td_spv_emitter *self, const td_gpu_kernel *kernel,
                        const td_launch_loops *launch, const td_gpu_code *code);

// values.c
// Of one lane. A float16 is held in a float32 unless the target computes in halves.
td_spv_id td_spv_type(td_spv_emitter *self, td_dtype type);
// Of a wide integer, the first gives the low word and the second the high one.
td_spv_id td_spv_value(td_spv_emitter *self, td_expr e, int lane);
td_spv_id td_spv_high(td_spv_emitter *self, td_expr e, int lane);
void td_spv_define(td_spv_emitter *self, td_expr e, int lane, int word, td_spv_id id);
// Forgets what was read from there.
void td_spv_note_change(td_spv_emitter *self, td_spv_space space);
td_spv_result td_spv_result_now(const td_spv_emitter *self, td_spv_id id);
// Whether it is still the value of `e`, and in reach.
bool td_spv_holds(td_spv_emitter *self, const td_spv_result *result, td_expr e);
// Of all lanes.
td_interval td_spv_range(td_spv_emitter *self, td_expr e);
bool td_spv_fits_word(td_spv_emitter *self, td_expr e);

// expand.c: the same in simpler operations, or NULL for one that the files below emit.
td_expr td_spv_expand(td_spv_emitter *self, td_expr e);
// The nearest float16 to a float32, as a float32.
td_expr td_spv_round_to_half(td_ir *ir, td_expr x);

// integers.c, wide.c and floats.c: operations and casts on such operands.
td_spv_id td_spv_integer_operation(td_spv_emitter *self, td_expr e, int lane);
td_spv_id td_spv_dot(td_spv_emitter *self, td_expr e, int lane);
td_spv_id td_spv_wide_operation(td_spv_emitter *self, td_expr e, int lane, int word);
td_spv_id td_spv_float_operation(td_spv_emitter *self, td_expr e, int lane);
// The field of `type`'s width that starts at the bit `offset` of a word, extended.
td_spv_id td_spv_extract(td_spv_emitter *self, td_dtype type, td_spv_id word, td_spv_id offset);
// Between a float and its one or two words. Bits above a half's are 0, and are ignored.
td_spv_id td_spv_float_from_bits(td_spv_emitter *self, td_dtype type, const td_spv_id *words);
td_spv_id td_spv_float_bits(td_spv_emitter *self, td_expr e, int lane, int word);

// memory.c
td_spv_id td_spv_load(td_spv_emitter *self, td_expr load, int lane, int word);
// The word at `index` of a vector, as memory would hold it.
td_spv_id td_spv_packed(td_spv_emitter *self, td_expr e, int index);
// Only the lanes in which `mask` is true, if there is one.
void td_spv_store(td_spv_emitter *self, td_expr target, td_expr value, td_expr mask);
