#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/checked.h"
#include "base/memory.h"
#include "clients/tensorctl/commands.h"
#include "clients/tensorctl/profile.h"

enum { FIGURE_WIDTH = 9, COUNTER_WIDTH = 11 };

static const struct {
  const char *title, *key;
  double scale;
  int decimals;
} columns[] = {
    {"ms", "ns", 1e-6, 3},         {"share %", "share", 100, 1},    {"GFLOP/s", "gflops", 1, 1},
    {"peak %", "of_peak", 100, 0}, {"lost ms", "lost_ns", 1e-6, 3},
};

static void print_cell(td_text *out, int width, const cJSON *number, double scale, int decimals) {
  if (number) td_text_printf(out, " %*.*f", width - 1, decimals, number->valuedouble * scale);
  else td_text_printf(out, "%*s", width, "-");
}

static int counter_width(const cJSON *counter) {
  return (int)td_max64((int64_t)strlen(counter->string) + 2, COUNTER_WIDTH);
}

static void print_counter(td_text *out, int width, const cJSON *number) {
  bool is_whole = number && number->valuedouble == floor(number->valuedouble);
  print_cell(out, width, number, 1, is_whole ? 0 : 3);
}

// `counters` has a key for each further column.
static void print_figures(td_text *out, const cJSON *row, const cJSON *counters) {
  const cJSON *counter;
  for (size_t i = 0; i < TD_COUNT(columns); i++)
    print_cell(out, FIGURE_WIDTH, td_json_find(row, columns[i].key), columns[i].scale,
               columns[i].decimals);
  cJSON_ArrayForEach (counter, counters)
    print_counter(out, counter_width(counter),
                  td_json_find(td_json_find(row, "counters"), counter->string));
}

static void print_titles(td_text *out, const cJSON *counters) {
  const cJSON *counter;
  td_text_printf(out, "%5s", "#");
  for (size_t i = 0; i < TD_COUNT(columns); i++)
    td_text_printf(out, "%*s", FIGURE_WIDTH, columns[i].title);
  cJSON_ArrayForEach (counter, counters)
    td_text_printf(out, "%*s", counter_width(counter), counter->string);
  td_text_puts(out, "  device  kernel\n");
}

typedef struct {
  const cJSON *kernel;
  size_t position;
} row;

static int slowest_first(const void *left, const void *right) {
  const row *a = left, *b = right;
  double difference = td_number_of(b->kernel, "ns") - td_number_of(a->kernel, "ns");
  if (difference != 0) return difference < 0 ? -1 : 1;
  return a->position < b->position ? -1 : 1;
}

static void print_kernels(td_text *out, const cJSON *kernels, const cJSON *counters, size_t top) {
  row *rows = td_alloc((size_t)cJSON_GetArraySize(kernels) * sizeof *rows);
  size_t count = 0;
  for (const cJSON *each = kernels->child; each; each = each->next, count++)
    rows[count] = (row){each, count + 1};
  if (top) qsort(rows, count, sizeof *rows, slowest_first);
  for (size_t i = 0; i < count && (!top || i < top); i++) {
    const cJSON *kernel = rows[i].kernel;
    td_text_printf(out, "%5zu", rows[i].position);
    print_figures(out, kernel, counters);
    td_text_printf(out, "  %-6s  %s", td_text_of(kernel, "device"), td_text_of(kernel, "name"));
    if (td_json_find(kernel, "waveform"))
      td_text_printf(out, "  %s", td_text_of(kernel, "waveform"));
    td_text_puts(out, "\n");
  }
  free(rows);
}

void td_print_profile(td_text *out, const cJSON *profile, size_t top) {
  const cJSON *total = td_json_find(profile, "total"), *counters = td_json_find(total, "counters");
  print_titles(out, counters);
  print_kernels(out, td_json_find(profile, "kernels"), counters, top);
  td_text_puts(out, "total");
  print_figures(out, total, counters);
  td_text_printf(out, "\nMedians of %.0f runs. The CPU's measured peak is %.1f GFLOP/s.\n",
                 td_number_of(profile, "runs"), td_number_of(profile, "peak_gflops"));
  const cJSON *counter;
  cJSON_ArrayForEach (counter, td_json_find(profile, "counters")) {
    td_text_printf(out, "%s:", counter->string ? counter->string : "counter");
    print_counter(out, 1, counter);
    td_text_puts(out, "\n");
  }
}
