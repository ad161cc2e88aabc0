#include "compiler/frontends/mxnet/mxnet.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/text_and_params.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_frontend(&td_mxnet_frontend, 0x112, data, size);
  return 0;
}
