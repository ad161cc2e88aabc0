// The config, and the same bytes as a file of labels.
#include "config/config.h"
#include "config/labels.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  td_arena arena = {0};
  td_config config = td_config_defaults();
  td_status status = td_config_parse(&arena, (td_bytes){data, size}, "folder", &config);
  for (size_t i = 0; !status && i < config.models.count; i++)
    td_model_config_digest(&config.models.items[i]);
  config.http = TD_DEFAULT_HTTP; // any other might be looked up
  td_status_free(status ? status : td_config_finish(&arena, &config));
  td_parse_labels(&arena, (td_bytes){data, size});
  td_arena_release(&arena);
  return 0;
}
