// The programs that a version has before it serves: the general one, those of its config or its
// bundle, and those that the traffic would otherwise wait for. It blocks while they are compiled.
#pragma once

#include "daemon/models/load.h"

td_status td_compile_first_programs(td_loading *load);
