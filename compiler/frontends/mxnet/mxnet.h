// MXNet's NAME-symbol.json with its params file (docs/mxnet.md).
#pragma once

#include "compiler/frontends/frontend.h"

extern const td_frontend td_mxnet_frontend;
