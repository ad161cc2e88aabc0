// Each tensor has room for its largest shape, and lies densely at the start of that. A variable
// has memory of its own, and keeps its shape in an array. Formulas are the array `size`.
#include "compiler/codegen/c_steps.h"

#include <inttypes.h>

#include "base/memory.h"
#include "compiler/codegen/c_emitter.h"
#include "graph-runtime/epochs.h"
#include "graph-runtime/run.h"

#define TEXT(...) td_arena_printf(self->steps->arena, __VA_ARGS__)

typedef struct {
  const td_c_steps *steps;
  const td_plan *plan;
  td_text *out;
  td_epochs epochs;
  size_t epoch;
} writer;

static const char *address_of(const writer *self, size_t entry) {
  return self->steps->addresses[entry];
}

static const char *quoted(const writer *self, const char *text) {
  return td_c_string(self->steps->arena, text);
}

static const char *extent_of(const writer *self, size_t id, int axis) {
  const td_plan_entry *entry = &self->plan->entries.items[id];
  if (entry->shape.dims[axis] != TD_FREE_DIM) return TEXT("%" PRId64, entry->shape.dims[axis]);
  return entry->extents ? TEXT("size[%zu]", entry->extents[axis]) : TEXT("shape_%zu[%d]", id, axis);
}

static bool is_fixed(const writer *self, size_t entry) {
  return td_shape_is_static(&self->plan->entries.items[entry].shape);
}

static const char *bytes_of(const writer *self, size_t id) {
  const td_plan_entry *entry = &self->plan->entries.items[id];
  if (is_fixed(self, id)) return TEXT("%zu", td_entry_bytes(self->plan, id));
  const char *bytes = TEXT("(size_t)%zu", td_dtype_bytes(entry->type));
  for (int i = 0; i < entry->shape.rank; i++)
    bytes = TEXT("%s * %s", bytes, extent_of(self, id, i));
  return bytes;
}

static const char *formula_text(const writer *self, td_formula formula, const char *symbol) {
  static const char *const helpers[] = {
      [TD_FORMULA_DIV] = "div", [TD_FORMULA_MIN] = "min", [TD_FORMULA_MAX] = "max"};
  if (formula.kind == TD_FORMULA_NUMBER)
    return td_c_literal(self->steps->arena, TD_I64, (td_scalar){formula.a});
  if (formula.kind == TD_FORMULA_SYMBOL)
    return TEXT("td_max_int64_t(-%" PRId64 ", td_min_int64_t(%s, %" PRId64 "))", TD_MAX_SIZE,
                symbol, TD_MAX_SIZE);
  if (formula.kind >= TD_FORMULA_DIV)
    return TEXT("td_%s_int64_t(size[%" PRId64 "], size[%" PRId64 "])", helpers[formula.kind],
                formula.a, formula.b);
  // It may wrap before a guard has refused the symbol.
  return TEXT("(int64_t)((uint64_t)size[%" PRId64 "] %c (uint64_t)size[%" PRId64 "])", formula.a,
              formula.kind == TD_FORMULA_ADD ? '+' : '*', formula.b);
}

static void write_guard(const writer *self, const td_plan_guard *guard) {
  td_text_printf(self->out, "  if (size[%zu] %s size[%zu]", guard->left,
                 guard->relation == TD_MUST_NOT_EXCEED ? ">" : "!=", guard->right);
  if (guard->relation == TD_MUST_BROADCAST)
    td_text_printf(self->out, " && size[%zu] != 1 && size[%zu] != 1", guard->left, guard->right);
  td_text_printf(self->out, ") return %s;\n",
                 quoted(self, TEXT("node \"%s\": a size that the data decides does not fit",
                                   guard->origin ? guard->origin : "")));
}

static void begin_epoch(writer *self, const char *symbol) {
  const td_epoch *epoch = &self->epochs.all.items[self->epoch++];
  for (size_t i = 0; i < epoch->formulas.count; i++)
    td_text_printf(
        self->out, "  size[%zu] = %s;\n", epoch->formulas.items[i],
        formula_text(self, self->plan->formulas.items[epoch->formulas.items[i]], symbol));
  for (size_t i = 0; i < epoch->guards.count; i++) write_guard(self, epoch->guards.items[i]);
}

static void write_bind(writer *self, const td_plan_node *node) {
  begin_epoch(self, !node->inputs.count ? "0"
                    : node->binds_extent
                        ? extent_of(self, node->inputs.items[0], (int)node->axis)
                        : TEXT("*(const int64_t *)%s", address_of(self, node->inputs.items[0])));
}

static void write_unless(const writer *self, size_t entry, const char *statement) {
  td_text_printf(self->out, "  if (!*(const uint8_t *)%s) %s;\n", address_of(self, entry),
                 statement);
}

static void write_requirement(writer *self, const td_plan_node *node) {
  write_unless(self, node->inputs.items[0], TEXT("return %s", quoted(self, node->name)));
}

static void write_jump(writer *self, const td_plan_node *node) {
  if (&self->plan->nodes.items[node->target] <= node)
    td_text_printf(self->out, "  if (++rounds > %d) return %s;\n", TD_DEFAULT_MAX_ITERATIONS,
                   quoted(self, TEXT("node \"%s\": the loop has not ended", node->name)));
  const char *jump = TEXT("goto node_%zu", node->target);
  if (node->inputs.count) write_unless(self, node->inputs.items[0], jump);
  else td_text_printf(self->out, "  %s;\n", jump);
}

static void write_copy(const writer *self, const char *to, const char *from, const char *bytes) {
  td_text_printf(self->out, "  memcpy(%s, %s, %s);\n", to, from, bytes);
}

// By way of the scratch memory, since a loop may swap its values.
static void write_assignment(writer *self, const td_plan_node *node) {
  size_t count = node->inputs.count / 2;
  for (size_t half = 0; half < 2; half++)
    for (size_t i = 0, offset = 0; i < count; i++) {
      size_t value = node->inputs.items[i], variable = node->inputs.items[count + i];
      const char *kept = TEXT("%s + %zu", self->steps->scratch, offset);
      for (int axis = 0;
           !is_fixed(self, variable) && axis < self->plan->entries.items[value].shape.rank; axis++)
        td_text_printf(self->out, "  %s_%zu[%d] = %s;\n", half ? "shape" : "next", variable, axis,
                       half ? TEXT("next_%zu[%d]", variable, axis) : extent_of(self, value, axis));
      if (half) write_copy(self, address_of(self, variable), kept, bytes_of(self, variable));
      else write_copy(self, kept, address_of(self, value), bytes_of(self, value));
      offset += td_entry_bytes(self->steps->largest, value);
    }
}

static void write_append(writer *self, const td_plan_node *node) {
  const size_t *parts = node->inputs.items;
  const char *list = address_of(self, node->first_output), *kept = bytes_of(self, parts[0]);
  write_copy(self, list, address_of(self, parts[0]), kept);
  write_copy(self, TEXT("(char *)%s + %s", list, kept), address_of(self, parts[1]),
             bytes_of(self, parts[1]));
}

static void write_seed(writer *self, const td_plan_node *node) {
  td_text_printf(self->out,
                 "  {\n    static uint64_t seed = %zu;\n"
                 "    *(uint64_t *)%s = seed += UINT64_C(0x9e3779b97f4a7c15);\n  }\n",
                 node->first_output, address_of(self, node->first_output));
}

static void write_call(const writer *self, const td_plan_node *node) {
  td_text_printf(self->out, "  // %s\n  ", quoted(self, node->name));
  if (!is_fixed(self, node->first_output))
    td_text_printf(self->out, "if (%s != 0) ", bytes_of(self, node->first_output));
  td_text_printf(self->out, "%s(", node->function);
  for (size_t i = 0; i < node->inputs.count; i++)
    td_text_printf(self->out, "%s, ", address_of(self, node->inputs.items[i]));
  for (size_t i = 0; i < node->output_count; i++)
    td_text_printf(self->out, "%s, ", address_of(self, node->first_output + i));
  for (size_t i = 0; i < node->sizes.count; i++)
    td_text_printf(self->out, "size[%zu], ", node->sizes.items[i]);
  td_text_printf(self->out, "%s);\n", self->steps->scratch);
}

static void write_node(writer *self, const td_plan_node *node) {
  static const struct {
    const char *function;
    void (*write)(writer *, const td_plan_node *);
  } built_in[] = {{TD_NOP},
                  {TD_VARIABLE},
                  {TD_BIND, write_bind},
                  {TD_REQUIRE, write_requirement},
                  {TD_JUMP, write_jump},
                  {TD_ASSIGN, write_assignment},
                  {TD_APPEND, write_append},
                  {TD_SEED, write_seed}};
  size_t row = 0;
  while (row < TD_COUNT(built_in) && !td_node_is(node, built_in[row].function)) row++;
  if (row < TD_COUNT(built_in) && built_in[row].write) built_in[row].write(self, node);
  if (row == TD_COUNT(built_in) && node->function) write_call(self, node);
}

// The caller's output has the largest shape, so the rows are spread out in it.
static void write_free_result(const writer *self, size_t head) {
  size_t entry = self->plan->outputs.items[head].entry;
  const td_plan_entry *largest = &self->steps->largest->entries.items[entry];
  const char *place = "0";
  td_text_printf(self->out, "  {\n    const char *from = %s;\n", address_of(self, entry));
  for (int i = 0; i < largest->shape.rank; i++)
    if (self->steps->lengths[head][i])
      td_text_printf(self->out, "    *%s = %s;\n", self->steps->lengths[head][i],
                     extent_of(self, entry, i));
  for (int i = 0; i < largest->shape.rank; i++) {
    td_text_printf(self->out, "    for (int64_t i%d = 0; i%d < %s; i%d++)\n", i, i,
                   extent_of(self, entry, i), i);
    place = TEXT("(%s) * %" PRId64 " + i%d", place, largest->shape.dims[i], i);
  }
  size_t bytes = td_dtype_bytes(largest->type);
  td_text_printf(self->out, "      memcpy(%s + %s, from, %zu), from += %zu;\n  }\n",
                 self->steps->outputs[head], place, bytes, bytes);
}

static void write_head(const writer *self, size_t index) {
  const td_plan_output *head = &self->plan->outputs.items[index];
  const char *output = self->steps->outputs[index], *address = address_of(self, head->entry);
  if (!output) write_unless(self, head->entry, TEXT("return %s", quoted(self, head->name)));
  else if (!is_fixed(self, head->entry)) write_free_result(self, index);
  else if (address != output) write_copy(self, output, address, bytes_of(self, head->entry));
}

static void write_declarations(const writer *self, bool *is_target) {
  const td_plan *plan = self->plan;
  if (td_plan_has_formulas(plan))
    td_text_printf(self->out,
                   "  int64_t size[%zu] = {0}, rounds = 0;\n  (void)size, (void)rounds;\n",
                   plan->formulas.count);
  for (size_t i = 0; i < plan->nodes.count; i++) {
    const td_plan_node *node = &plan->nodes.items[i];
    size_t entry = node->first_output;
    if (td_node_is(node, TD_JUMP)) is_target[node->target] = true;
    if (!td_node_is(node, TD_VARIABLE) || is_fixed(self, entry)) continue;
    int rank = plan->entries.items[entry].shape.rank;
    td_text_printf(self->out, "  int64_t shape_%zu[%d] = {0}, next_%zu[%d];\n", entry, rank, entry,
                   rank);
  }
}

td_status td_c_write_steps(const td_c_steps *steps, td_text *out) {
  const td_plan *plan = steps->plan;
  writer self = {steps, plan, out};
  bool *is_target = TD_NEW_ARRAY(steps->arena, bool, plan->nodes.count + 1);
  TD_TRY(td_sort_into_epochs(steps->arena, plan, &(td_tensors){0}, &self.epochs));
  write_declarations(&self, is_target);
  begin_epoch(&self, "0");
  for (size_t i = 0; i <= plan->nodes.count; i++) {
    if (is_target[i]) td_text_printf(out, "node_%zu:;\n", i);
    if (i < plan->nodes.count) write_node(&self, &plan->nodes.items[i]);
  }
  for (size_t i = 0; i < plan->outputs.count; i++) write_head(&self, i);
  return TD_OK;
}
