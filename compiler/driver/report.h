// What tensorc can say without compiling anything.
#pragma once

#include "compiler/driver/compilation.h"

void td_report_model(td_compilation *self);
// In place of a description, so that the daemon can watch for the file.
void td_report_faulty_file(td_compilation *self);
// Fails if there are any.
td_status td_report_problems(td_compilation *self);
td_status td_report_target(td_compilation *self, const char *text);
void td_report_passes(td_compilation *self);
