// libspng gives a PNG a row at a time. It is reduced by averaging blocks of pixels, so the whole
// picture is never in memory. Alpha is dropped, as the libraries that train models drop it.
#include <spng.h>
#include <string.h>

#include "base/checked.h"
#include "pictures/codec.h"

enum { LARGEST_REDUCTION = 4096 }; // a block's sum must fit 32 bits
// A chunk's length and type come before its data, and a checksum after. The file's header is its
// signature and the chunk IHDR.
enum { TYPE_OFFSET = 4, DATA_OFFSET = 8, FRAME_BYTES = 12, HEADER_BYTES = 33 };

// Where the pixels of each pass of an interlaced picture lie in a row.
static const struct {
  int64_t first, step;
} passes[] = {{0, 8}, {4, 8}, {0, 4}, {2, 4}, {0, 2}, {1, 2}, {0, 1}};

typedef struct {
  td_decoding *decoding;
  spng_ctx *png;
  td_bytes unread, later_chunks;
  td_arena scratch;
  bool is_interlaced;
  int64_t reduction;
  td_picture_size reduced;
  int32_t *first_columns; // of each block, and then the width
  uint8_t *row;
  uint32_t *sums; // of one reduced row, or of all if it is interlaced
} reader;

static td_status status_of(int error) {
  if (!error) return TD_OK;
  if (error == SPNG_EMEM) return td_fail_for_memory(1, "there is no memory to decode the PNG");
  if (error == SPNG_IO_EOF || error == SPNG_EOF || error == SPNG_EIDAT_TOO_SHORT)
    return td_fail(TD_MALFORMED, "the PNG is truncated");
  return td_fail(TD_MALFORMED, "the PNG cannot be decoded: %s", spng_strerror(error));
}

static uint32_t big_endian(const uint8_t *bytes) {
  return (uint32_t)bytes[0] << 24 | (uint32_t)(bytes[1] << 16 | bytes[2] << 8 | bytes[3]);
}

static td_bytes take_up_to(td_bytes *from, size_t size) {
  td_bytes taken = {from->data, size < from->size ? size : from->size};
  *from = (td_bytes){from->data + taken.size, from->size - taken.size};
  return taken;
}

static bool take_chunk(td_bytes *chunks, td_bytes *out) {
  if (chunks->size < FRAME_BYTES || big_endian(chunks->data) > chunks->size - FRAME_BYTES)
    return false;
  *out = take_up_to(chunks, (size_t)big_endian(chunks->data) + FRAME_BYTES);
  return true;
}

static bool has_type(td_bytes chunk, const char *type) {
  return memcmp(chunk.data + TYPE_OFFSET, type, 4) == 0;
}

// The library would reach EXIF that follows the pixels too late, and never see a missing end.
// Returns whether the end is there.
static bool survey_chunks(td_bytes chunks, td_bytes *exif) {
  for (td_bytes chunk; take_chunk(&chunks, &chunk);) {
    if (has_type(chunk, "IEND")) return true;
    if (has_type(chunk, "eXIf"))
      *exif = (td_bytes){chunk.data + DATA_OFFSET, chunk.size - FRAME_BYTES};
  }
  return false;
}

// The library gets no metadata, whose types begin in lower case. It would inflate and keep it all.
static int feed_library(spng_ctx *png, void *context, void *out, size_t size) {
  (void)png;
  reader *self = context;
  for (size_t done = 0; done < size;) {
    while (!self->unread.size) {
      if (!take_chunk(&self->later_chunks, &self->unread)) return SPNG_IO_EOF;
      if (self->unread.data[TYPE_OFFSET] >= 'a') self->unread.size = 0;
    }
    td_bytes piece = take_up_to(&self->unread, size - done);
    memcpy((uint8_t *)out + done, piece.data, piece.size);
    done += piece.size;
  }
  return 0;
}

static uint32_t *sums_of(const reader *self, int64_t y) {
  return self->sums + (self->is_interlaced ? y * self->reduced.width * 3 : 0);
}

// Along a side of `stored` pixels that become `reduced`: blocks differ in size by at most one.
static int64_t block_start(int64_t block, int64_t stored, int64_t reduced) {
  return td_ceil_div(block * stored, reduced);
}

static int64_t first_row(const reader *self, int64_t block) {
  return block_start(block, self->decoding->stored_size.height, self->reduced.height);
}

static void add_row(const reader *self, int64_t block, int pass) {
  uint32_t *sums = sums_of(self, block);
  const uint8_t *pixel = self->row;
  int64_t x = self->is_interlaced ? passes[pass].first : 0,
          step = self->is_interlaced ? passes[pass].step : 1;
  for (int64_t column = 0; column < self->reduced.width; column++, sums += 3)
    for (; x < self->first_columns[column + 1]; x += step, pixel += 3)
      for (int i = 0; i < 3; i++) sums[i] += pixel[i];
}

static void put_averages(const reader *self, int64_t y) {
  uint32_t *sums = sums_of(self, y);
  int64_t rows = first_row(self, y + 1) - first_row(self, y);
  for (int64_t x = 0; x < self->reduced.width; x++) {
    uint32_t count = (uint32_t)(rows * (self->first_columns[x + 1] - self->first_columns[x]));
    for (int64_t i = x * 3; i < x * 3 + 3; i++) {
      self->row[i] = (uint8_t)((sums[i] + count / 2) / count);
      sums[i] = 0;
    }
  }
  td_decoding_put_row(self->decoding, y, self->row);
}

static td_status read_rows(reader *self) {
  td_picture_size stored = self->decoding->stored_size;
  for (int error = 0; error != SPNG_EOI;) {
    struct spng_row_info row;
    TD_TRY(td_turn_go_on(self->decoding->turn));
    TD_TRY(status_of(spng_get_row_info(self->png, &row)));
    error = spng_decode_scanline(self->png, self->row, (size_t)stored.width * 3);
    if (error != SPNG_EOI) TD_TRY(status_of(error));
    int64_t y = row.row_num;
    if (!self->is_interlaced && self->reduction == 1) {
      td_decoding_put_row(self->decoding, y, self->row);
      continue;
    }
    int64_t block = y * self->reduced.height / stored.height;
    add_row(self, block, row.pass);
    if (!self->is_interlaced && y + 1 == first_row(self, block + 1)) put_averages(self, block);
  }
  for (int64_t y = 0; self->is_interlaced && y < self->reduced.height; y++) put_averages(self, y);
  return TD_OK;
}

static td_status allocate_rows(reader *self) {
  td_picture_size stored = self->decoding->stored_size;
  self->reduced = (td_picture_size){td_ceil_div(stored.width, self->reduction),
                                    td_ceil_div(stored.height, self->reduction)};
  size_t bytes = (size_t)self->reduced.width * 3 * sizeof *self->sums *
                 (size_t)(self->is_interlaced ? self->reduced.height : 1);
  TD_TRY(td_arena_alloc_data(&self->scratch, bytes, (void **)&self->sums));
  memset(self->sums, 0, bytes);
  self->first_columns = TD_NEW_ARRAY(&self->scratch, int32_t, self->reduced.width + 1);
  for (int64_t x = 0; x <= self->reduced.width; x++)
    self->first_columns[x] = (int32_t)block_start(x, stored.width, self->reduced.width);
  return td_arena_alloc_data(&self->scratch, (size_t)stored.width * 3, (void **)&self->row);
}

static td_status read_picture(reader *self) {
  td_decoding *decoding = self->decoding;
  struct spng_ihdr header;
  td_bytes exif = {0};
  self->later_chunks = decoding->file;
  self->unread = take_up_to(&self->later_chunks, HEADER_BYTES);
  TD_TRY(status_of(spng_set_png_stream(self->png, feed_library, self)));
  TD_TRY(status_of(spng_get_ihdr(self->png, &header)));
  bool is_whole = survey_chunks(self->later_chunks, &exif);
  TD_TRY(td_decoding_take_header(decoding, (td_picture_size){header.width, header.height}, exif,
                                 &self->reduction));
  if (!is_whole) return status_of(SPNG_EOF);
  self->is_interlaced = header.interlace_method;
  self->reduction = td_min64(self->reduction, LARGEST_REDUCTION);
  TD_TRY(td_decoding_begin_rows(decoding, self->reduction, true));
  TD_TRY(allocate_rows(self));
  TD_TRY(status_of(spng_decode_image(self->png, NULL, 0, SPNG_FMT_RGB8, SPNG_DECODE_PROGRESSIVE)));
  return read_rows(self);
}

td_status td_decode_png(td_decoding *decoding) {
  reader self = {decoding, spng_ctx_new(0)};
  td_status status = self.png ? read_picture(&self) : status_of(SPNG_EMEM);
  spng_ctx_free(self.png);
  td_arena_release(&self.scratch);
  return status;
}

td_status td_picture_encode_png(td_arena *arena, const td_picture *picture, td_bytes *out) {
  struct spng_ihdr header = {(uint32_t)picture->size.width, (uint32_t)picture->size.height, 8,
                             SPNG_COLOR_TYPE_TRUECOLOR};
  spng_ctx *png = spng_ctx_new(SPNG_CTX_ENCODER);
  int error = png ? spng_set_option(png, SPNG_ENCODE_TO_BUFFER, 1) : SPNG_EMEM;
  if (!error) error = spng_set_option(png, SPNG_IMG_COMPRESSION_LEVEL, 2);
  if (!error) error = spng_set_ihdr(png, &header);
  if (!error)
    error = spng_encode_image(png, picture->pixels, (size_t)header.width * header.height * 3,
                              SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE);
  if (!error) out->data = td_arena_adopt(arena, spng_get_png_buffer(png, &out->size, &error));
  spng_ctx_free(png);
  return error ? td_fail(TD_SYSTEM, "cannot write a PNG: %s", spng_strerror(error)) : TD_OK;
}
