// libtensord-te: tensor expressions, schedules, and the kernels that are built from them. For C11
// and C++11. The manual is docs/schedules.md. Declarations and layouts here only ever grow.
//
// Builders and primitives return no status. The first mistake is kept in the td_ir, later calls
// return stand-ins, and evaluating, printing or building returns it. Arguments are checked, NULL
// included, except by inline functions and where a comment says so. Names are not copied, so they
// must outlive the IR. Structures are for reading, unless a comment says otherwise.
#pragma once

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
#define TD_LITERAL(type, ...) (type{__VA_ARGS__})
extern "C" {
#else
#define TD_LITERAL(type, ...) ((type){__VA_ARGS__})
#endif

#define TD_PRINTF(format_index, first_index)                                                       \
  __attribute__((format(printf, format_index, first_index)))

// An array. One that is only passed in needs no capacity.
#define TD_LIST(type)                                                                              \
  struct {                                                                                         \
    type *items;                                                                                   \
    size_t count, capacity;                                                                        \
  }

// ---- Errors

typedef enum {
  TD_INVALID = 1, // well-formed, but wrong: a bad argument, shape or setting
  TD_MALFORMED,   // cannot be parsed
  TD_UNSUPPORTED,
  TD_NOT_FOUND,
  TD_EXHAUSTED,   // over a limit, or out of memory or disk space
  TD_UNAVAILABLE, // may work later
  TD_SYSTEM,
} td_code;

// NULL is success. Whoever stops a failure frees it.
typedef struct td_error *td_status;
#define TD_OK ((td_status)NULL)

#define TD_TRY(expression)                                                                         \
  do {                                                                                             \
    td_status td_failure = (expression);                                                           \
    if (td_failure) return td_failure;                                                             \
  } while (0)

td_status td_fail(td_code code, const char *format, ...) TD_PRINTF(2, 3)
    __attribute__((returns_nonnull));
// Puts "context: " before a failure's message. Success passes through.
td_status td_context(td_status status, const char *format, ...) TD_PRINTF(2, 3);
// 0 for success.
td_code td_status_code(td_status status);
const char *td_status_message(td_status status);
void td_status_free(td_status status);

// ---- Memory

// Owns many allocations and frees them at once. Zeroed, it is ready for use.
typedef struct {
  struct td_arena_block *blocks;
  char *next;
  size_t left;
} td_arena;

// Aligned for a tensor, and not zeroed.
td_status td_arena_alloc_data(td_arena *arena, size_t bytes, void **out);
// For names that must outlive the IR. It does not check its arguments.
char *td_arena_printf(td_arena *arena, const char *format, ...) TD_PRINTF(2, 3);
void td_arena_release(td_arena *arena);

// Private.
typedef struct {
  struct td_map_slot *slots;
  size_t count, capacity;
} td_map;

// ---- Types and tensors

// A bool is a one-bit unsigned that is stored in a byte.
typedef DLDataType td_dtype;

#define TD_DTYPE(code, bits) TD_LITERAL(td_dtype, code, bits, 1)
#define TD_BOOL TD_DTYPE(kDLUInt, 1)
#define TD_I8 TD_DTYPE(kDLInt, 8)
#define TD_I16 TD_DTYPE(kDLInt, 16)
#define TD_I32 TD_DTYPE(kDLInt, 32)
#define TD_I64 TD_DTYPE(kDLInt, 64)
#define TD_U8 TD_DTYPE(kDLUInt, 8)
#define TD_U16 TD_DTYPE(kDLUInt, 16)
#define TD_U32 TD_DTYPE(kDLUInt, 32)
#define TD_U64 TD_DTYPE(kDLUInt, 64)
#define TD_F16 TD_DTYPE(kDLFloat, 16)
#define TD_F32 TD_DTYPE(kDLFloat, 32)
#define TD_F64 TD_DTYPE(kDLFloat, 64)
#define TD_INDEX TD_I64

static inline bool td_dtype_equal(td_dtype a, td_dtype b) {
  return a.code == b.code && a.bits == b.bits && a.lanes == b.lanes;
}
static inline bool td_is_float(td_dtype type) {
  return type.code == kDLFloat || type.code == kDLBfloat;
}
static inline bool td_is_signed(td_dtype type) { return type.code == kDLInt; }
static inline bool td_is_bool(td_dtype type) { return type.bits == 1; }
static inline size_t td_dtype_bytes(td_dtype type) {
  return (size_t)(type.bits + 7) / 8 * type.lanes;
}
static inline td_dtype td_with_lanes(td_dtype type, int lanes) {
  type.lanes = (uint16_t)lanes;
  return type;
}

// A type has a name in each of three worlds: "float32", "FP32" and "f4".
typedef enum { TD_NAMING_TVM, TD_NAMING_PROTOCOL, TD_NAMING_NUMPY } td_naming;

const char *td_dtype_name_in(td_naming naming, td_dtype type);
bool td_dtype_parse_in(td_naming naming, const char *name, td_dtype *out);
static inline const char *td_dtype_name(td_dtype type) {
  return td_dtype_name_in(TD_NAMING_TVM, type);
}

// One element: `real` for floating-point types, otherwise `integer` (the bits, for uint64).
typedef union {
  int64_t integer;
  double real;
} td_scalar;

float td_half_to_float(uint16_t half);
uint16_t td_half_from_double(double value);

enum { TD_MAX_RANK = 10, TD_FREE_DIM = -1 };
#define TD_MAX_TENSOR_BYTES ((int64_t)(SIZE_MAX > UINT32_MAX ? INT64_C(1) << 40 : INT32_MAX))

// TD_SHAPE(2, 3) makes one.
typedef struct {
  int rank;
  int64_t dims[TD_MAX_RANK];
} td_shape;

// Dense and row-major. It does not own its data.
typedef struct {
  const char *name;
  td_dtype type;
  td_shape shape;
  void *data;
} td_tensor;

// Fails for a shape that is negative or too large. The next two do not check theirs.
td_status td_check_size(td_dtype type, const td_shape *shape);
int64_t td_shape_elements(const td_shape *shape);
size_t td_tensor_bytes(const td_tensor *tensor);

// ---- Expressions

// Owns expressions, statements, tensors and schedules. Zeroed, it is ready for use.
typedef struct {
  td_arena arena;
  td_map interned;
  uint32_t node_count;
  td_status error;
} td_ir;

// Keeps a mistake of your own, if it is the first.
void td_ir_fail(td_ir *ir, td_code code, const char *format, ...) TD_PRINTF(3, 4);
// Hands the kept mistake, if any, to the caller.
td_status td_ir_take_error(td_ir *ir);
void td_ir_release(td_ir *ir);

typedef enum {
  TD_CONST,
  TD_VAR,
  TD_LOAD, // the arguments are the indices
  // Integers wrap. Their division rounds down, and gives 0 for a divisor of 0.
  TD_ADD,
  TD_SUB,
  TD_MUL,
  TD_DIV,
  TD_MOD, // for floats, C's fmod
  TD_POW, // floats only
  TD_MIN, // these two give their first argument if either is NaN
  TD_MAX,
  TD_TAIL, // min(size, left) of a tile, with the promise that left >= 1
  TD_AND,  // bitwise, and so also logical
  TD_OR,
  TD_XOR,
  TD_SHL, // the count is taken modulo the width
  TD_SHR,
  TD_EQ,
  TD_NE,
  TD_LT,
  TD_LE,
  TD_SELECT,
  TD_GUARD,
  TD_CAST,
  TD_BITCAST,
  TD_MATH,
  TD_RAMP,
  TD_BROADCAST,
  TD_DOT,
  TD_PAIR_DOT, // private
  TD_FMA,      // private
} td_expr_kind;

// Both ends are included.
typedef struct {
  int64_t low, high;
} td_interval;
#define TD_ANY_INDEX TD_LITERAL(td_interval, INT64_MIN, INT64_MAX)

// Immutable and interned, so two are equal when they are the same pointer.
typedef const struct td_expr_node *td_expr;
typedef TD_LIST(td_expr) td_exprs;

typedef struct {
  const char *name;
  td_dtype type;
  int rank;
  td_expr shape[TD_MAX_RANK];
  const char *scope;      // the memory that it lives in, such as "shared"; NULL for the usual one
  const int64_t *strides; // in elements; NULL if there are no gaps
} td_buffer;

typedef struct {
  const char *name;
  td_interval range; // holds wherever the variable is used
} td_variable;

typedef struct {
  const char *name;
  float (*single)(float);
  double (*twice)(double);
} td_math_function;

struct td_expr_node {
  td_expr_kind kind; // selects the union member
  td_dtype type;
  uint32_t id, weight; // private
  union {
    td_scalar value;
    const td_variable *variable;
    const td_buffer *buffer;
    const td_math_function *function;
  };
  int count;
  const td_expr *args;
};

td_expr td_const(td_ir *ir, td_dtype type, td_scalar value);
td_expr td_index(td_ir *ir, int64_t value);
// `value` converted to any type, as td_cast would.
td_expr td_number(td_ir *ir, td_dtype type, double value);
// The least and greatest value of a type; for floats, the infinities.
td_expr td_lowest(td_ir *ir, td_dtype type);
td_expr td_highest(td_ir *ir, td_dtype type);
// A new index variable, distinct from all others whatever its name.
td_expr td_var(td_ir *ir, const char *name, td_interval range);
// A variable that takes the values 0 to count - 1.
td_expr td_counter(td_ir *ir, const char *name, int64_t count);
td_expr td_load(td_ir *ir, const td_buffer *buffer, int count, const td_expr *indices);

// `kind` is from TD_ADD to TD_LE. The operands have one type, except that a scalar is broadcast to
// match a vector.
td_expr td_binary(td_ir *ir, td_expr_kind kind, td_expr a, td_expr b);
#define TD_BINARY_BUILDER(name, kind)                                                              \
  static inline td_expr name(td_ir *ir, td_expr a, td_expr b) { return td_binary(ir, kind, a, b); }
// clang-format off
TD_BINARY_BUILDER(td_add, TD_ADD) TD_BINARY_BUILDER(td_sub, TD_SUB) TD_BINARY_BUILDER(td_mul, TD_MUL)
TD_BINARY_BUILDER(td_div, TD_DIV) TD_BINARY_BUILDER(td_mod, TD_MOD)
TD_BINARY_BUILDER(td_min, TD_MIN) TD_BINARY_BUILDER(td_max, TD_MAX)
TD_BINARY_BUILDER(td_and, TD_AND) TD_BINARY_BUILDER(td_or, TD_OR)
TD_BINARY_BUILDER(td_eq, TD_EQ) TD_BINARY_BUILDER(td_ne, TD_NE)
TD_BINARY_BUILDER(td_lt, TD_LT) TD_BINARY_BUILDER(td_le, TD_LE)
#undef TD_BINARY_BUILDER

// With an integer constant of the first operand's type.
td_expr td_addi(td_ir *ir, td_expr a, int64_t b);
// clang-format on
td_expr td_muli(td_ir *ir, td_expr a, int64_t b);
td_expr td_divi(td_ir *ir, td_expr a, int64_t b);
td_expr td_modi(td_ir *ir, td_expr a, int64_t b);
td_expr td_not(td_ir *ir, td_expr condition);
// low <= index < end
td_expr td_in_range(td_ir *ir, td_expr index, int64_t low, int64_t end);

// Evaluates both alternatives.
td_expr td_select(td_ir *ir, td_expr condition, td_expr then, td_expr otherwise);
// Evaluates only the chosen one, so the other may read out of bounds.
td_expr td_guard(td_ir *ir, td_expr condition, td_expr then, td_expr otherwise);
// From float to integer it truncates and saturates, and NaN gives 0.
td_expr td_cast(td_ir *ir, td_dtype type, td_expr value);
td_expr td_bitcast(td_ir *ir, td_dtype type, td_expr value);
// exp, log, sqrt, tanh, erf, sin, cos, tan, asin, acos, atan, sinh, cosh, asinh, acosh, atanh,
// expm1, log1p, floor, ceil, trunc, round, nearbyint or fabs.
td_expr td_math(td_ir *ir, const char *function, td_expr value);

// Vectors, for the statements of intrinsics. A ramp is base, base + stride, and so on.
td_expr td_ramp(td_ir *ir, td_expr base, td_expr stride, int lanes);
td_expr td_broadcast(td_ir *ir, td_expr value, int lanes);
// Cuts `weights` into `lanes` groups, and gives each group's dot product in int32. `inputs` has
// one group, which all share, or as many as `weights`. Both load consecutive narrow integers.
td_expr td_dot(td_ir *ir, td_expr inputs, td_expr weights, int lanes);

static inline bool td_is_const(td_expr e) { return e->kind == TD_CONST; }
static inline bool td_is_int(td_expr e, int64_t value) {
  return td_is_const(e) && !td_is_float(e->type) && e->value.integer == value;
}
// The text lives as long as the IR.
const char *td_print_expr(td_ir *ir, td_expr e);

// ---- Statements, for procedures and intrinsics

typedef const struct td_stmt_node *td_stmt;

typedef enum {
  TD_SERIAL,
  TD_PARALLEL,
  TD_VECTORIZED,
  TD_UNROLLED,
  TD_VIRTUAL_THREAD, // its iterations are interleaved, statement by statement
  TD_BLOCK_Z,
  TD_BLOCK_Y,
  TD_BLOCK_X,
  TD_THREAD_Z,
  TD_THREAD_Y,
  TD_THREAD_X,
} td_loop_kind;

td_stmt td_nothing(void);
// The target is written as a load.
td_stmt td_store(td_ir *ir, td_expr target, td_expr value);
// A hint that the element will be read soon. It may lie outside its buffer.
td_stmt td_prefetch(td_ir *ir, td_expr target);
// Counts from 0.
td_stmt td_for(td_ir *ir, td_loop_kind kind, td_expr var, td_expr extent, td_stmt body);
td_stmt td_if(td_ir *ir, td_expr condition, td_stmt then, td_stmt otherwise);
td_stmt td_sequence(td_ir *ir, size_t count, const td_stmt *items);
td_stmt td_then(td_ir *ir, td_stmt first, td_stmt second);
// Memory for `body` alone. The buffer has a constant shape, as a placeholder's does.
td_stmt td_allocate(td_ir *ir, const td_buffer *buffer, td_stmt body);
const char *td_print_stmt(td_ir *ir, td_stmt s);

// ---- Tensor expressions
// A tensor is declared, which gives it axes, and then defined in terms of them:
//   td_te *c = td_compute(ir, "c", TD_SHAPE(m, n));
//   td_expr i = c->axes[0], j = c->axes[1], k = td_reduce_axis(c, "k", depth);
//   td_define_reduction(c, TD_ADD, td_mul(ir, TD_AT(a, i, k), TD_AT(b, k, j)));

typedef struct td_te td_te;
typedef TD_LIST(td_te *) td_tes;

// How a reduction of several values at once combines them. It must be associative and commutative.
typedef struct {
  size_t count;
  const td_expr *identities, *left, *right;
  td_expr *combined; // you set these, in terms of `left` and `right`
} td_reducer;

struct td_te {
  td_buffer buffer;
  td_ir *ir;
  td_expr axes[TD_MAX_RANK];
  td_exprs reduce_axes, reduce_extents;
  td_expr_kind combiner;
  td_expr body; // NULL for a placeholder
  td_stmt procedure;
  const td_reducer *reducer;
  td_tes siblings, reads;
  const void *data; // a placeholder's contents, which you may set for td_evaluate
  bool is_constant;
};

td_te *td_placeholder(td_ir *ir, const char *name, td_dtype type, td_shape shape);
// A placeholder with its `data`.
td_te *td_constant_te(td_ir *ir, const char *name, const td_tensor *value);
td_te *td_compute(td_ir *ir, const char *name, td_shape shape);
// For extents that are given at run time. Without a definition, it is a placeholder.
td_te *td_declare(td_ir *ir, const char *name, td_dtype type, int rank, const td_expr *extents);

td_expr td_reduce_axis(td_te *te, const char *name, int64_t extent);
// The extent may depend on the tensor's own axes and read other tensors, as a sparse row's does.
td_expr td_reduce_axis_over(td_te *te, const char *name, td_expr extent);
// These return `te`.
td_te *td_define(td_te *te, td_expr body);
// The combiner is TD_ADD, TD_MUL, TD_MIN, TD_MAX, TD_AND or TD_OR.
td_te *td_define_reduction(td_te *te, td_expr_kind combiner, td_expr term);
// For what no formula can say, such as a sort. The statement stores every element of `te`, which
// was declared with its type, and may read them back. It is lowered as written, whatever the
// schedule. Its loops may have extents that read memory: each is computed once, before its loop.
td_te *td_define_procedure(td_te *te, td_stmt procedure);
// The identities are constants, and give the values their types.
td_reducer *td_create_reducer(td_ir *ir, size_t count, const td_expr *identities);
// Defines `te` as the first value, and returns all of them.
td_tes td_define_reductions(td_te *te, const td_reducer *reducer, const td_expr *terms);

// An element. TD_AT(te, i, j) also counts the indices.
td_expr td_at(const td_te *te, const td_expr *indices);
td_expr td_at_checked(const td_te *te, size_t count, const td_expr *indices);

static inline int td_rank(const td_te *te) { return te->buffer.rank; }
static inline td_dtype td_type(const td_te *te) { return te->buffer.type; }
// An extent that is given at run time is TD_FREE_DIM.
int64_t td_dim(const td_te *te, int axis);
td_shape td_te_shape(const td_te *te);

// Computes a tensor directly, element by element, with no schedule. Every placeholder must have its
// `data`. Reading outside a tensor is an error.
td_status td_evaluate(td_te *te, void *out);
// Only the elements at these row-major positions, and of the other tensors only what those need.
td_status td_evaluate_elements(td_te *te, size_t count, const int64_t *positions, td_scalar *out);

// ---- Targets (docs/targets.md)

// Private, down to td_target.
typedef TD_LIST(const char *) td_words;
typedef enum { TD_TEXT_OPTION, TD_NUMBER_OPTION, TD_LIST_OPTION } td_option_type;
typedef struct {
  const char *name;
  td_option_type type;
  const char *text;
  int64_t number;
  td_words items;
} td_target_option;
typedef struct td_target_spec {
  const char *kind;
  TD_LIST(td_target_option) options;
  const struct td_target_spec *host;
} td_target_spec;

typedef struct {
  const char *text; // parses back to the same target, on any machine
  td_target_spec spec;
  const char *kind;
  // The rest describes the CPU: the target itself, or the host of a device.
  td_target_spec processor;
  const char *architecture, *triple, *cpu, *abi;
  const char *features; // LLVM's: "+avx2,+fma"
  int vector_bytes, vector_registers;
  int l1_bytes, l2_bytes;
} td_target;

// "auto" and "cpu" are this machine's processor.
td_status td_target_parse(td_arena *arena, const char *text, td_target *out);
// By LLVM's name. What -mcpu and other features imply counts.
bool td_target_has_feature(const td_target *target, const char *feature);
// Fails, naming what is missing, unless this machine can run code compiled for the target's CPU.
td_status td_target_check_host(const td_target *target);

typedef struct td_thread_pool td_thread_pool;
td_status td_thread_pool_create(int threads, td_thread_pool **out);
void td_thread_pool_destroy(td_thread_pool *pool);
// The float32 GFLOP/s that the pool's threads reach together on multiply-adds in registers, now.
// It takes about 20 ms.
double td_measure_peak_gflops(td_thread_pool *pool);

// ---- Intrinsics: small loop nests that the hardware does in one step

// Where one of an intrinsic's tensors lies in the loops that it replaces.
typedef struct {
  const td_buffer *buffer;
  td_expr offset;               // of its first element, in the flattened buffer
  int64_t strides[TD_MAX_RANK]; // along its own axes, in elements; 0 for an axis of extent 1
  td_expr scalar;               // instead of those, for an input of rank 0: any fixed value
} td_operand;

typedef struct td_intrinsic td_intrinsic;
// The operands are the result, then the inputs. Returns NULL if it cannot take them as they lie.
typedef td_stmt (*td_intrinsic_builder)(td_ir *, const td_intrinsic *, const td_operand *);

struct td_intrinsic {
  const char *name;
  td_intrinsic_builder update; // for a reduction, it combines with what the result holds
  td_intrinsic_builder reset;  // you may set it: stores a reduction's start values
  const void *context;         // yours, for those two
  td_exprs axes, reduce_axes;
  td_exprs accesses; // one for each operand
  td_expr value;     // what the innermost statement stores at accesses[0]
  td_expr identity;  // of a reduction
};

// `computation` says what one step computes, from placeholders that are each read once, at plain
// axes. Its inputs are in the order of their first use. Set a tensor's `buffer.scope` to demand
// that memory.
td_intrinsic *td_declare_intrinsic(const td_te *computation, td_intrinsic_builder update);
// Whether the operand at `position` lies in row-major order, with no gaps.
bool td_operand_is_dense(const td_intrinsic *intrinsic, const td_operand *operands,
                         size_t position);
// `lanes` consecutive elements, from the operand's first.
td_expr td_load_operand(td_ir *ir, const td_operand *operand, int lanes);

// result[j] += sum over k of int32(inputs[k]) * int32(weights[j, k]), exactly, for j below `lanes`
// and k below `group`. All three are consecutive in memory.
typedef struct {
  int lanes, group;
  td_dtype input, weight; // int8, uint8 or int16
  bool inputs_per_lane;   // inputs[j, k] instead
} td_dot_shape;

// Any shape works on any CPU, with the best instructions that it has.
const td_intrinsic *td_dot_intrinsic(td_ir *ir, td_dot_shape shape);
// The shape that is one instruction.
td_dot_shape td_native_dot(const td_target *target);

// ---- Schedules
// A schedule says in which loops and where tensors are computed. It changes no arithmetic beyond
// the order of a reduction.

// Private, down to td_stage.
typedef struct {
  bool is_fuse;
  td_expr whole, outer, inner;
  int64_t factor;
  bool counts_parts, reduces;
} td_relation;
typedef struct {
  const char *name;
  int64_t value;
  const char *origin;
  const struct td_intrinsic *intrinsic, *const *candidates;
} td_note;
typedef struct {
  td_expr axis;
  td_loop_kind kind;
  bool reduces;
  const td_intrinsic *intrinsic;
  TD_LIST(td_note) pragmas;
} td_leaf;
typedef struct {
  const td_te *tensor;
  td_expr axis;
  int64_t distance;
} td_lookahead;
typedef struct {
  int64_t factor, offset;
} td_alignment;

// One computed tensor in a schedule, or the values of one reducer.
typedef struct td_stage {
  td_te *te;
  // At first these are the tensor's. Caches and td_rfactor change them, and leave the tensor alone.
  td_exprs bodies, reduce_axes, reduce_extents;
  bool is_output;
  // The rest is private.
  TD_LIST(td_relation) relations;
  TD_LIST(td_leaf) leaves;
  enum { TD_AT_ROOT, TD_INLINE, TD_ATTACHED } location;
  const struct td_stage *parent;
  td_expr parent_axis;
  TD_LIST(td_lookahead) prefetches;
  const char *scope;
  td_alignment alignments[TD_MAX_RANK];
  bool is_timed, seeks_intrinsics, has_whole_tiles, pairs_rows;
  const td_intrinsic *const *candidates;
} td_stage;

typedef struct {
  td_ir *ir;
  td_tes inputs, outputs;     // the kernel's arguments
  TD_LIST(td_stage *) stages; // each after those it reads
  td_map stage_of;
} td_schedule;

typedef struct {
  td_expr outer, inner;
} td_split_axes;

typedef struct {
  td_split_axes rows, columns;
} td_tile_axes;

// Everything between the inputs and the outputs, each tensor whole and in plain loops.
td_schedule *td_create_schedule(td_ir *ir, td_tes inputs, td_tes outputs);
// NULL for an input. A primitive that is given that NULL keeps it as a mistake.
td_stage *td_stage_of(const td_schedule *schedule, const td_te *te);
// The schedule's loops as text. It can be changed further afterwards.
td_status td_print_schedule(const td_schedule *schedule, const char **out);

// The factor need not divide the extent.
td_split_axes td_split(td_stage *stage, td_expr axis, int64_t factor);
// Into at most `parts` outer iterations, of which only the last may be shorter.
td_split_axes td_split_parts(td_stage *stage, td_expr axis, int64_t parts);
// Splits two axes, and orders them as rows.outer, columns.outer, rows.inner, columns.inner.
td_tile_axes td_tile_loops(td_stage *stage, td_expr rows, td_expr columns, int64_t height,
                           int64_t width);
// The axes must be adjacent loops.
td_expr td_fuse(td_stage *stage, td_expr outer, td_expr inner);
td_expr td_fuse_all(td_stage *stage, size_t count, const td_expr *axes);
// The axes trade places among themselves; the others stay. TD_REORDER(stage, i, j) counts them.
void td_reorder(td_stage *stage, size_t count, const td_expr *axes);

void td_parallel(td_stage *stage, td_expr axis);
void td_vectorize(td_stage *stage, td_expr axis);
void td_unroll(td_stage *stage, td_expr axis);
// `kind` is TD_VIRTUAL_THREAD, or an axis of a GPU's grid. Only a stage at the root takes block
// axes. Stages in "shared" memory may take thread axes too, to compute their part together.
void td_bind(td_stage *stage, td_expr axis, td_loop_kind kind);
// "unroll_and_jam" (iterations), "software_pipeline" (buffers), "prefetch" (iterations ahead),
// "partition" or "read_only". A name with a dot, such as "vta.dma", is left for that back end.
void td_pragma(td_stage *stage, td_expr axis, const char *name, int64_t value);
// Each iteration of `axis` prefetches what it reads of `tensor`, moved on by `distance` elements of
// the tensor's memory. The tensor is an input, or is computed at the root.
void td_prefetch_ahead(td_stage *stage, const td_te *tensor, td_expr axis, int64_t distance);

// Replaces the loops from `axis` inwards. Apart from loops of one iteration, they must be the
// intrinsic's axes: the spatial ones in its order, and the reduction ones too. A partial tile at
// the end of a split stays in loops.
void td_tensorize(td_stage *stage, td_expr axis, const td_intrinsic *intrinsic);
// Uses the first of `candidates`, ended by NULL, that fits each of the stage's loop nests, if any
// does. NULL stands for the integer dot products.
void td_auto_tensorize(td_stage *stage, const td_intrinsic *const *candidates);

// Computes, in each iteration of the parent's loop, just the part that is read there.
void td_compute_at(td_stage *stage, const td_stage *parent, td_expr axis);
void td_compute_inline(td_stage *stage);
void td_compute_root(td_stage *stage);

// The memory that holds the stage's result. "shared" is one copy for all threads of a GPU's block.
// Other names are for back ends; in a CPU's kernel they make no difference.
void td_set_scope(td_stage *stage, const char *scope);
// Pads the stride of one of the tensor's own axes to a multiple of `factor`, plus `offset`.
void td_storage_align(td_stage *stage, td_expr axis, int64_t factor, int64_t offset);
// The kernel measures the time that it spends in the stage, and in those attached to it.
void td_time_stage(td_stage *stage);

// These three return a new stage, at the root. Its loops are `te->axes` and `reduce_axes`.

// A copy of `tensor`, which the readers read instead. With a count of 0, all of its readers do.
td_stage *td_cache_read(td_schedule *schedule, const td_te *tensor, const char *scope, size_t count,
                        td_stage *const *readers);
// Takes over the computation, reduction axes included, and leaves `stage` to copy the result. It
// must come before any step on the stage's loops.
td_stage *td_cache_write(td_schedule *schedule, td_stage *stage, const char *scope);
// Keeps one partial result for each iteration of the reduction loop `axis`, along a new axis at
// `position`. `stage` is left with one reduction axis, which combines them.
td_stage *td_rfactor(td_schedule *schedule, td_stage *stage, td_expr axis, int position);

// ---- Modules

// One built kernel. It does not need the IR that it came from. One thread at a time may use it.
typedef struct td_module td_module;

// `name` is a C identifier. `target` is any for LLVM: "cpu" is this machine, and a module for
// another machine can be exported but not called.
td_status td_build(const td_schedule *schedule, const char *name, const char *target,
                   td_module **out);
// `form` is "loops", "llvm", "asm" or "c". The text lives as long as the IR.
td_status td_build_source(const td_schedule *schedule, const char *name, const char *target,
                          const char *form, const char **out);

// The arguments are the schedule's inputs and then its outputs. Their types and shapes are checked,
// and give the sizes that were left open.
td_status td_module_call(td_module *module, size_t count, const td_tensor *args);
// For parallel loops. The default is the fast cores that this process may use.
td_status td_module_set_threads(td_module *module, int threads);
// What the last call spent in a stage that td_time_stage marked, summed over the threads.
td_status td_module_stage_seconds(const td_module *module, const char *stage, double *out);

td_status td_module_export(const td_module *module, const char *path);
// The file holds native code, so it must be trusted. Damage is detected.
td_status td_module_load(const char *path, td_module **out);
void td_module_free(td_module *module);

// ---- Macros that count their arguments

#ifdef __cplusplus
} // extern "C"

template <typename... Dims> static inline td_shape td_shape_of(Dims... dims) {
  return td_shape{sizeof...(dims), {static_cast<int64_t>(dims)...}};
}
template <typename Result, typename Subject, typename... Exprs>
static inline Result td_with_exprs(Result (*function)(Subject, size_t, const td_expr *),
                                   decltype(Subject()) of, Exprs... exprs) {
  const td_expr all[] = {exprs...};
  return function(of, sizeof...(exprs), all);
}
#define TD_SHAPE(...) td_shape_of(__VA_ARGS__)
#define TD_WITH_EXPRS(function, of, ...) td_with_exprs(function, of, __VA_ARGS__)
#else
#define TD_SHAPE(...)                                                                              \
  ((td_shape){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), {__VA_ARGS__}})
#define TD_WITH_EXPRS(function, of, ...)                                                           \
  function(of, sizeof((td_expr[]){__VA_ARGS__}) / sizeof(td_expr), (td_expr[]){__VA_ARGS__})
#endif

#define TD_AT(te, ...) TD_WITH_EXPRS(td_at_checked, te, __VA_ARGS__)
#define TD_REORDER(stage, ...) TD_WITH_EXPRS(td_reorder, stage, __VA_ARGS__)

#if !defined(__cplusplus) && !defined(TD_NO_DEPRECATED)
#include "te_deprecated.h"
#endif
