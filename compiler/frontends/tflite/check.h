// Finds the operators and tensors that are unsupported whatever the shapes are.
#pragma once

#include "compiler/frontends/tflite/node.h"

td_status td_tflite_check_node(const td_tflite_node *node);
// Notes each problem in `import`.
void td_tflite_check_model(td_import *import, const td_tflite_model *model);

// The row that takes the node's tensors, real or complex.
const td_tflite_op *td_tflite_op_of(const td_tflite_node *node);
const char *td_tflite_label_of(const td_tflite_node *node);
// Adds the node's label and operator to a failure.
td_status td_tflite_in_node(td_status status, const td_tflite_node *node);
