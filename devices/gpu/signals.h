// Drivers that contain LLVM put their own handlers on most signals. Calls that may load or run it
// stand between these two, which also keep other threads from making such calls.
#pragma once

#include <signal.h>

typedef struct {
  struct sigaction actions[SIGSYS + 1];
} td_signal_handlers;
void td_save_signal_handlers(td_signal_handlers *saved);
void td_restore_signal_handlers(const td_signal_handlers *saved);
