#include "compiler/pictures/resizing.h"

#include <math.h>

#include "base/text.h"
#include "compiler/graph/size_values.h"

// A free input is never so thin that a network's strides would leave one row of it, for which the
// program's assumptions might not hold.
enum { LETTERBOX_GREY = 114, THINNEST_INPUT = 96, CROP_STEPS = 1000 };

static td_size rounded_quotient(td_size a, td_size b) {
  return td_size_div(td_size_add(td_size_mul(a, 2), b), td_size_mul(b, 2));
}

// `own` and `other` are the picture's sides, and `side` and `other_side` the settings'.
static td_axis_framing place(const td_picture_config *settings, bool is_top_left, td_size own,
                             td_size other, int64_t side, int64_t other_side) {
  td_axis_framing self = {.taken = own, .resized = TD_SIZE(side), .extent = TD_SIZE(side)};
  if (td_streq(settings->fit, "letterbox")) {
    td_size in_proportion = rounded_quotient(td_size_mul(own, other_side), other);
    self.resized = td_size_max(td_size_min(in_proportion, side), 1);
    if (!is_top_left) self.margin = td_size_div(td_size_sub(side, self.resized), 2);
  } else if (td_streq(settings->fit, "crop")) {
    td_size whole = td_size_min(td_size_mul(own, other_side), td_size_mul(other, side));
    td_size kept = rounded_quotient(td_size_mul(whole, llround(settings->crop * CROP_STEPS)),
                                    TD_SIZE(other_side * CROP_STEPS));
    self.taken = td_size_max(kept, 1);
    self.origin = td_size_div(td_size_sub(own, self.taken), 2);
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

static td_value cut(td_graph *graph, td_value x, int axis, const td_axis_framing *place) {
  td_size after = td_size_sub(x->shape.dims[axis], td_size_add(place->origin, place->taken));
  if (td_size_is(place->taken, x->shape.dims[axis])) return x;
  return td_pad_axis(graph, x, axis, td_size_sub(0, place->origin), td_size_sub(0, after), 0);
}

static td_value pad(td_graph *graph, td_value x, int axis, const td_axis_framing *place) {
  td_size after = td_size_sub(place->extent, td_size_add(place->margin, place->resized));
  if (td_size_is(place->resized, place->extent)) return x;
  return td_pad_axis(graph, x, axis, place->margin, after, LETTERBOX_GREY);
}

// With all else as one axis behind it, along which vectors run: each of their lanes then has the
// same taps. Along the three colours, most lanes would be idle.
static td_value resize_first_axis(td_graph *graph, td_value x, td_size extent, const char *filter) {
  td_value resized =
      td_apply(graph, "image.resize", TD_VALUES(td_merge_axes(graph, x, 1, 3)),
               TD_ATTRS(TD_ONE_SIZE("size", extent), TD_INT("axes", 0), TD_TEXT("method", filter),
                        TD_INT("antialias", 1), TD_INT("cubic_exclude", 1),
                        TD_TEXT("out_dtype", "float32")));
  return td_reshape(graph, resized, TD_DIMS(extent, x->shape.dims[1], x->shape.dims[2]));
}

td_value td_resize_picture(td_graph *graph, td_value pixels, const td_framing *framing,
                           const char *filter) {
  td_value x = cut(graph, cut(graph, pixels, 0, &framing->down), 1, &framing->across);
  x = td_move_axis(graph, resize_first_axis(graph, x, framing->down.resized, filter), 0, 2);
  x = td_move_axis(graph, resize_first_axis(graph, x, framing->across.resized, filter), 2, 0);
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
           ratio = td_over(graph, for_each_edge(graph, x->taken, y->taken),
                           for_each_edge(graph, x->resized, y->resized));
  return td_plus(graph, td_times(graph, in_resized, ratio),
                 for_each_edge(graph, x->origin, y->origin));
}
