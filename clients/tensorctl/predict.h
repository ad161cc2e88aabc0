// tensorctl infer, when it is given a picture.
#pragma once

#include "clients/tensorctl/commands.h"

bool td_is_given_a_picture(const td_invocation *self);
td_status td_infer_on_picture(td_invocation *self);
