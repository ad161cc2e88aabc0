// The large weights that are in memory, which a model's specialisations share. A weight's name is a
// digest of what it was made from. Any thread may use a store.
#pragma once

#include <pthread.h>

#include "base/command_line.h"
#include "graph-runtime/bundle.h"

// Smaller ones stay in each bundle.
enum { TD_MIN_SHARED_WEIGHT_BYTES = 16 << 10 };

typedef struct td_weight_block td_weight_block;

typedef struct {
  pthread_mutex_t lock;
  td_weight_block *blocks; // the oldest first
} td_weight_store;

// Keeps some of one model's weights in memory. They go when the last such hold is released.
typedef struct {
  td_weight_store *store;
  // The digest of the model's files. Weights are freed in blocks, so if models shared them, one
  // that survives retraining could keep all of an old version in memory.
  td_digest model;
  td_weight_block **blocks;
  size_t count;
} td_weight_hold;

// Takes over `arena`, which holds the sections and their bytes.
void td_weights_add(td_weight_hold *hold, td_arena *arena, const td_section *weights, size_t count);
// Sets the bytes of a weight, and holds it, if the store has it.
bool td_weights_find(td_weight_hold *hold, td_section *weight);
// Holds all that the store has of the model, and lists their names.
td_words td_weights_hold_all(td_weight_hold *hold, td_arena *arena);
void td_weights_release(td_weight_hold *hold);
// The memory that the store has of a model.
size_t td_weights_bytes(td_weight_store *store, td_digest model);
