// A decoder as Hugging Face exports it, which `state: auto` knows by the names of its inputs.
//
// Its programs take and give each growing cache with the length first, [length, batch, heads, size]
// for the model's [batch, heads, length, size], so that a step only adds rows at the end. Its
// description has those shapes, and `moved_axis` says where the model has the length.
#pragma once

#include "jit/description.h"

#define TD_OUT_OF_POSITIONS "the sequence has run out of positions"

typedef enum {
  TD_OTHER_INPUT,
  TD_TOKENS,
  TD_MASK,
  TD_POSITIONS,
  TD_BRANCH,        // whether a merged decoder has a past
  TD_GROWING_CACHE, // of self-attention
  TD_FIXED_CACHE,   // such as a convolution's
  TD_CROSS_CACHE,   // a merged decoder computes it when it has no past, and later gives a dummy
  TD_FROM_ENCODER,  // it holds until the client gives another
} td_decoder_role;

// Makes it the description of a decoder, or says why the model is none.
td_status td_describe_as_decoder(td_description *model);
bool td_is_decoder(const td_description *model);
td_decoder_role td_role_of(const td_description *model, size_t input);
// The first input with that role, or -1.
int td_find_role(const td_description *model, td_decoder_role role);
// The output that continues a cache, or -1.
int td_present_of(const td_description *model, size_t input);
// Of a cache of either kind of attention: its last free axis, unless that is the size of a head.
int td_length_axis(const td_port *cache);

// Between the model's layout and the programs'.
td_shape td_stored_shape(td_shape shape, int moved_axis);
td_shape td_model_shape(td_shape stored, int moved_axis);
// These two change the tensor, and give it data in the arena.
td_status td_to_stored_layout(td_arena *arena, int moved_axis, td_tensor *tensor);
td_status td_to_model_layout(td_arena *arena, int moved_axis, td_tensor *tensor);

// The general program of a merged decoder is its branch with a past, and the first is the other.
// A step is one token of one sequence.
typedef enum { TD_FIRST_PROGRAM, TD_STEP_PROGRAM, TD_DECODER_PROGRAMS } td_decoder_program;
extern const char *const td_decoder_program_names[TD_DECODER_PROGRAMS];
void *td_branch_value(bool has_past);
// NULL if the model needs no such program.
td_tensor *td_decoder_signature(td_arena *arena, const td_description *model,
                                td_decoder_program program);
bool td_is_decoder_signature(const td_description *model, const td_tensor *signature,
                             td_decoder_program program);
// Attention's weights, which the step program leaves empty so that it need never store them.
bool td_step_omits(const td_port *output);

// Gives `inputs`, a signature, shapes that fit together. What it fixes stays as it is.
typedef struct {
  int64_t batch, tokens, past, encoded;
} td_decoder_sizes;
void td_fill_in_decoder_shapes(const td_description *model, td_decoder_sizes sizes,
                               td_tensor *inputs);
