// libjpeg-turbo reduces by leaving out a block's high frequencies. It also supplies the standard
// Huffman tables, which the frames of a webcam lack.
#include <setjmp.h>
#include <stdio.h>
#include <stdnoreturn.h>

#include "base/budget.h"
#include "base/checked.h"
#include "pictures/codec.h"

// These need stdio.h before them.
#include <jerror.h>
#include <jpeglib.h>

// Encoders write about ten scans. Each is a pass over the whole picture, however few its bytes.
enum { MOST_SCANS = 100, EXIF_MARKER = JPEG_APP0 + 1, ROWS_PER_TURN = 16 };

typedef struct {
  struct jpeg_decompress_struct jpeg; // first, so that the library's callbacks find the rest
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  td_status failure;
  td_decoding *decoding;
  td_bytes exif;
  size_t charged_bytes;
} reader;

static noreturn void give_up(reader *self, td_status failure) {
  self->failure = failure;
  longjmp(self->escape, 1);
}

static noreturn void on_error(j_common_ptr jpeg) {
  char message[JMSG_LENGTH_MAX];
  jpeg->err->format_message(jpeg, message);
  int code = jpeg->err->msg_code;
  give_up((reader *)jpeg,
          code == JERR_OUT_OF_MEMORY
              ? td_fail_for_memory(1, "there is no memory to decode the JPEG")
          : code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER
              ? td_fail(TD_MALFORMED, "the JPEG is truncated")
          : code == JERR_IMAGE_TOO_BIG
              ? td_fail(TD_EXHAUSTED, "the JPEG is past the limit of %ld pixels along a side",
                        JPEG_MAX_DIMENSION)
              : td_fail(TD_MALFORMED, "the JPEG cannot be decoded: %s", message));
}

// These oddities of cameras lose nothing. After any other, the library would make up what is lost.
static void on_warning(j_common_ptr jpeg, int level) {
  int code = jpeg->err->msg_code;
  if (level < 0 && code != JWRN_EXTRANEOUS_DATA && code != JWRN_NOT_SEQUENTIAL &&
      code != JWRN_JFIF_MAJOR && code != JWRN_ADOBE_XFORM)
    on_error(jpeg);
}

static void on_progress(j_common_ptr jpeg) {
  reader *self = (reader *)jpeg;
  if (self->jpeg.input_scan_number > MOST_SCANS)
    give_up(self, td_fail(TD_EXHAUSTED, "the JPEG has over %d scans", MOST_SCANS));
  td_status status = td_turn_go_on(self->decoding->turn);
  if (status) give_up(self, status);
}

// In place, since the library would copy every such segment that the file has.
static boolean note_exif(j_decompress_ptr jpeg) {
  static const char heading[6] = "Exif";
  reader *self = (reader *)jpeg;
  td_bytes rest = {jpeg->src->next_input_byte, jpeg->src->bytes_in_buffer};
  size_t size = rest.size < 2 ? 2 : (size_t)td_max64(rest.data[0] << 8 | rest.data[1], 2);
  if (size > rest.size) ERREXIT(jpeg, JWRN_JPEG_EOF);
  td_bytes segment = {rest.data + 2, size - 2};
  if (!self->exif.data && td_bytes_start_with(segment, heading, sizeof heading))
    self->exif = (td_bytes){segment.data + sizeof heading, segment.size - sizeof heading};
  jpeg->src->skip_input_data(jpeg, (long)size);
  return TRUE;
}

// A file of several scans is held whole, as coefficients, however small the result. Otherwise the
// library holds a few rows of blocks.
static td_status charge_library_memory(reader *self) {
  bool is_held_whole = jpeg_has_multiple_scans(&self->jpeg);
  size_t bytes = 0;
  for (int i = 0; i < self->jpeg.num_components; i++) {
    const jpeg_component_info *colour = &self->jpeg.comp_info[i];
    size_t rows =
        2 * (size_t)colour->v_samp_factor + (is_held_whole ? colour->height_in_blocks : 0);
    bytes += rows * colour->width_in_blocks * sizeof(JBLOCK);
  }
  TD_TRY(td_context(td_budget_charge(bytes, bytes),
                    is_held_whole ? "decoding a progressive JPEG" : "decoding the JPEG"));
  self->charged_bytes = bytes;
  return TD_OK;
}

// Adobe's programs, which are where such files come from, store the inks inverted.
static void convert_inks(uint8_t *row, size_t width, bool is_inverted) {
  for (size_t x = 0; x < width; x++) {
    int flip = is_inverted ? 0 : 255, white = row[x * 4 + 3] ^ flip;
    for (size_t i = 0; i < 3; i++)
      row[x * 3 + i] = (uint8_t)(((row[x * 4 + i] ^ flip) * white + 127) / 255);
  }
}

static void read_rows(reader *self) {
  j_decompress_ptr jpeg = &self->jpeg;
  JSAMPARRAY rows = jpeg->mem->alloc_sarray((j_common_ptr)jpeg, JPOOL_IMAGE, jpeg->output_width * 4,
                                            ROWS_PER_TURN);
  while (jpeg->output_scanline < jpeg->output_height) {
    JDIMENSION first = jpeg->output_scanline,
               count = jpeg_read_scanlines(jpeg, rows, ROWS_PER_TURN);
    for (JDIMENSION i = 0; i < count; i++) {
      if (jpeg->out_color_space == JCS_CMYK)
        convert_inks(rows[i], jpeg->output_width, jpeg->saw_Adobe_marker);
      td_decoding_put_row(self->decoding, first + i, rows[i]);
    }
  }
  jpeg_finish_decompress(jpeg);
}

static td_status read_picture(reader *self) {
  j_decompress_ptr jpeg = &self->jpeg;
  td_decoding *decoding = self->decoding;
  jpeg_create_decompress(jpeg);
  jpeg->progress = &self->progress;
  jpeg_mem_src(jpeg, decoding->file.data, decoding->file.size);
  jpeg_set_marker_processor(jpeg, EXIF_MARKER, note_exif);
  jpeg_read_header(jpeg, TRUE);
  int64_t most;
  TD_TRY(td_decoding_take_header(decoding, (td_picture_size){jpeg->image_width, jpeg->image_height},
                                 self->exif, &most));
  jpeg->scale_num = 1;
  for (jpeg->scale_denom = DCTSIZE; jpeg->scale_denom > most;) jpeg->scale_denom /= 2;
  jpeg->out_color_space = jpeg->num_components == 4 ? JCS_CMYK : JCS_EXT_RGB;
  TD_TRY(td_decoding_begin_rows(decoding, jpeg->scale_denom, false));
  TD_TRY(charge_library_memory(self));
  jpeg_start_decompress(jpeg);
  read_rows(self);
  return TD_OK;
}

static td_status read_guarded(reader *self) {
  if (setjmp(self->escape)) return self->failure;
  return read_picture(self);
}

td_status td_decode_jpeg(td_decoding *decoding) {
  reader self = {.progress = {on_progress}, .decoding = decoding};
  self.jpeg.err = jpeg_std_error(&self.errors);
  self.errors.error_exit = on_error;
  self.errors.emit_message = on_warning;
  td_status status = read_guarded(&self);
  jpeg_destroy_decompress(&self.jpeg);
  td_budget_refund(self.charged_bytes);
  return status;
}

td_status td_check_picture_codecs(void) { return TD_OK; }
