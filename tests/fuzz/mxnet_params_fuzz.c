#include "base/digest.h"
#include "compiler/frontends/mxnet/params.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  td_arena arena = {0};
  td_map arrays = {0};
  td_status_free(td_mxnet_parse_params(&arena, (td_bytes){data, size}, &arrays));
  const td_tensor *array = td_map_get_name(&arrays, "w");
  if (array) td_digest_of(array->data, td_tensor_bytes(array));
  td_arena_release(&arena);
  return 0;
}
