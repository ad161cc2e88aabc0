// One entry under "models".
#pragma once

#include "base/digest.h"
#include "base/tensor.h"
#include "config/picture_config.h"

// Shapes for some of a model's inputs.
typedef TD_LIST(td_tensor) td_shape_set;
typedef TD_LIST(td_shape_set) td_shape_sets;

// What the config says about one of the model's tensors.
typedef struct {
  const char *name, *value;
} td_named_text;
typedef TD_LIST(td_named_text) td_named_texts;

typedef struct {
  td_named_texts inputs, outputs; // paths of .npy files; there is no check without outputs
  double tolerance;
} td_check_config;

typedef struct {
  int64_t size; // in rows; 0: requests are not joined
  double wait_seconds;
} td_batch_config;

typedef struct {
  const char *name, *path, *params, *library, *labels;
  const char *target, *precision;
  bool fallback, specialises, keeps_interface;
  td_shape_sets shapes;
  td_check_config check;
  td_named_texts state;       // an input, and the output that feeds it
  bool is_decoder;            // `state: auto`
  int64_t max_positions;      // of a decoder's sequence; 0: only the model limits them
  int64_t priority;           // 1 runs first
  double idle_unload_seconds; // 0: never
  td_batch_config batch;
  td_picture_config *pictures; // NULL without a task

  const td_yaml *entry; // as it was written; NULL unless it comes from a file
  const char *folder;   // where the entry's relative paths start
} td_model_config;
typedef TD_LIST(td_model_config) td_model_configs;

td_status td_check_model_name(const char *name);
// Gives the word's usual spelling.
td_status td_read_precision(const char *word, const char **out);
// With the default settings.
td_status td_add_model_config(td_arena *arena, td_model_configs *models, const char *name,
                              const char *path);
td_model_config *td_find_model_config(const td_model_configs *models, const char *name);
td_status td_read_model_configs(const td_schema_context *, const td_yaml *, void *models);

// The model's image and task, with what the rest of its entry implies.
td_picture_config td_pictures_to_compile(const td_model_config *model, size_t label_count);

// Covers the settings whose change makes a new version: not the priority, specialise, idle_unload,
// keep_interface, max_positions, or the figures of a batch.
td_digest td_model_config_digest(const td_model_config *model);
