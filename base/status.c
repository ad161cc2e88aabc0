#include "base/status.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

struct td_error {
  td_code code;
  td_text message;
  size_t memory_wanted;
};

td_status td_vfail(td_code code, const char *format, va_list args) {
  td_status status = td_alloc(sizeof *status);
  status->code = code;
  td_text_vprintf(&status->message, format, args);
  return status;
}

td_status td_fail(td_code code, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_status status = td_vfail(code, format, args);
  va_end(args);
  return status;
}

td_status td_fail_for_memory(size_t bytes, const char *format, ...) {
  va_list args;
  va_start(args, format);
  td_status status = td_vfail(TD_EXHAUSTED, format, args);
  va_end(args);
  status->memory_wanted = bytes ? bytes : 1;
  return status;
}

size_t td_status_memory_wanted(td_status status) { return status ? status->memory_wanted : 0; }

static td_code code_of_errno(int number) {
  if (number == ENOENT) return TD_NOT_FOUND;
  return number == ENOMEM || number == ENOSPC || number == EDQUOT ? TD_EXHAUSTED : TD_SYSTEM;
}

td_status td_fail_errno(const char *format, ...) {
  int number = errno;
  va_list args;
  va_start(args, format);
  td_status status = td_vfail(code_of_errno(number), format, args);
  va_end(args);
  td_text_printf(&status->message, ": %s", strerror(number));
  return status;
}

td_status td_context(td_status status, const char *format, ...) {
  if (!status) return TD_OK;
  td_text message = {0};
  va_list args;
  va_start(args, format);
  td_text_vprintf(&message, format, args);
  va_end(args);
  td_text_printf(&message, ": %s", td_status_message(status));
  td_text_free(&status->message);
  status->message = message;
  return status;
}

td_code td_status_code(td_status status) { return status ? status->code : 0; }

const char *td_status_message(td_status status) {
  return status ? td_text_string(&status->message) : "no error";
}

td_status td_status_copy(td_status status) {
  if (!status) return TD_OK;
  td_status copy = td_fail(status->code, "%s", td_status_message(status));
  copy->memory_wanted = status->memory_wanted;
  return copy;
}

void td_status_free(td_status status) {
  if (!status) return;
  td_text_free(&status->message);
  free(status);
}
