#include "compiler/pictures/family.h"

#include <string.h>

#include "base/memory.h"

static const td_variant_of_family *variant_at(size_t index) {
  static const td_variant_of_family *const tables[] = {td_classifiers, td_yolo_variants,
                                                       td_ssd_variants, td_detr_variants};
  for (size_t i = 0; i < TD_COUNT(tables); i++)
    for (const td_variant_of_family *row = tables[i]; row->name; row++)
      if (!index--) return row;
  return NULL;
}

static bool has_alias(const td_variant_of_family *variant, const char *task) {
  return variant->alias && td_streq(variant->alias, task);
}

static bool serves(const td_variant_of_family *variant, const char *task) {
  return td_streq(variant->family, task) || has_alias(variant, task);
}

const td_variant_of_family *td_usual_variant(const char *task) {
  const td_variant_of_family *row;
  for (size_t i = 0; !serves(row = variant_at(i), task);) i++;
  return row;
}

static void list_outputs(const td_head *head, td_text *out) {
  for (size_t i = 0; i < head->outputs.count; i++)
    td_text_printf(out, "%s%s %s", i ? ", " : "", head->outputs.items[i].name,
                   td_dims_format(&head->outputs.items[i].value->shape).text);
}

static td_status misfit(const td_head *head, const char *task, td_likeness best) {
  td_text text = {0};
  td_text_printf(&text, "%s does not fit the model's outputs (", task);
  list_outputs(head, &text);
  td_text_puts(&text, best ? "): use " : "), and no other family does");
  const td_variant_of_family *row, *listed = NULL;
  for (size_t i = 0; best && (row = variant_at(i)); i++) {
    if (row->likeness(head) != best || (listed && td_streq(listed->family, row->family))) continue;
    td_text_printf(&text, "%s%s", listed ? " or " : "", row->family);
    listed = row;
  }
  td_status status = td_fail(TD_INVALID, "%s", text.data);
  td_text_free(&text);
  return status;
}

// Shapes can be read in several ways, and a wrong way gives boxes that only look plausible. So the
// task must fit as well as any other does.
td_status td_choose_variant(const td_head *head, const char *task,
                            const td_variant_of_family **out) {
  td_likeness best = TD_MISFIT, own = TD_MISFIT;
  const td_variant_of_family *row;
  for (size_t i = 0; (row = variant_at(i)); i++) {
    td_likeness likeness = row->likeness(head);
    if (likeness > best) best = likeness;
    if (likeness <= own || !serves(row, task)) continue;
    own = likeness;
    *out = row;
  }
  return own && (own == best || has_alias(*out, task)) ? TD_OK : misfit(head, task, best);
}

td_value td_head_tensor(const td_head *head, size_t index, int rank) {
  if (index >= head->outputs.count) return NULL;
  td_value x = head->outputs.items[index].value;
  while (x->shape.rank > rank && td_size_is(x->shape.dims[0], 1))
    x = td_drop_axis(head->graph, x, 0);
  return x->shape.rank == rank ? x : NULL;
}

td_value td_head_matrix(const td_head *head, size_t index) {
  td_value x = td_head_tensor(head, index, 2);
  return x && head->outputs.items[index].value->shape.rank == 3 ? x : NULL;
}

size_t td_head_find(const td_head *head, const char *part_of_name) {
  size_t i = 0;
  while (i < head->outputs.count && !strcasestr(head->outputs.items[i].name, part_of_name)) i++;
  return i;
}

int64_t td_fixed_extent(td_value x, int axis) {
  return td_size_is_fixed(x->shape.dims[axis]) ? td_size_value(x->shape.dims[axis]) : -1;
}

td_value td_columns(td_graph *graph, td_value matrix, int64_t begin, int64_t end) {
  return td_slice(graph, matrix, 1, TD_SIZE(begin), TD_SIZE(end));
}

td_value td_column(td_graph *graph, td_value matrix, int64_t position) {
  return td_flatten(graph, td_columns(graph, matrix, position, position + 1));
}

td_value td_corners_of(td_graph *graph, td_value centred) {
  td_value centres = td_columns(graph, centred, 0, 2),
           halves = td_scaled(graph, td_columns(graph, centred, 2, 4), 0.5);
  return td_concatenate(
      graph, TD_VALUES(td_minus(graph, centres, halves), td_plus(graph, centres, halves)), 1);
}

td_value td_as_shares(const td_head *head, td_value corners) {
  td_graph *graph = head->graph;
  td_size sides[] = {head->width, head->height, head->width, head->height};
  return td_over(graph, corners, td_cast_to(graph, td_size_vector(graph, 4, sides), TD_F32));
}

td_candidates td_best_classes(td_graph *graph, td_value scores, int axis, td_value boxes) {
  td_attrs along = TD_ATTRS(TD_INT("axis", axis));
  return (td_candidates){td_apply(graph, "max", TD_VALUES(scores), along),
                         td_apply(graph, "argmax", TD_VALUES(scores), along), boxes,
                         td_fixed_extent(scores, axis)};
}

td_candidates td_classes_and_scores(td_graph *graph, td_value usual_classes, td_value usual_scores,
                                    td_value boxes) {
  td_value is_whole =
      td_binary_op(graph, "equal", usual_classes, td_unary_op(graph, "floor", usual_classes));
  td_value is_usual = td_unary_op(graph, "all", is_whole);
  return (td_candidates){
      td_where(graph, is_usual, usual_scores, usual_classes),
      td_cast_to(graph, td_where(graph, is_usual, usual_classes, usual_scores), TD_I32), boxes};
}
