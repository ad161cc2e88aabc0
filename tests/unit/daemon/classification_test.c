#include "config/labels.h"
#include "daemon/inference/classification.h"

#include <math.h>

#include "tests/unit/support/suite.h"

static const char *joined(const td_words *words) {
  const char *text = "";
  for (size_t i = 0; i < words->count; i++)
    text = td_arena_printf(td_test_arena(), "%s%s%s", text, i ? "|" : "", words->items[i]);
  return text;
}

#define FILE_OF(literal)                                                                           \
  { (const uint8_t *)(literal), sizeof(literal) - 1 }

static const td_bytes label_files[] = {
    FILE_OF("cat\n\ncafé – bar\n"),
    FILE_OF("cat\n\ncafé – bar"),
    FILE_OF("\xef\xbb\xbf"
            "cat\r\n\r\ncafé – bar\r\n\r\n"),
    FILE_OF("cat \r\t\r  café – bar\r"),
    FILE_OF("cat\n\ncaf\xe9 \x96 bar\n"),
    FILE_OF("\xff\xfe"
            "c\0a\0t\0\n\0\n\0c\0a\0f\0\xe9\0 \0\x13\x20 \0b\0a\0r\0"),
};

START_TEST(labels_survive_their_editor) {
  td_words labels = td_parse_labels(td_test_arena(), label_files[_i]);
  ck_assert_str_eq(joined(&labels), "cat||café – bar");
}
END_TEST

static const char *classes_of(const td_interface *model, td_tensor tensor, int64_t count,
                              td_shape shape) {
  td_classes classes;
  ck_assert_ok(td_classify(td_test_arena(), NULL, model, &tensor, count, &classes));
  ck_assert(td_shape_equal(&classes.shape, &shape));
  td_words texts = {0};
  for (int64_t i = 0; i < td_shape_elements(&shape); i++) {
    td_text text = {0};
    td_print_class(&text, model, &tensor, &classes, i);
    TD_PUSH(td_test_arena(), &texts, td_arena_adopt(td_test_arena(), text.data));
  }
  return joined(&texts);
}

START_TEST(ties_keep_their_order_and_nan_comes_last) {
  td_interface model = {.labels = td_parse_labels(td_test_arena(), td_bytes_of("a\nb"))};
  float values[] = {NAN, -0.0f, -INFINITY, 0, 3.3f, -2};
  ck_assert_str_eq(
      classes_of(&model, (td_tensor){"y", TD_F32, TD_SHAPE(1, 6), values}, 9, TD_SHAPE(6)),
      "3.300000:4|-0.000000:1:b|0.000000:3|-2.000000:5|-inf:2|nan:0:a");
}
END_TEST

START_TEST(a_batch_is_ranked_row_by_row_and_integers_exactly) {
  int64_t values[] = {INT64_MAX - 1, INT64_MAX, -1, 0, 1, -5, -4, -3, -2, -9};
  ck_assert_str_eq(classes_of(&(td_interface){.is_batching = true},
                              (td_tensor){"y", TD_I64, TD_SHAPE(2, 5), values}, 1, TD_SHAPE(2, 1)),
                   "9223372036854775807:1|-2:3");
}
END_TEST

TD_SUITE("classification") {
  TD_TEST_EACH(labels_survive_their_editor, TD_COUNT(label_files));
  TD_TEST(ties_keep_their_order_and_nan_comes_last);
  TD_TEST(a_batch_is_ranked_row_by_row_and_integers_exactly);
}
