// Random numbers. Each is a hash of the run's seed, of a key that is different for each draw in the
// model, and of the number's own position.
#pragma once

#include "compiler/graph/build.h"

// In (0, 1), with the 23 bits that stay inside that range as a float32.
td_value td_uniform_noise(td_graph *graph, uint64_t key, const td_dims *shape);
td_value td_normal_noise(td_graph *graph, uint64_t key, const td_dims *shape);
// From log-probabilities [batch, classes] to [batch, count].
td_value td_draw_classes(td_graph *graph, uint64_t key, td_value logits, td_size count);
// For a format that has no seeds: replaces them with a hash of the inputs, and warns of that.
void td_seed_from_inputs(td_graph *graph);
