#include "compiler/pictures/resizing.h"

#include <math.h>

#include "base/text.h"
#include "compiler/graph/size_values.h"

// A free input is never so thin that a network's strides would leave one row of it, for which the
// program's assumptions might not hold.
enum { LETTERBOX_GREY = 114, THINNEST_INPUT = 96 };

static td_size rounded_quotient(td_size a, td_size b) {
  return td_size_div(td_size_add(td_size_mul(a, 2), b), td_size_mul(b, 2));
}

static int64_t before_cropping(const td_picture_config *settings, int64_t side) {
  return (int64_t)((double)side / settings->crop + 1e-6);
}

// `own` and `other` are the picture's sides, and `side` and `other_side` the settings'.
static td_axis_framing place(const td_picture_config *settings, bool is_top_left, td_size own,
                             td_size other, int64_t side, int64_t other_side) {
  td_axis_framing self = {.own = own, .resized = TD_SIZE(side), .extent = TD_SIZE(side)};
  if (td_streq(settings->fit, "letterbox")) {
    td_size in_proportion = rounded_quotient(td_size_mul(own, other_side), other);
    self.resized = td_size_max(td_size_min(in_proportion, side), 1);
    if (!is_top_left) self.margin = td_size_div(td_size_sub(side, self.resized), 2);
  } else if (td_streq(settings->fit, "crop")) {
    // Rounded as torchvision rounds, since a fraction of a pixel can tip a classifier.
    td_size in_proportion =
        td_size_div(td_size_mul(own, before_cropping(settings, other_side)), other);
    self.resized = td_size_max(in_proportion, before_cropping(settings, side));
    td_size excess = td_size_sub(self.resized, side),
            to_even = td_size_mod(td_size_div(excess, 2), 2);
    self.margin = td_size_sub(0, td_size_div(td_size_add(excess, to_even), 2));
  } else if (td_streq(settings->fit, "scale")) {
    int64_t longest = side * TD_LONGER_SIDE_THIRDS / 3;
    td_size by_shorter = td_size_div(td_size_mul(own, side), td_size_min(own, other)),
            by_longer = td_size_div(td_size_mul(own, longest), td_size_max(own, other));
    self.resized = self.extent = td_size_max(
        td_size_min(td_size_min(by_shorter, by_longer), longest), td_min64(THINNEST_INPUT, side));
  }
  return self;
}

td_framing td_frame_picture(td_value pixels, const td_picture_config *settings, bool is_top_left) {
  td_size height = pixels->shape.dims[0], width = pixels->shape.dims[1];
  td_picture_size size = settings->size;
  (void)td_require_at_most(1, height);
  (void)td_require_at_most(1, width);
  return (td_framing){place(settings, is_top_left, width, height, size.width, size.height),
                      place(settings, is_top_left, height, width, size.height, size.width)};
}

static bool is_cropped(const td_axis_framing *place) {
  return td_size_at_most(place->extent, place->resized);
}

static td_value pad(td_graph *graph, td_value x, int axis, const td_axis_framing *place) {
  td_size after = td_size_sub(place->extent, td_size_add(place->margin, place->resized));
  if (is_cropped(place)) return x;
  return td_pad_axis(graph, x, axis, place->margin, after, LETTERBOX_GREY);
}

// With all else as one axis behind it, along which vectors run: each of their lanes then has the
// same taps. Along the three colours, most lanes would be idle. The axis of 1 between the two lets
// the schedule see the taps' weights as a smaller table, which it computes once.
static td_value resize_first_axis(td_graph *graph, td_value x, const td_axis_framing *place,
                                  const char *filter) {
  td_size begin = is_cropped(place) ? td_size_sub(0, place->margin) : TD_SIZE(0),
          count = is_cropped(place) ? place->extent : place->resized;
  td_value resized = td_apply(
      graph, "image.resize", TD_VALUES(td_merge_axes(graph, td_merge_axes(graph, x, 1, 3), 1, 1)),
      TD_ATTRS(TD_ONE_SIZE("size", place->resized), TD_ONE_SIZE("begin", begin),
               TD_ONE_SIZE("count", count), TD_INT("axes", 0), TD_TEXT("method", filter),
               TD_INT("antialias", 1), TD_INT("cubic_exclude", 1),
               TD_TEXT("out_dtype", "float32")));
  return td_reshape(graph, resized, TD_DIMS(count, x->shape.dims[1], x->shape.dims[2]));
}

td_value td_resize_picture(td_graph *graph, td_value pixels, const td_framing *framing,
                           const char *filter) {
  td_value x = td_move_axis(graph, resize_first_axis(graph, pixels, &framing->down, filter), 0, 2);
  x = td_move_axis(graph, resize_first_axis(graph, x, &framing->across, filter), 2, 0);
  if (td_streq(filter, "cubic")) x = td_clip(graph, x, 0, 255);
  return pad(graph, pad(graph, x, 0, &framing->down), 1, &framing->across);
}

static td_value for_each_edge(td_graph *graph, td_size across, td_size down) {
  return td_cast_to(graph, td_size_vector(graph, 4, (td_size[]){across, down, across, down}),
                    TD_F32);
}

td_value td_boxes_in_picture(td_graph *graph, td_value shares, const td_framing *framing) {
  const td_axis_framing *x = &framing->across, *y = &framing->down;
  td_value in_input = td_times(graph, shares, for_each_edge(graph, x->extent, y->extent)),
           in_resized = td_minus(graph, in_input, for_each_edge(graph, x->margin, y->margin)),
           ratio = td_over(graph, for_each_edge(graph, x->own, y->own),
                           for_each_edge(graph, x->resized, y->resized));
  return td_times(graph, in_resized, ratio);
}
