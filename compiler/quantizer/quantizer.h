// tensorc --quantize: from a float model and samples to int8 graph JSON (docs/quantization.md).
#pragma once

#include "compiler/driver/compilation.h"

// The compilation is open. Nothing is written unless all else has succeeded.
td_status td_quantize(td_compilation *compilation, const td_signatures *given, const char *folder,
                      const td_words *kept_in_float);
