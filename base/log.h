// One line per event on standard error. Control characters and broken UTF-8 are escaped, so that a
// name from a request or a model cannot forge a line or steer a terminal.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/status.h"

typedef enum { TD_LOG_ERROR, TD_LOG_WARNING, TD_LOG_INFO, TD_LOG_DEBUG } td_log_level;

// What the lines start with. td_parse_command_line sets it.
extern const char *td_program_name;
// Sends the lines to syslog instead, which on Android is logcat. Call it before any thread starts.
void td_log_to_syslog(void);
// For a daemon: lines get the time, and nobody waits for whoever reads them. Call it before any
// thread starts.
void td_log_unattended(void);
// Lines of a later level are left out. At first it is TD_LOG_INFO.
void td_log_set_level(td_log_level level);
bool td_log_shows(td_log_level level);

void td_log(td_log_level level, const char *format, ...) TD_PRINTF(2, 3);
// Logs a failure and frees it. Success logs nothing.
void td_log_status(td_log_level level, td_status status);
// Gives the reader a second to take the lines that wait. `exit` does this by itself.
void td_log_flush(void);
// Lines that nobody took, since the start.
int64_t td_log_dropped(void);
