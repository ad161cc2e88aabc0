// Draws predictions onto a picture.
#pragma once

#include <tensord/client.h>

#include "pictures/picture.h"

// The picture has its full size.
void td_mark_picture(td_picture *picture, const tensord_predictions *predictions);
