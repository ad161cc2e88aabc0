#include "daemon/inference/classification.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "base/checked.h"

enum { MAX_CLASSES = 1 << 20, RANKED_PER_TURN = 1 << 14 };

typedef struct {
  uint64_t key; // larger for a larger value, whatever its type
  int64_t index;
} ranked;

static uint64_t key_of(td_dtype type, td_scalar value) {
  const uint64_t sign = UINT64_C(1) << 63;
  if (!td_is_float(type)) return (uint64_t)value.integer ^ (td_is_signed(type) ? sign : 0);
  if (isnan(value.real)) return 0;
  if (value.real == 0) return sign;
  return value.real < 0 ? ~(uint64_t)value.integer : (uint64_t)value.integer | sign;
}

static int by_rank(const void *left, const void *right) {
  const ranked *a = left, *b = right;
  if (a->key != b->key) return a->key > b->key ? -1 : 1;
  return a->index < b->index ? -1 : 1;
}

// Sorts `best`, which has room for twice `count`, whenever it fills, and keeps its better half.
static td_status find_largest(td_turn *turn, const td_tensor *tensor, int64_t first, int64_t length,
                              int64_t count, ranked *best) {
  int64_t held = 0;
  for (int64_t i = 0, sorts = 0; i < length; i++) {
    if ((first + i) % RANKED_PER_TURN == 0) TD_TRY(td_turn_go_on(turn));
    uint64_t key = key_of(tensor->type, td_load_scalar(tensor->type, tensor->data, first + i));
    if (sorts && key <= best[count - 1].key) continue;
    best[held++] = (ranked){key, i};
    if (held < 2 * count) continue;
    qsort(best, (size_t)held, sizeof *best, by_rank);
    held = count;
    sorts++;
  }
  qsort(best, (size_t)held, sizeof *best, by_rank);
  return TD_OK;
}

td_status td_classify(td_arena *arena, td_turn *turn, const td_interface *model,
                      const td_tensor *output, int64_t count, td_classes *out) {
  bool has_rows = model->is_batching && output->shape.rank;
  int64_t rows = has_rows ? output->shape.dims[0] : 1,
          length = rows ? td_shape_elements(&output->shape) / rows : 0;
  count = td_min64(count, length);
  if (rows * count > MAX_CLASSES)
    return td_fail(TD_EXHAUSTED, "a classification can have at most %d entries", MAX_CLASSES);
  void *positions, *best;
  TD_TRY(td_arena_alloc_data(arena, (size_t)(rows * count) * sizeof(int64_t), &positions));
  TD_TRY(td_arena_alloc_data(arena, (size_t)(2 * count) * sizeof(ranked), &best));
  *out = (td_classes){has_rows ? TD_SHAPE(rows, count) : TD_SHAPE(count), positions, length};
  for (int64_t row = 0; row < rows && count; row++) {
    TD_TRY(find_largest(turn, output, row * length, length, count, best));
    for (int64_t i = 0; i < count; i++)
      out->positions[row * count + i] = row * length + ((ranked *)best)[i].index;
  }
  return TD_OK;
}

// By position, as Triton has it. Labels for the last axis start again in each of its rows.
static const char *label_of(const td_words *labels, const td_shape *shape, int64_t index) {
  int64_t count = (int64_t)labels->count;
  if (shape->rank && count == shape->dims[shape->rank - 1]) index %= count;
  return index < count ? labels->items[index] : "";
}

void td_print_class(td_text *out, const td_interface *model, const td_tensor *output,
                    const td_classes *classes, int64_t entry) {
  int64_t position = classes->positions[entry], index = position % classes->row_length;
  const char *label = label_of(&model->labels, &output->shape, index);
  td_scalar value = td_load_scalar(output->type, output->data, position);
  if (td_is_float(output->type)) td_text_printf(out, "%f", isnan(value.real) ? NAN : value.real);
  else td_text_printf(out, td_is_signed(output->type) ? "%" PRId64 : "%" PRIu64, value.integer);
  td_text_printf(out, ":%" PRId64 "%s%s", index, *label ? ":" : "", label);
}
