#include "clients/tensorctl/predict.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "clients/tensorctl/marking.h"
#include "clients/tensorctl/request.h"

bool td_is_given_a_picture(const td_invocation *self) {
  uint8_t start[TD_PICTURE_SIGNATURE_BYTES];
  struct stat kind; // looking into a pipe would use its data up
  bool is_file =
      self->words.count == 2 && !stat(self->words.items[1], &kind) && S_ISREG(kind.st_mode);
  FILE *file = is_file ? fopen(self->words.items[1], "rbe") : NULL;
  if (!file) return false;
  size_t size = fread(start, 1, sizeof start, file);
  fclose(file);
  return td_is_picture((td_bytes){start, size});
}

static td_status write_marked(td_invocation *self, td_bytes file,
                              const tensord_predictions *found) {
  td_picture picture;
  td_bytes png;
  TD_TRY(td_picture_decode(&self->arena, NULL, file, NULL, &picture));
  td_mark_picture(&picture, found);
  TD_TRY(td_picture_encode_png(&self->arena, &picture, &png));
  return td_write_file(self->output_folder, png);
}

static void print_as_json(const tensord_predictions *found, double ms) {
  cJSON *json = cJSON_CreateObject(), *list = cJSON_AddArrayToObject(json, "predictions");
  for (const tensord_prediction *each = found->items; each < found->items + found->count; each++) {
    cJSON *item = td_json_append_object(list);
    td_json_add_string(item, "label", each->label);
    cJSON_AddNumberToObject(item, "confidence", each->confidence);
    if (!each->has_box) continue;
    cJSON_AddNumberToObject(item, "x_min", each->x_min);
    cJSON_AddNumberToObject(item, "y_min", each->y_min);
    cJSON_AddNumberToObject(item, "x_max", each->x_max);
    cJSON_AddNumberToObject(item, "y_max", each->y_max);
  }
  td_json_add_int(json, "width", found->width);
  td_json_add_int(json, "height", found->height);
  cJSON_AddNumberToObject(json, "latency_ms", ms);
  td_print_json(json);
}

static td_status print_as_lines(const tensord_predictions *found, double ms) {
  for (const tensord_prediction *each = found->items; each < found->items + found->count; each++) {
    printf("%.3f  %s", each->confidence, each->label);
    if (each->has_box)
      printf("  (%.0f, %.0f) to (%.0f, %.0f)", each->x_min, each->y_min, each->x_max, each->y_max);
    putchar('\n');
  }
  if (fflush(stdout)) return td_fail_errno("cannot write the output");
  fprintf(stderr, "%slatency: %.3f ms\n", found->count ? "" : "nothing was found\n", ms);
  return TD_OK;
}

td_status td_infer_on_picture(td_invocation *self) {
  const char *marked = self->output_folder, *ending = marked ? strrchr(marked, '.') : NULL;
  if (marked && !(ending && strcasecmp(ending, ".png") == 0))
    td_exit_usage("with a picture, -o names the marked copy, which is a .png file");
  td_bytes file;
  tensord_predictions found;
  TD_TRY(td_read_file(&self->arena, self->words.items[1], &file));
  TD_TRY(td_await_model(self));
  int64_t start = td_now_ns();
  TD_TRY(td_called(self->client, tensord_predict(self->client, self->words.items[0], file.data,
                                                 file.size, &found)));
  double ms = td_seconds_since(start) * 1e3;
  if (self->top && (size_t)self->top < found.count) found.count = (size_t)self->top;
  if (marked) TD_TRY(write_marked(self, file, &found));
  if (!self->json) return print_as_lines(&found, ms);
  print_as_json(&found, ms);
  return TD_OK;
}
