// The one error type. NULL is success; a failure gains context as it travels up, and whoever stops
// it reports it and frees it.
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define TD_PRINTF(format_index, first_index)                                                       \
  __attribute__((format(printf, format_index, first_index)))

typedef enum {
  TD_INVALID = 1, // well-formed, but wrong: a bad argument, shape or setting
  TD_MALFORMED,   // cannot be parsed
  TD_UNSUPPORTED,
  TD_NOT_FOUND,
  TD_EXHAUSTED,   // over a limit, or out of memory or disk space
  TD_UNAVAILABLE, // may work later
  TD_SYSTEM,
} td_code;

typedef struct td_error *td_status;
#define TD_OK ((td_status)NULL)

#define TD_TRY(expression)                                                                         \
  do {                                                                                             \
    td_status td_failure = (expression);                                                           \
    if (td_failure) return td_failure;                                                             \
  } while (0)

// For the installed library's functions: fails unless the pointers in `condition` are all set.
#define TD_TRY_GIVEN(condition)                                                                    \
  do {                                                                                             \
    if (!(condition)) return td_fail(TD_INVALID, "%s was given NULL", __func__);                   \
  } while (0)

td_status td_fail(td_code code, const char *format, ...) TD_PRINTF(2, 3)
    __attribute__((returns_nonnull));
td_status td_vfail(td_code code, const char *format, va_list args) TD_PRINTF(2, 0)
    __attribute__((returns_nonnull));
// Appends the description of errno, and takes the code from it.
td_status td_fail_errno(const char *format, ...) TD_PRINTF(1, 2) __attribute__((returns_nonnull));
// Puts "context: " before a failure's message. Success passes through.
td_status td_context(td_status status, const char *format, ...) TD_PRINTF(2, 3);

// A failure for want of `bytes` of memory. It is TD_EXHAUSTED, but may not be the caller's fault.
td_status td_fail_for_memory(size_t bytes, const char *format, ...) TD_PRINTF(2, 3)
    __attribute__((returns_nonnull));
// Those bytes, or 0 for any other status.
size_t td_status_memory_wanted(td_status status);

td_code td_status_code(td_status status);
const char *td_status_message(td_status status);
td_status td_status_copy(td_status status);
void td_status_free(td_status status);
