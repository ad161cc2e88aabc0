#include "compiler/pictures/wrapper.h"

#include <inttypes.h>
#include <math.h>

#include "compiler/pictures/inputs.h"
#include "compiler/pictures/metadata.h"
#include "compiler/pictures/resizing.h"

typedef struct {
  td_import model;
  td_picture_input input;
  td_picture_facts facts;
  const td_variant_of_family *variant;
  int64_t named_classes;
} wrapper;

static bool spans_zero_to_one(td_dtype type, td_quantization coding) {
  double highest = coding.scale * (double)(td_highest_integer(type) - coding.zero_point);
  return coding.zero_point == td_lowest_integer(type) && fabs(highest - 1) < 0.01;
}

// Quantised probabilities can add up to much less than 1, so their numbers would not tell.
static bool gives_probabilities(td_graph *graph, td_value x) {
  while (td_is_op(x, "reshape") || td_is_op(x, "cast")) x = x->inputs.items[0];
  if (!td_is_op(x, "qnn.dequantize")) return td_is_op(x, "sigmoid") || td_is_op(x, "nn.softmax");
  const td_value *in = x->inputs.items;
  for (int i = 1; i < 3; i++)
    if (!in[i]->is_constant || !td_dims_are_single(&in[i]->shape)) return false;
  td_quantization coding = {td_constant_real(graph, in[1]),
                            (int64_t)td_constant_real(graph, in[2])};
  return spans_zero_to_one(in[0]->type, coding) ||
         (td_is_op(in[0], "qnn.quantize") && gives_probabilities(graph, in[0]->inputs.items[0]));
}

static td_head_output read_output(const wrapper *self, td_graph *graph,
                                  const td_graph_output *raw) {
  td_value x = raw->value;
  td_quantization coding = td_import_quantization(&self->model, raw->name);
  td_head_output out = {raw->name, td_cast_to(graph, x, TD_F32),
                        !td_is_float(x->type) && x->type.bits > 8 && !coding.scale,
                        gives_probabilities(graph, x)};
  if (!coding.scale) return out;
  out.value = td_scaled(
      graph, td_number_op(graph, "subtract", out.value, (double)coding.zero_point), coding.scale);
  out.is_probability = spans_zero_to_one(x->type, coding);
  return out;
}

// Its results are taken out of the graph's outputs. What the run acts on stays.
static td_status trace_model(wrapper *self, td_graph *graph, const td_picture_config *settings,
                             td_value resized, td_head *out) {
  TD_TRY(td_graph_take_error(graph));
  td_value *inputs = td_make_inputs(graph, &self->input, settings, resized);
  TD_TRY(td_graph_take_error(graph));
  TD_TRY(self->model.frontend->trace(&self->model, inputs, graph));
  TD_TRY(td_import_problems(&self->model));
  *out = (td_head){graph,
                   &self->model,
                   .input_type = self->input.port->tensor.type,
                   .width = resized->shape.dims[1],
                   .height = resized->shape.dims[0],
                   .named_classes = self->named_classes,
                   .likely_classes = self->named_classes ? self->named_classes : settings->labels};
  size_t kept = 0;
  for (size_t i = 0; i < graph->outputs.count; i++) {
    td_graph_output output = graph->outputs.items[i];
    if (output.role != TD_RESULT) graph->outputs.items[kept++] = output;
    else TD_PUSH(graph->arena, &out->outputs, read_output(self, graph, &output));
  }
  graph->outputs.count = kept;
  return out->outputs.count ? TD_OK : td_fail(TD_INVALID, "the model has no outputs");
}

static td_picture_size size_for(const wrapper *self, const td_picture_config *given,
                                int64_t usual) {
  td_picture_size own = self->input.size, size = given->size;
  const td_shape *stored = &self->input.port->usual;
  int last = stored->rank - 1 - self->input.is_channels_last;
  if (!size.width) size = td_trained_size_in(&self->model);
  if (!size.width && stored->rank && td_min64(stored->dims[last], stored->dims[last - 1]) > 1)
    size = (td_picture_size){stored->dims[last], stored->dims[last - 1]};
  if (!size.width) size = (td_picture_size){usual, usual};
  return (td_picture_size){own.width == TD_FREE_DIM ? size.width : own.width,
                           own.height == TD_FREE_DIM ? size.height : own.height};
}

// A file may leave its outputs' shapes vague, so they are found by tracing it once.
static td_status choose_variant(wrapper *self, const td_picture_config *given, td_folder folder) {
  const td_variant_of_family *usual = td_usual_variant(given->task);
  td_picture_config settings = *given;
  td_picture_size size = size_for(self, given, usual->side);
  td_graph graph = {self->model.arena, folder};
  td_value resized = td_input(&graph, "picture", TD_F32, TD_DIMS(size.height, size.width, 3));
  td_head head;
  TD_TRY(td_context(td_settle_colours(&self->input, usual, &settings), "image"));
  TD_TRY(trace_model(self, &graph, &settings, resized, &head));
  TD_TRY(td_context(td_choose_variant(&head, given->task, &self->variant), "task"));
  self->facts.classes = self->variant->decode(&head).class_count;
  return td_graph_take_error(&graph);
}

static td_status settle_size(const wrapper *self, td_picture_config *settings) {
  td_picture_size given = settings->size, size = size_for(self, settings, self->variant->side);
  bool can_scale = self->variant->keeps_proportions && self->input.size.width == TD_FREE_DIM &&
                   self->input.size.height == TD_FREE_DIM;
  if (given.width && (given.width != size.width || given.height != size.height))
    return td_fail(TD_INVALID, "size is %" PRId64 " by %" PRId64 ", but input \"%s\" is %s",
                   given.width, given.height, self->input.port->tensor.name,
                   td_shape_format(&self->input.port->tensor.shape).text);
  if (!settings->fit) settings->fit = can_scale && !given.width ? "scale" : self->variant->fit;
  settings->size = size;
  if (!td_streq(settings->fit, "scale") || (can_scale && size.width == size.height)) return TD_OK;
  return td_fail(TD_INVALID, "\"fit: scale\" needs a DETR or a detector of torchvision's whose "
                             "height and width are free, and one number as the size");
}

static td_status settle(wrapper *self, td_picture_config *settings) {
  td_picture_config usual = td_unset_picture_config();
  bool detects = td_task_detects(settings);
  // ImageNet's classifiers are tested on a little less than the central square.
  usual.crop = detects || settings->fit ? 1 : 0.95;
  usual.filter = detects ? "linear" : "cubic";
  usual.score = detects ? 0.4 : 0;
  usual.iou = 0.45;
  usual.most = detects ? 100 : 5;
  TD_TRY(settle_size(self, settings));
  td_picture_config_fill(settings, &usual);
  TD_TRY(td_settle_colours(&self->input, self->variant, settings));
  return td_settle_quantization(&self->input, settings);
}

// The positions of the best candidates, filled up with -1.
static td_value choose_best(const wrapper *self, td_graph *graph, const td_value *inputs,
                            const td_candidates *found) {
  td_size count = found->scores->shape.dims[0];
  td_value boxes = found->boxes ? found->boxes : td_full(graph, TD_F32, TD_DIMS(count, 4), 0);
  td_value iou = self->variant->needs_suppression ? inputs[TD_IOU_INPUT]
                                                  : td_scalar_like(graph, boxes, INFINITY);
  td_value best = td_apply(
      graph, "vision.select_boxes",
      TD_VALUES(td_merge_axes(graph, boxes, 0, 0),
                td_reshape(graph, found->scores, TD_DIMS(1, 1, count)), iou, inputs[TD_SCORE_INPUT],
                td_merge_axes(graph, found->classes, 0, 0)),
      TD_ATTRS(TD_INT("max_output", self->facts.settings.most), TD_INT("keep_equal_score", 1)));
  return td_flatten(graph, best);
}

// A position of -1 takes the last row, which is added for that.
static td_value take_rows(td_graph *graph, td_value rows, td_value positions) {
  return td_take_from(graph, td_pad_axis(graph, rows, 0, TD_SIZE(0), TD_SIZE(1), -1), positions, 0);
}

static td_status trace(td_import *import, const td_value *inputs, td_graph *graph) {
  wrapper *self = import->model;
  const td_picture_config *settings = &self->facts.settings;
  td_value pixels = inputs[TD_PIXELS_INPUT];
  td_framing framing = td_frame_picture(pixels, settings, self->variant->is_top_left);
  td_head head;
  TD_TRY(trace_model(self, graph, settings,
                     td_resize_picture(graph, pixels, &framing, settings->filter), &head));
  if (!self->variant->likeness(&head))
    return td_fail(TD_UNSUPPORTED, "its outputs change with the picture's size: set image.size");
  graph->origin = "predictions";
  td_candidates found = self->variant->decode(&head);
  td_value best = choose_best(self, graph, inputs, &found);
  const td_port *ports = import->description.outputs.items;
  td_add_output(graph, ports[TD_SCORES_OUTPUT].tensor.name, take_rows(graph, found.scores, best));
  td_add_output(graph, ports[TD_CLASSES_OUTPUT].tensor.name, take_rows(graph, found.classes, best));
  if (found.boxes)
    td_add_output(graph, ports[TD_BOXES_OUTPUT].tensor.name,
                  td_boxes_in_picture(graph, take_rows(graph, found.boxes, best), &framing));
  return td_graph_take_error(graph);
}

static const td_frontend picture_frontend = {"pictures", .trace = trace};

td_status td_wrap_for_pictures(td_import *import, const td_picture_config *settings,
                               td_words labels, td_folder folder) {
  if (!import->frontend) return td_fail(TD_INVALID, "a bundle cannot be given a task");
  TD_TRY(td_import_problems(import));
  wrapper *self = TD_NEW(import->arena, wrapper);
  td_words names = td_class_names_in(import);
  *self = (wrapper){*import, .facts = {*settings, .labels = labels.count ? labels : names},
                    .named_classes = (int64_t)names.count};
  TD_TRY(td_context(td_find_picture_input(&self->model, &self->input), "task"));
  TD_TRY(choose_variant(self, settings, folder));
  TD_TRY(td_context(settle(self, &self->facts.settings), "image"));
  self->facts.variant = self->variant->name;
  td_describe_pictures(import->arena, &self->facts, &import->description);
  import->frontend = &picture_frontend;
  import->model = self;
  return TD_OK;
}

void td_trace_picture_to_inputs(const td_import *import, td_graph *graph) {
  const wrapper *self = import->model;
  const td_picture_config *settings = &self->facts.settings;
  const td_port *port = &import->description.inputs.items[TD_PIXELS_INPUT];
  td_value pixels = td_import_input(graph, port, &port->tensor);
  td_framing framing = td_frame_picture(pixels, settings, self->variant->is_top_left);
  td_value resized = td_resize_picture(graph, pixels, &framing, settings->filter);
  if (graph->error) return;
  const td_value *values = td_make_inputs(graph, &self->input, settings, resized);
  const td_ports *inputs = &self->model.description.inputs;
  for (size_t i = 0; i < inputs->count; i++)
    td_add_output(graph, inputs->items[i].tensor.name, values[i]);
  graph->symbols->is_sealed = true;
}

const td_description *td_unwrapped_description(const td_import *import) {
  const wrapper *self = import->model;
  return import->frontend == &picture_frontend ? &self->model.description : &import->description;
}
