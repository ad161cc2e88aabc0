// Places tensors in the memory of one device while a run goes on. Addresses are numbers, which
// come before the memory does: some tensors are placed, and then one more workspace is borrowed for
// all that did not fit into the earlier ones. Nothing ever moves.
#pragma once

#include "base/arena.h"
#include "graph-runtime/workspace.h"

typedef struct {
  uint64_t start, end;
  size_t holders;
  size_t filled; // the bytes that hold something
} td_heap_span;

typedef struct {
  td_workspace *workspace;
  uint64_t start;
} td_heap_block;

// Ready for use once its first two fields are set.
typedef struct {
  td_arena *arena;
  td_workspace_pool *pool;
  TD_LIST(td_heap_span) spans; // in order. An empty one at the end of each block is a fence.
  TD_LIST(td_heap_block) blocks;
  uint64_t top, covered; // the highest end that a span has had, and the end of the last block
} td_heap;

// The lowest gap that fits, so that the same few addresses are reused while they are in cache. It
// has one holder, and `filled` of its `bytes` are in use. There must be some bytes.
uint64_t td_heap_take(td_heap *heap, size_t bytes, size_t filled);
void td_heap_hold(td_heap *heap, uint64_t address);
void td_heap_drop(td_heap *heap, uint64_t address);
// Lets a tensor of `bytes` become longer where it is, if there is room and no other has done so.
bool td_heap_extend(td_heap *heap, uint64_t address, size_t bytes, size_t longer);

// Borrows memory for all that has been placed.
td_status td_heap_cover(td_heap *heap);
// Of an address that is covered.
const td_heap_block *td_heap_block_at(const td_heap *heap, uint64_t address);
void td_heap_release(td_heap *heap);
