// A model as its clients see it: its description, with what the config adds.
#pragma once

#include "base/command_line.h"
#include "config/model_config.h"
#include "jit/pictures.h"

// An input that the daemon fills with an output of the sequence's last request.
typedef struct {
  size_t input, output;
  td_tensor initial;
  bool is_internal; // the model's own variable, whose output means nothing to a client
} td_state_link;

typedef struct {
  td_ports inputs, outputs;
  TD_LIST(td_state_link) state;
  td_words labels;
  bool is_batching; // every input and output has a free first dimension, and others after it
  bool can_join;    // the config has `batch`, and the model allows it
  const td_picture_facts *pictures; // only of a version for pictures
} td_interface;

td_status td_interface_create(td_arena *arena, const td_description *description,
                              const td_model_config *config, td_interface *out);
// NULL unless the input is state.
const td_state_link *td_state_of_input(const td_interface *interface, size_t input);
bool td_output_is_internal(const td_interface *interface, size_t output);
// Whether a tensor has the port's type, and a shape that it takes.
td_status td_check_against_port(const td_port *port, const td_tensor *tensor);
