// The files that exporters append to a TFLite model, as a zip archive.
#pragma once

#include "base/arena.h"
#include "base/reader.h"

// As td_import_metadata, from Ultralytics' metadata.json. "names" may also be the lines of the
// text file that TensorFlow's tools attach. What is damaged counts as absent.
const char *td_tflite_metadata(td_arena *arena, td_bytes model, const char *key);
