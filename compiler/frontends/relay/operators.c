#include "compiler/frontends/relay/operators.h"

#include "base/memory.h"
#include "base/text.h"
#include "compiler/frontends/relay/call.h"
#include "compiler/frontends/relay/unread.h"

static const td_relay_op *find_row(const char *name) {
  static const td_relay_op *const tables[] = {td_relay_tensor_ops, td_relay_layer_ops};
  for (size_t i = 0; i < TD_COUNT(tables); i++)
    for (const td_relay_op *op = tables[i]; op->name; op++)
      if (td_streq(op->name, name)) return op;
  return NULL;
}

bool td_is_relay_operator(const char *name) { return find_row(name) || td_find_op(name); }

bool td_relay_gives_tuple(const char *name) {
  return td_streq(name, "split") || td_streq(name, "nn.batch_norm") || td_streq(name, "nn.dropout");
}

static td_value build(const td_relay_call *call) {
  const td_relay_op *op = call->op;
  size_t given = call->operands.count;
  if (given < op->operands || (given > op->operands && !op->takes_more_operands))
    return td_relay_fail(call, "it takes %zu operands, not %zu", op->operands, given);
  return op->build ? op->build(call) : td_apply(call->graph, op->core, call->operands, call->attrs);
}

td_values td_relay_apply(td_graph *graph, const char *name, td_values operands, td_attrs attrs,
                         td_attrs implied) {
  td_values results = {0};
  td_attrs watched = td_watch_attrs(graph->arena, attrs);
  td_relay_call call = {graph,
                        find_row(name),
                        operands,
                        operands.count ? operands.items[0] : NULL,
                        td_attrs_with(graph->arena, &watched, implied),
                        &results};
  td_value last = call.op ? build(&call) : td_apply(graph, name, operands, call.attrs);
  td_refuse_unread_attrs(graph, name, watched);
  TD_PUSH(graph->arena, &results, last);
  return results;
}

void td_check_stated_type(td_graph *graph, const char *source, td_value value,
                          const td_tensor *stated) {
  bool fits = td_dtype_equal(value->type, stated->type) && value->shape.rank == stated->shape.rank;
  for (int i = 0; fits && i < stated->shape.rank; i++)
    fits = stated->shape.dims[i] == TD_FREE_DIM ||
           td_require_equal(value->shape.dims[i], stated->shape.dims[i]);
  if (fits) return;
  td_graph_fail(graph, TD_INVALID, "%s gives %s%s, but the file states %s%s", source,
                td_dtype_name(value->type), td_dims_format(&value->shape).text,
                td_dtype_name(stated->type), td_shape_format(&stated->shape).text);
}

td_value td_relay_fail(const td_relay_call *call, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_graph_check(call->graph, td_context(td_vfail(TD_INVALID, format, args), "%s", call->op->name));
  va_end(args);
  return td_graph_fail(call->graph, TD_INVALID, "it failed");
}

td_attr td_relay_ints(const td_relay_call *call, const char *name) {
  const td_attr *attr = td_find_attr(&call->attrs, name);
  if (attr && !attr->ints) td_relay_fail(call, "%s must be integers", name);
  return attr && attr->ints ? *attr : (td_attr){0};
}

td_shape td_relay_shape(const td_relay_call *call, const char *name) {
  td_attr list = td_relay_ints(call, name);
  td_shape shape = {0};
  if (list.count > TD_MAX_RANK) td_relay_fail(call, "%s has too many items", name);
  for (; shape.rank < TD_MAX_RANK && (size_t)shape.rank < list.count; shape.rank++)
    shape.dims[shape.rank] = list.ints[shape.rank];
  return shape;
}

int64_t td_relay_int(const td_relay_call *call, const char *name, int64_t otherwise) {
  td_attr list = td_relay_ints(call, name);
  if (list.count > 1) td_relay_fail(call, "%s must be one integer", name);
  return list.count ? list.ints[0] : otherwise;
}

double td_relay_real(const td_relay_call *call, const char *name, double otherwise) {
  const td_attr *attr = td_find_attr(&call->attrs, name);
  if (!attr) return otherwise;
  if (attr->count == 1 && !attr->text) return attr->reals ? attr->reals[0] : (double)attr->ints[0];
  td_relay_fail(call, "%s must be a number", name);
  return otherwise;
}

const char *td_relay_text(const td_relay_call *call, const char *name, const char *otherwise) {
  const td_attr *attr = td_find_attr(&call->attrs, name);
  if (attr && !attr->text) td_relay_fail(call, "%s must be a string", name);
  return attr && attr->text ? attr->text : otherwise;
}

bool td_relay_is_second(const td_relay_call *call, const char *name, const char *first,
                        const char *second) {
  const char *text = td_relay_text(call, name, first);
  if (!td_streq(text, first) && !td_streq(text, second))
    td_relay_fail(call, "%s cannot be %s", name, text);
  return td_streq(text, second);
}

td_dtype td_relay_dtype(const td_relay_call *call, td_dtype otherwise) {
  const char *name = td_relay_text(call, "dtype", NULL);
  td_dtype type = otherwise;
  if (!name || td_dtype_parse_in(TD_NAMING_TVM, name, &type)) return type;
  td_relay_fail(call, "the type %s is not supported", name);
  return otherwise;
}

int td_relay_axis(const td_relay_call *call, int64_t axis) {
  int rank = call->x->shape.rank;
  if (axis >= -rank && axis < rank) return (int)(axis < 0 ? axis + rank : axis);
  td_relay_fail(call, "there is no axis %lld in %s", (long long)axis,
                td_dims_format(&call->x->shape).text);
  return 0;
}
