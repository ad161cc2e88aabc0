#include "tests/unit/support/graph_text.h"

#include <stdlib.h>

#include "compiler/graph/print.h"
#include "compiler/graph/size_values.h"

enum { MAX_INPUTS = 64, LIKELY_EXTENT = 64 };

typedef struct {
  const char *at;
  td_text_sizes *sizes;
  td_tensor *inputs; // NULL where the letters are free
  td_graph *graph;
  td_map names;
  uint64_t seed;
  bool is_in_attr;
} parser;

static td_value read_value(parser *self, const char *word);

static bool take(parser *self, char wanted) {
  self->at += strspn(self->at, " ");
  return *self->at == wanted && ++self->at;
}

static const char *read_word(parser *self) {
  self->at += strspn(self->at, " ");
  size_t length = strcspn(self->at, "()[],;= ");
  ck_assert_msg(length, "a word is missing before \"%s\"", self->at);
  self->at += length;
  return td_arena_strndup(td_test_arena(), self->at - length, length);
}

static td_size read_size(parser *self, const char *word) {
  bool was_in_attr = self->is_in_attr;
  self->is_in_attr = true;
  td_size size = td_test_size_of(self->graph, read_value(self, word), self->inputs);
  self->is_in_attr = was_in_attr;
  return size;
}

static td_attr read_attr(parser *self, const char *name) {
  TD_LIST(const char *) items = {0};
  td_sizes sizes = {0};
  bool is_list = take(self, '['), has_sizes = false;
  do {
    const char *word = read_word(self);
    bool is_size = *self->at == '(' || td_map_get_name(&self->names, word);
    has_sizes |= is_size;
    TD_PUSH(td_test_arena(), &items, word);
    TD_PUSH(td_test_arena(), &sizes,
            is_size ? read_size(self, word) : TD_SIZE(strtoll(word, NULL, 10)));
  } while (is_list && take(self, ','));
  ck_assert(!is_list || take(self, ']'));
  td_attr attr = TD_SIZES(name, sizes.count, sizes.items);
  if (!has_sizes)
    ck_assert_ok(td_attr_from_texts(td_test_arena(), name, items.count, items.items, &attr));
  return attr;
}

static td_size read_dimension(parser *self, const char *word, const char *input, int axis) {
  if (!strchr("nmk", *word)) return TD_SIZE(strtoll(word, NULL, 10));
  int64_t *value = *word == 'n'   ? &self->sizes->n
                   : *word == 'm' ? &self->sizes->m
                                  : &self->sizes->k;
  td_size size = TD_SIZE(*value);
  if (!self->inputs) {
    *value = 1;
    size = td_input_symbol(td_symbols_in(self->graph), input, self->graph->inputs.count, axis,
                           LIKELY_EXTENT);
  }
  if (!td_map_get_name(&self->names, word))
    td_map_put_name(td_test_arena(), &self->names, word, td_size_scalar(self->graph, size));
  return size;
}

static td_value read_leaf(parser *self, bool is_input) {
  size_t index = self->graph->inputs.count;
  const char *name = td_arena_printf(td_test_arena(), "x%zu", index);
  td_dtype type = TD_F32;
  td_dims shape = {0};
  do {
    const char *word = read_word(self);
    if (take(self, '=')) ck_assert(td_dtype_parse_in(TD_NAMING_TVM, read_word(self), &type));
    else ck_assert_ok(td_dims_append(&shape, read_dimension(self, word, name, shape.rank)));
  } while (take(self, ','));
  ck_assert(take(self, ')') && index < MAX_INPUTS);
  if (is_input && self->inputs)
    self->inputs[index] = td_test_tensor(type, td_shape_of(&shape), index);
  if (is_input) return td_input(self->graph, name, type, shape);
  td_tensor weights = td_test_tensor(type, td_shape_of(&shape), self->seed += 1000003);
  return td_literal(self->graph, &weights);
}

static td_value read_value(parser *self, const char *word) {
  double number;
  if (td_parse_real(word, &number))
    return td_scalar_like(
        self->graph, &(struct td_graph_node){.type = self->is_in_attr ? TD_I64 : TD_F32}, number);
  if (!take(self, '(')) {
    ck_assert_msg(td_map_get_name(&self->names, word), "%s is not defined", word);
    return td_map_get_name(&self->names, word);
  }
  if (td_streq(word, "input") || td_streq(word, "weights"))
    return read_leaf(self, td_streq(word, "input"));
  td_values operands = {0};
  td_attrs attrs = {0};
  do {
    const char *next = read_word(self);
    if (take(self, '=')) TD_PUSH(td_test_arena(), &attrs, read_attr(self, next));
    else TD_PUSH(td_test_arena(), &operands, read_value(self, next));
  } while (take(self, ','));
  ck_assert_msg(take(self, ')'), "\")\" is missing before \"%s\"", self->at);

  self->graph->origin = word;
  return td_apply(self->graph, word, operands, attrs);
}

static td_graph *parse(parser self) {
  td_arena *arena = td_test_arena();
  self.graph = td_arena_copy(arena, &(td_graph){arena}, sizeof(td_graph));
  td_values results = {0};
  do {
    const char *word = read_word(&self);
    if (take(&self, '='))
      td_map_put_name(arena, &self.names, word, read_value(&self, read_word(&self)));
    else TD_PUSH(arena, &results, read_value(&self, word));
  } while (take(&self, ';'));
  ck_assert_str_eq(self.at, "");
  for (size_t i = 0; i < results.count; i++)
    td_add_output(self.graph, td_arena_printf(arena, "y%zu", i), results.items[i]);
  return self.graph;
}

td_graph *td_general_test_graph(const char *text, td_text_sizes *used) {
  td_graph *graph = parse((parser){text, used});
  ck_assert_ok(td_context(td_graph_take_error(graph), "%s", text));
  return graph;
}

td_graph *td_test_graph(const char *text) {
  return td_general_test_graph(text, &(td_text_sizes){0});
}

td_graph_case td_bind_test_graph(const char *text, td_text_sizes sizes) {
  td_tensor *inputs = TD_NEW_ARRAY(td_test_arena(), td_tensor, MAX_INPUTS);
  return (td_graph_case){parse((parser){text, &sizes, inputs}), inputs};
}

const td_tensor *td_test_graph_inputs(const td_graph *graph) {
  td_tensor *inputs = TD_NEW_ARRAY(td_test_arena(), td_tensor, graph->inputs.count);
  for (size_t i = 0; i < graph->inputs.count; i++)
    inputs[i] = td_test_tensor(graph->inputs.items[i]->type,
                               td_shape_of(&graph->inputs.items[i]->shape), i);
  return inputs;
}

const char *td_test_graph_text(const td_graph *graph) {
  td_text text = {0};
  td_print_graph(graph, &text);
  return td_arena_adopt(td_test_arena(), text.data);
}
