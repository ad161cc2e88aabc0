// A bar on standard error, if that is a terminal.
#pragma once

#include <stddef.h>

void td_show_progress(const char *activity, size_t done, size_t total);
void td_hide_progress(void);
