#include "clients/tensorctl/marking.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/checked.h"
#include "base/memory.h"

// Sizes are in dots, which grow with the picture.
enum { GLYPH_WIDTH = 3, GLYPH_HEIGHT = 5, CAPTION_HEIGHT = GLYPH_HEIGHT + 2, PIXELS_PER_DOT = 320 };

typedef struct {
  uint8_t rgb[3];
} colour;
static const colour ink = {{0, 0, 0}},
                    palette[] = {{{255, 214, 10}},  {{76, 217, 240}}, {{255, 128, 160}},
                                 {{120, 230, 110}}, {{255, 160, 70}}, {{190, 160, 255}},
                                 {{150, 200, 255}}, {{240, 240, 240}}};

// An octal digit for each row of dots. Any other character is a question mark.
static const char characters[] = "?ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 %-_.,'";
static const uint16_t glyphs[] = {
    061202, 025755, 065656, 034443, 065556, 074647, 074644, 034553, 055755, 072227, 011152,
    055655, 044447, 057755, 065555, 025552, 065644, 025573, 065655, 034216, 072222, 055557,
    055552, 055775, 055255, 055222, 071247, 075557, 026227, 061247, 061216, 055711, 074616,
    034757, 071222, 075757, 075716, 0,      051245, 000700, 000007, 000002, 000024, 022000};
_Static_assert(TD_COUNT(glyphs) == sizeof characters - 1, "a glyph for each character");

typedef struct {
  int64_t left, top, right, bottom;
} rectangle;

static void fill(td_picture *picture, rectangle area, colour paint) {
  td_picture_size size = picture->size;
  for (int64_t y = td_max64(area.top, 0); y < td_min64(area.bottom, size.height); y++)
    for (int64_t x = td_max64(area.left, 0); x < td_min64(area.right, size.width); x++)
      memcpy(picture->pixels + (y * size.width + x) * 3, paint.rgb, 3);
}

static void draw_glyph(td_picture *picture, int64_t left, int64_t top, int64_t dot,
                       char character) {
  const char *found = strchr(characters, toupper((unsigned char)character));
  unsigned glyph = glyphs[found ? found - characters : 0];
  for (int i = 0; i < GLYPH_WIDTH * GLYPH_HEIGHT; i++) {
    int64_t x = left + i % GLYPH_WIDTH * dot, y = top + i / GLYPH_WIDTH * dot;
    if (glyph >> (GLYPH_WIDTH * GLYPH_HEIGHT - 1 - i) & 1)
      fill(picture, (rectangle){x, y, x + dot, y + dot}, ink);
  }
}

// It is moved into the picture, if it would lie outside.
static void draw_caption(td_picture *picture, int64_t left, int64_t top, int64_t dot,
                         const tensord_prediction *prediction, colour paint) {
  char text[64];
  snprintf(text, sizeof text, "%.40s %.0f%%", prediction->label, prediction->confidence * 100);
  int64_t length = (int64_t)strlen(text), advance = (GLYPH_WIDTH + 1) * dot,
          width = length * advance + dot;
  left = td_max64(td_min64(left, picture->size.width - width), 0);
  top = td_max64(top, 0);
  fill(picture, (rectangle){left, top, left + width, top + CAPTION_HEIGHT * dot}, paint);
  for (int64_t i = 0; i < length; i++)
    draw_glyph(picture, left + dot + i * advance, top + dot, dot, text[i]);
}

static void draw_frame(td_picture *picture, rectangle box, int64_t dot, colour paint) {
  fill(picture, (rectangle){box.left, box.top, box.right, box.top + dot}, paint);
  fill(picture, (rectangle){box.left, box.bottom - dot, box.right, box.bottom}, paint);
  fill(picture, (rectangle){box.left, box.top, box.left + dot, box.bottom}, paint);
  fill(picture, (rectangle){box.right - dot, box.top, box.right, box.bottom}, paint);
}

// A label has the same colour in every picture.
static colour colour_of(const char *label) {
  size_t sum = 0;
  for (; *label; label++) sum = sum * 33 + (unsigned char)*label;
  return palette[sum % 251 % TD_COUNT(palette)];
}

void td_mark_picture(td_picture *picture, const tensord_predictions *predictions) {
  int64_t dot = td_max64(td_max64(picture->size.width, picture->size.height) / PIXELS_PER_DOT, 2);
  for (size_t i = predictions->count; i--;) { // the best goes on top
    const tensord_prediction *each = &predictions->items[i];
    colour paint = colour_of(each->label);
    rectangle box = {llround(each->x_min), llround(each->y_min), llround(each->x_max),
                     llround(each->y_max)};
    if (each->has_box) draw_frame(picture, box, dot, paint);
    draw_caption(picture, box.left,
                 each->has_box ? box.top - CAPTION_HEIGHT * dot : (int64_t)i * CAPTION_HEIGHT * dot,
                 dot, each, paint);
  }
}
