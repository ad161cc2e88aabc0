// Tensor data as JSON text, read and written directly: cJSON would round 64-bit integers, refuse
// NaN, and spend 80 bytes on each number.
#pragma once

#include "daemon/protocol/spool.h"

// A request taken apart into what cJSON can be trusted with, and what it cannot.
typedef struct {
  // The text with each input's "data" replaced by its position in `arrays`. Line breaks are kept,
  // so that errors give the right line. The caller frees it.
  td_text rest;
  td_body_parts arrays;
  td_bytes sequence_id; // its digits, if it is a plain integer
} td_cut_json;

td_status td_cut_json_apart(td_arena *arena, td_turn *turn, td_bytes json, td_cut_json *out);
// The text of the list that `data`, a value in `rest`, stands for. False if it is no list.
bool td_take_cut_array(td_cut_json *cut, const cJSON *data, td_bytes *out);

// Fills a tensor from a flat or nested list.
td_status td_parse_tensor_data(td_turn *turn, td_bytes array, const td_tensor *tensor);
td_status td_print_tensor_data(td_spool *out, const td_tensor *tensor);
