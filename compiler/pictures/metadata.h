// What Ultralytics' and YOLOv5's exporters record in a model, as Python prints it.
#pragma once

#include "compiler/frontends/frontend.h"
#include "config/picture_config.h"

// From "names": {0: 'person', 1: 'bicycle'}, a list, or either as JSON. Empty if there are none.
td_words td_class_names_in(const td_import *model);
// From "imgsz": [height, width]. Zero if it is not there.
td_picture_size td_trained_size_in(const td_import *model);
