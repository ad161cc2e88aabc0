// A compiled model's graph: which kernels run, in what order, where, and on which memory. On disk
// it is TVM's graph executor JSON with a few more keys (docs/formats.md).
#pragma once

#include "graph-runtime/formulas.h"

typedef TD_LIST(size_t) td_entry_ids;

// One tensor. Entries with the same storage share a buffer, if they are in the same memory. A plan
// with formulas leaves storages and offsets to its runs.
typedef struct {
  td_dtype type;
  td_shape shape;
  size_t storage, offset;
  // NULL, or a formula for each axis, which counts where the shape has TD_FREE_DIM. Inputs and
  // variables need none: they take the shapes that they are given.
  const size_t *extents;
} td_plan_entry;

typedef struct {
  const char *name;
  const char *function; // NULL for an input or a weight
  td_entry_ids inputs;
  size_t first_output, output_count;
  size_t scratch_bytes, thread_scratch_bytes;
  int64_t flops;
  const char *device;   // where it runs and its outputs live; NULL is the CPU
  const char *reason;   // why it is not on the target's device, if it is not
  bool flattens;        // the kernel takes every tensor as a vector
  td_formula_ids sizes; // the kernel's second argument
  size_t scratch_formula, thread_scratch_formula, flops_formula; // unless 0, these count instead
  size_t terms_formula; // the bytes that a reduction goes through, if the data decides them
  size_t target;        // of a jump
  bool binds_extent;    // of a bind: its symbol is the input's extent along `axis`, not its value
  size_t axis;
  size_t moved_axis; // of an input that has the model's axis of this number first
} td_plan_node;

// Only results are shown to the caller, and they come first.
typedef enum {
  TD_HEAD_RESULT,
  TD_HEAD_LENGTH,      // an int64: the true extent of `axis` in the result called `name`
  TD_HEAD_REQUIREMENT, // a bool: if it is false, the run fails with `name` as the message
} td_head_role;

typedef struct {
  const char *name;
  size_t entry;
  td_head_role role;
  int axis;
} td_plan_output;

typedef struct {
  TD_LIST(td_plan_node) nodes;
  TD_LIST(td_plan_entry) entries;
  TD_LIST(td_plan_output) outputs;
  td_formulas formulas;
  td_plan_guards guards; // within an epoch, they are checked in this order
} td_plan;

// The function of a node whose output is already in place, as that of a reshape is.
#define TD_NOP "__nop"
// The function of a node that brings its input to its own device.
#define TD_COPY "__copy"
// Writes an int64 that is different each time.
#define TD_SEED "__seed"
// The rest need a plan with formulas. This one begins an epoch, whose symbol is its input, if any.
#define TD_BIND "__bind"
// Fails the run, with its name as the message, unless its input is true.
#define TD_REQUIRE "__require"
// Goes on at the node `target`, unless it has an input that is true.
#define TD_JUMP "__jump"
// Its output has no value until one is assigned.
#define TD_VARIABLE "__variable"
// The first half of its inputs become the values of the second half, which are variables.
#define TD_ASSIGN "__assign"
// Its first input's bytes and then its second's. A chain of these takes linear time.
#define TD_APPEND "__append"

bool td_node_is(const td_plan_node *node, const char *function);
const td_plan_node *td_producer_of(const td_plan *plan, size_t entry);
static inline bool td_plan_has_formulas(const td_plan *plan) { return plan->formulas.count; }

// Whether the text starts as a graph of either form does.
bool td_is_graph_json(td_bytes text);
td_status td_plan_parse(td_arena *arena, td_bytes text, td_plan *out);
void td_plan_print(const td_plan *plan, td_text *out);

td_tensor td_entry_tensor(const td_plan *plan, size_t entry, const char *name);
// 0 if its shape is not fixed.
size_t td_entry_bytes(const td_plan *plan, size_t entry);

// TVM's [node, output, version], as both of its graph forms write a reference.
td_status td_json_as_reference(const cJSON *json, size_t node_count, size_t *node, size_t *output);
cJSON *td_json_new_reference(size_t node, size_t output);
// The names in a graph's "output_names", or else output_0, output_1 and so on.
td_status td_json_output_name(td_arena *arena, const cJSON *graph, size_t index, const char **out);
