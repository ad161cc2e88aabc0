#include "compiler/quantizer/progress.h"

#include <stdio.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"

void td_show_progress(const char *activity, size_t done, size_t total) {
  static const char full[] = "##############################";
  int width = sizeof full - 1;
  if (isatty(STDERR_FILENO))
    fprintf(stderr, ERASE_LINE "%-20s [%-*.*s] %zu/%zu", activity, width,
            (int)(done * (size_t)width / total), full, done, total);
}

void td_hide_progress(void) {
  if (isatty(STDERR_FILENO)) fputs(ERASE_LINE, stderr);
}
