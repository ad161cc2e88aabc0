// A connection's bytes, all the way through: HTTP, inflation, decoding, binding to a model that
// echoes its inputs, and the reply. The first byte says how the rest is cut into reads.
#include <assert.h>

#include "base/checked.h"
#include "base/memory.h"
#include "daemon/http/inflate.h"
#include "daemon/http/parser.h"
#include "daemon/interface/binding.h"
#include "daemon/protocol/inference_reply.h"
#include "daemon/protocol/inference_request.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_BYTES = 1 << 16 };

static td_refusal admit(td_request *request, void *context) {
  (void)context;
  bool is_compressed;
  return td_check_encoding(request, &is_compressed);
}

static td_status echo(td_request *request, const td_inference_request *decoded) {
  td_arena *arena = &request->arena;
  td_interface model = {.is_batching = decoded->priority % 2};
  for (size_t i = 0; i < decoded->inputs.count; i++) {
    const td_tensor *given = &decoded->inputs.items[i].tensor;
    TD_PUSH(arena, &model.inputs, (td_port){{given->name, given->type}, .any_rank = true});
  }
  if (decoded->is_raw) TD_PUSH(arena, &model.inputs, (td_port){{"x", TD_I16, TD_SHAPE(-1, -1, 3)}});
  model.outputs = model.inputs;
  TD_PUSH(arena, &model.labels, "label");

  td_binding binding;
  td_reply reply;
  TD_TRY(td_bind_request(arena, &model, decoded, NULL, MAX_BYTES, &binding));
  for (size_t i = 0; i < model.inputs.count; i++) {
    td_tensor *input = &binding.inputs[i];
    input->data = td_arena_copy(arena, input->data, td_tensor_bytes(input));
  }
  return td_encode_inference(
      arena, NULL,
      &(td_inference_result){"echo", decoded->id, 1, &model, &binding.outputs, binding.inputs},
      &reply, &(size_t){0});
}

static td_status serve(td_request *request) {
  bool is_compressed;
  td_inference_request decoded;
  TD_TRY(td_check_encoding(request, &is_compressed).error);
  if (is_compressed) TD_TRY(td_inflate_body(request, NULL, MAX_BYTES).error);
  TD_TRY(td_decode_inference(request, NULL, &decoded));
  TD_TRY(td_hold_regions(&(td_regions){0}, &decoded));
  return echo(request, &decoded);
}

// Mutation seldom keeps Content-Length right, so the bytes are also tried as a body alone.
static void serve_as_body(td_bytes body) {
  td_request request = {.body = body};
  td_status_free(serve(&request));
  td_arena_release(&request.arena);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static const td_limits limits = {MAX_BYTES, MAX_BYTES};
  if (!size) return 0;
  serve_as_body((td_bytes){data + 1, size - 1});

  td_http_intake intake = {&limits, admit};
  td_http_parser parser = {&intake};
  td_http_parser_reset(&parser);
  for (size_t at = 1; at < size && !parser.is_lost;) {
    char *room;
    size_t most = td_http_parser_body_room(&parser, &room),
           piece = (size_t)td_min64((int64_t)(size - at), data[0] ? data[0] : MAX_BYTES);
    at +=
        td_http_parser_feed(&parser, (const char *)data + at, most && most < piece ? most : piece);
    if (!parser.is_complete) continue;
    if (!parser.refusal.error) td_status_free(serve(&parser.request));
    td_http_parser_reset(&parser);
  }
  td_http_parser_reset(&parser);
  assert(intake.buffered_bytes == 0);
  return 0;
}
