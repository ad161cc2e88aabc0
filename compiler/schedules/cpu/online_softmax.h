// Attention that takes the keys a chunk at a time, so that no row of scores ever exists whole. Each
// chunk has a softmax of its own, and a running result is rescaled whenever a larger score turns
// up.
//
// All tensors are [chunk or part][batch axes...][band][row][key or column]. The last band repeats
// the last row and the last chunk is masked, so that all the inner extents are fixed.
#pragma once

#include "compiler/ops/attention.h"
#include "compiler/schedules/algorithm.h"

typedef struct {
  td_attention attention;
  int64_t band_rows, chunk_keys;
  td_size parts; // of the chunks, each with a running result of its own
  td_te *scores, *largest, *weights, *totals;
  td_te *reach;   // the last position in each band; NULL if all chunks are needed
  td_te *running; // and its siblings
  td_te *merged;  // of all parts; NULL if there is one
} td_online_softmax;

// False unless the call is attention that can be cut into chunks.
bool td_read_online_softmax(const td_op_call *call, td_online_softmax *out);
// The place of the mask that holds the queries' positions, or 0 if there is none.
size_t td_find_position_mask(const td_attention *attention);

// The axes before the row.
td_dims td_chunks_and_bands(const td_online_softmax *self);
td_te *td_declare_chunks(const td_online_softmax *self, const char *name, td_size last);
// These take the axes of such a tensor.
td_expr td_query_in_band(const td_online_softmax *self, const td_expr *axes, td_expr depth);
td_expr td_key_in_chunk(const td_online_softmax *self, td_expr chunk, td_expr within);

// Defines the weights, from the products of queries and keys.
void td_weigh_chunks(td_online_softmax *self, const td_te *products);
// Returns the result of attention, from each chunk's sums of weighted values. With more than one
// part, threads can share the keys. With one, the chunks that a band cannot see are skipped.
td_te *td_combine_chunks(td_online_softmax *self, const td_te *sums, int64_t most_parts);

// Puts the loop over the chunks outside the running result's axes from `first` on, and has it
// compute the weights. Returns that loop.
td_expr td_schedule_chunks(const td_target *target, const td_online_softmax *self,
                           td_schedule *schedule, int first);
