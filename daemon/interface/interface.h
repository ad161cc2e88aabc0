// A model as its clients see it: its description, with what the config adds.
#pragma once

#include "base/command_line.h"
#include "config/model_config.h"
#include "jit/decoder.h"
#include "jit/pictures.h"

#define TD_NO_OUTPUT SIZE_MAX

// An input that the daemon fills with an output of the sequence's last request, or else from what
// that request had for the input.
typedef struct {
  size_t input, output;
  td_tensor initial; // a decoder's has no data: it follows from the request
  bool is_internal;  // the model's own variable, whose output means nothing to a client
  td_decoder_role role;
} td_state_link;

// Positions among the inputs.
typedef struct {
  int tokens, cache; // the first growing one
  int branch;        // or -1
} td_decoder;

typedef struct {
  td_ports inputs, outputs; // in the model's layout
  TD_LIST(td_state_link) state;
  const td_decoder *decoder; // NULL without `state: auto`
  td_words labels;
  bool is_batching; // every input and output has a free first dimension, and others after it
  bool can_join;    // the config has `batch`, and the model allows it
  const td_picture_facts *pictures; // only of a version for pictures
} td_interface;

td_status td_interface_create(td_arena *arena, const td_description *description,
                              const td_model_config *config, td_interface *out);
// NULL unless the input is state.
const td_state_link *td_state_of_input(const td_interface *interface, size_t input);
const td_state_link *td_state_of_output(const td_interface *interface, size_t output);
// Whether a client has no need to know of it.
bool td_input_is_internal(const td_interface *interface, size_t input);
bool td_output_is_internal(const td_interface *interface, size_t output);
// Whether a tensor has the port's type, and a shape that it takes.
td_status td_check_against_port(const td_port *port, const td_tensor *tensor);
