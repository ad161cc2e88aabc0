// A signature says which inputs a program takes. It has a tensor for each of the model's inputs,
// with TD_FREE_DIM for a dimension that may have any size, and data only where the values were
// compiled in. The general program's signature fixes nothing.
#pragma once

#include "base/json.h"
#include "base/text.h"

typedef TD_LIST(td_tensor *) td_signatures;

bool td_signature_takes(const td_tensor *signature, const td_tensor *inputs, size_t count);
bool td_signatures_are_equal(const td_tensor *a, const td_tensor *b, size_t count);
bool td_signature_fixes_shapes(const td_tensor *signature, size_t count);
td_tensor *td_signature_copy(td_arena *arena, const td_tensor *signature, size_t count);
// Inputs of a signature that fixes every shape, with zeros for the data that it does not have.
td_status td_signature_sample(td_arena *arena, const td_tensor *signature, size_t count,
                              td_tensor **out);
// x [1, 3], k [1] = 5
void td_signature_print(const td_tensor *signature, size_t count, td_text *out);
// Appends "1,2", as tensorc's --value takes it.
void td_print_values(const td_tensor *tensor, td_text *out);
// {"x": [1, 3], "k": [1]}, as a config gives shapes.
cJSON *td_signature_to_json(const td_tensor *signature, size_t count);
