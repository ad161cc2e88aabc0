#include "compiler/frontends/graph_json.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/text_and_params.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_frontend(&td_graph_json_frontend, TVM_PARAMS_MAGIC, data, size);
  return 0;
}
