// Stands in for jpeg.c and png.c in a build without their libraries.
#include "pictures/codec.h"

#ifdef TD_WITHOUT_CODECS
td_status td_check_picture_codecs(void) {
  return td_fail(
      TD_UNSUPPORTED,
      "this build reads no pictures, since it was made without libjpeg-turbo and libspng");
}

td_status td_decode_jpeg(td_decoding *decoding) {
  (void)decoding;
  return td_check_picture_codecs();
}

td_status td_decode_png(td_decoding *decoding) { return td_decode_jpeg(decoding); }

td_status td_picture_encode_png(td_arena *arena, const td_picture *picture, td_bytes *out) {
  (void)arena, (void)picture, (void)out;
  return td_check_picture_codecs();
}
#endif
