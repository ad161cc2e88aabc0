// The inputs of a decoder that its client need not send: the empty caches, the mask, the positions
// and the branch.
#pragma once

#include "daemon/interface/binding.h"
#include "graph-runtime/program.h"

// Fills in those that the binding lacks. Its caches have their stored shapes, and `state` is as
// for td_bind_request.
td_status td_complete_decoder_inputs(td_arena *arena, const td_interface *model,
                                     const td_kept_tensor *state, td_binding *binding);
// `most` is 0 for no limit.
td_status td_check_positions(const td_binding *binding, int64_t most);
// Takes over a failure of the program on these inputs. If they are only too long, it says so.
td_status td_explain_length(const td_interface *model, const td_program *program,
                            const td_binding *binding, td_status failure);
// Fills the mask with ones, if the model has one.
void td_attend_to_all(const td_interface *model, const td_tensor *inputs);
