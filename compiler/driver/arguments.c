#include "compiler/driver/arguments.h"

#include <string.h>

// The last '=' divides them, since a name may hold any character.
static td_status find_input(td_arena *arena, const td_ports *ports, const char *word, size_t *index,
                            const char **rest) {
  const char *equals = strrchr(word, '=');
  if (!equals) return td_fail(TD_INVALID, "\"%s\" must start with an input's name and =", word);
  *rest = equals + 1;
  return td_find_port(ports, "input", td_arena_strndup(arena, word, (size_t)(equals - word)),
                      index);
}

static td_status bind_shape(const td_port *port, const char *text, td_tensor *input) {
  TD_TRY(td_shape_parse(text, &input->shape));
  return td_port_check_shape(port, &input->shape);
}

static td_status bind_value(td_arena *arena, const char *text, td_tensor *input) {
  TD_TRY(td_arena_alloc_data(arena, td_tensor_bytes(input), &input->data));
  int64_t count = 0, needed = td_shape_elements(&input->shape);
  char *rest = NULL;
  for (char *item = strtok_r(td_arena_strdup(arena, text), ",", &rest); item;
       item = strtok_r(NULL, ",", &rest), count++) {
    td_scalar value;
    if (!(td_is_float(input->type) ? td_parse_real(item, &value.real)
                                   : td_parse_int(item, &value.integer)))
      return td_fail(TD_INVALID, "\"%s\" is not a value of type %s", item,
                     td_dtype_name(input->type));
    if (count < needed) td_store_scalar(input->type, input->data, count, value);
  }
  return count == needed ? TD_OK
                         : td_fail(TD_INVALID, "%lld values are given for the shape %s",
                                   (long long)count, td_shape_format(&input->shape).text);
}

// For each input, what follows the = in each of the words that name it.
static td_status sort_by_input(td_arena *arena, const td_ports *ports, const td_words *words,
                               td_words **out, size_t *most) {
  *out = TD_NEW_ARRAY(arena, td_words, ports->count);
  for (size_t i = 0; i < words->count; i++) {
    size_t index = 0;
    const char *text = NULL;
    TD_TRY(find_input(arena, ports, words->items[i], &index, &text));
    TD_PUSH(arena, &(*out)[index], text);
    if ((*out)[index].count > *most) *most = (*out)[index].count;
  }
  return TD_OK;
}

// Gives NULL if there are none.
static td_status choose(const td_words *texts, const char *option, size_t set, size_t set_count,
                        const char **out) {
  *out = texts->count ? texts->items[set % texts->count] : NULL;
  if (texts->count <= 1 || texts->count == set_count) return TD_OK;
  return td_fail(TD_INVALID,
                 "it has %zu of %s, but there are %zu sets: give it one, or one for each",
                 texts->count, option, set_count);
}

static td_status bind_input(td_arena *arena, const td_port *port, const td_words *shapes,
                            const td_words *values, size_t set, size_t set_count, td_tensor *out) {
  const char *shape, *value;
  TD_TRY(choose(shapes, "--shape", set, set_count, &shape));
  TD_TRY(choose(values, "--value", set, set_count, &value));
  *out = td_port_usual_tensor(port);
  if (shape) TD_TRY(bind_shape(port, shape, out));
  if (!td_shape_is_static(&out->shape))
    return value ? td_fail(TD_INVALID, "it has free dimensions, %s, so --value needs a --shape too",
                           td_shape_format(&out->shape).text)
                 : TD_OK;
  TD_TRY(td_check_size(out->type, &out->shape));
  return value ? bind_value(arena, value, out) : TD_OK;
}

static bool is_listed(const td_signatures *list, const td_tensor *signature, size_t count) {
  for (size_t i = 0; i < list->count; i++)
    if (td_signatures_are_equal(list->items[i], signature, count)) return true;
  return false;
}

td_status td_read_signatures(td_arena *arena, td_description *model, const td_words *shapes,
                             const td_words *values, td_signatures *out) {
  const td_ports *ports = &model->inputs;
  td_words *shapes_of, *values_of;
  size_t set_count = td_description_has_usual_shapes(model);
  TD_TRY(sort_by_input(arena, ports, shapes, &shapes_of, &set_count));
  TD_TRY(sort_by_input(arena, ports, values, &values_of, &set_count));
  for (size_t i = 0; i < ports->count; i++)
    ports->items[i].decides_shapes |= ports->items[i].may_decide && values_of[i].count;
  *out = (td_signatures){0};
  for (size_t set = 0; set < set_count; set++) {
    td_tensor *inputs = TD_NEW_ARRAY(arena, td_tensor, ports->count);
    for (size_t i = 0; i < ports->count; i++) {
      const td_port *port = &ports->items[i];
      TD_TRY(td_context(
          bind_input(arena, port, &shapes_of[i], &values_of[i], set, set_count, &inputs[i]),
          "input \"%s\"", port->tensor.name));
      if (!port->decides_shapes) inputs[i].data = NULL;
    }
    if (!is_listed(out, inputs, ports->count)) TD_PUSH(arena, out, inputs);
  }
  return TD_OK;
}
