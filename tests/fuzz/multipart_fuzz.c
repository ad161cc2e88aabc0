// The first line is the Content-Type, and the rest the body.
#include <assert.h>
#include <string.h>

#include "daemon/protocol/multipart.h"
#include "tests/fuzz/fuzz.h"

static bool lies_within(td_bytes part, td_bytes whole) {
  return part.data >= whole.data && part.size <= whole.size - (size_t)(part.data - whole.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  const uint8_t *line_end = memchr(data, '\n', size);
  if (!line_end) return 0;
  td_arena arena = {0};
  td_form form = {0};
  const char *type = td_arena_strndup(&arena, (const char *)data, (size_t)(line_end - data));
  td_bytes body = {line_end + 1, size - (size_t)(line_end + 1 - data)};
  if (td_is_multipart(type)) td_status_free(td_multipart_parse(&arena, type, body, &form));
  for (size_t i = 0; i < form.count; i++)
    assert(lies_within(form.items[i].name, body) && lies_within(form.items[i].value, body));
  td_form_find(&form, "image");
  td_arena_release(&arena);
  return 0;
}
