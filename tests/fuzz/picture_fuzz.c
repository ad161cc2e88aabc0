#include "pictures/picture.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  td_arena arena = {0};
  td_picture picture;
  td_picture_config wanted = {.fit = "letterbox", .size = {16, 16}};
  td_status_free(td_picture_decode(&arena, NULL, (td_bytes){data, size}, &wanted, &picture));
  td_arena_release(&arena);
  return 0;
}
