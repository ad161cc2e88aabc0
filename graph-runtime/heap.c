#include "graph-runtime/heap.h"

#include <string.h>

#include "base/checked.h"
#include "base/memory.h"

static uint64_t aligned(uint64_t bytes) {
  return (uint64_t)td_round_up((int64_t)bytes, TD_ALIGNMENT);
}

uint64_t td_heap_take(td_heap *self, size_t bytes, size_t filled) {
  uint64_t start = 0, room = aligned(bytes);
  size_t at = 0;
  for (; at < self->spans.count && start + room > self->spans.items[at].start; at++)
    start = self->spans.items[at].end;
  TD_PUSH(self->arena, &self->spans, (td_heap_span){0});
  td_heap_span *span = &self->spans.items[at];
  memmove(span + 1, span, (self->spans.count - 1 - at) * sizeof *span);
  *span = (td_heap_span){start, start + room, 1, filled};
  if (span->end > self->top) self->top = span->end;
  return start;
}

static td_heap_span *span_at(const td_heap *self, uint64_t address) {
  td_heap_span *span = self->spans.items;
  while (span->end <= address) span++;
  return span;
}

void td_heap_hold(td_heap *self, uint64_t address) { span_at(self, address)->holders++; }

void td_heap_drop(td_heap *self, uint64_t address) {
  td_heap_span *span = span_at(self, address);
  if (--span->holders) return;
  memmove(span, span + 1, (size_t)(self->spans.items + --self->spans.count - span) * sizeof *span);
}

bool td_heap_extend(td_heap *self, uint64_t address, size_t bytes, size_t longer) {
  td_heap_span *span = span_at(self, address);
  if (span->filled != bytes || longer > span->end - span->start) return false;
  span->filled = longer;
  span->holders++;
  return true;
}

// One of four sizes for each power of two, so that slightly larger requests can follow.
static uint64_t with_slack(uint64_t bytes) {
  int64_t step = TD_ALIGNMENT;
  while ((uint64_t)step * 8 <= bytes) step *= 2;
  return (uint64_t)td_round_up((int64_t)bytes, step);
}

// Blocks grow with their number, or a loop whose tensors grow would take one in each round.
static uint64_t next_block_bytes(const td_heap *self) {
  enum { EXACT_BLOCKS = 3 };
  uint64_t missing = self->top - self->covered,
           least = self->blocks.count < EXACT_BLOCKS
                       ? 0
                       : (self->covered - self->blocks.items[EXACT_BLOCKS - 1].start) / 2;
  return with_slack(missing > least ? missing : least);
}

td_status td_heap_cover(td_heap *self) {
  if (self->top <= self->covered) return TD_OK;
  uint64_t bytes = next_block_bytes(self);
  if (self->covered + bytes > TD_MAX_TENSOR_BYTES)
    return td_fail(TD_EXHAUSTED, "the model needs too much memory");
  td_heap_block block = {.start = self->covered};
  TD_TRY(td_borrow_workspace(self->pool, (size_t)bytes, &block.workspace));
  TD_PUSH(self->arena, &self->blocks, block);
  self->covered += block.workspace->bytes / TD_ALIGNMENT * TD_ALIGNMENT;
  TD_PUSH(self->arena, &self->spans, (td_heap_span){self->covered, self->covered, 1});
  return TD_OK;
}

const td_heap_block *td_heap_block_at(const td_heap *self, uint64_t address) {
  const td_heap_block *block = &self->blocks.items[self->blocks.count - 1];
  while (block->start > address) block--;
  return block;
}

void td_heap_release(td_heap *self) {
  for (size_t i = 0; i < self->blocks.count; i++) {
    td_workspace *workspace = self->blocks.items[i].workspace;
    workspace->used_bytes = (size_t)td_min64((int64_t)(self->top - self->blocks.items[i].start),
                                             (int64_t)workspace->bytes);
    td_return_workspace(self->pool, workspace);
  }
}
