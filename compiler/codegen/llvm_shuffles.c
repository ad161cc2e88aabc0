#include "compiler/codegen/llvm_shuffles.h"

#include "base/checked.h"

enum { MAX_SPREAD = 4, MAX_RUNS = 64 };
static const int64_t idle = INT64_MIN;

typedef struct {
  td_emitter *emitter;
  td_expr load;
  int lanes;
  LLVMValueRef base;
  int64_t *offsets; // from the base; `idle` where the mask is off
} pattern;

static bool read_lane(LLVMValueRef vector, int lane, int64_t *out) {
  LLVMValueRef item =
      LLVMIsConstant(vector) ? LLVMGetAggregateElement(vector, (unsigned)lane) : NULL;
  if (!item || !LLVMIsAConstantInt(item)) return false;
  *out = LLVMConstIntGetSExtValue(item);
  return true;
}

static void add_to_base(pattern *self, td_expr term, int64_t factor) {
  td_emitter *emitter = self->emitter;
  LLVMValueRef product = LLVMBuildMul(emitter->builder, td_emit_expr(emitter, term),
                                      td_llvm_int(emitter, TD_INDEX, factor), "");
  self->base = LLVMBuildAdd(emitter->builder, self->base, product, "");
}

// False if the term differs among the lanes by more than constants.
static bool add_term(pattern *self, td_expr e, int64_t factor) {
  if (e->kind == TD_ADD || e->kind == TD_SUB)
    return add_term(self, e->args[0], factor) &&
           add_term(self, e->args[1], e->kind == TD_ADD ? factor : td_wrapping_mul(factor, -1));
  bool is_ramp = e->kind == TD_RAMP && td_is_const(e->args[1]);
  if (e->kind == TD_BROADCAST || is_ramp) add_to_base(self, e->args[0], factor);
  if (e->kind == TD_BROADCAST) return true;
  LLVMValueRef values = is_ramp ? NULL : td_emit_expr(self->emitter, e); // which LLVM folds
  for (int i = 0; i < self->lanes; i++) {
    int64_t value = is_ramp ? td_wrapping_mul(e->args[1]->value.integer, i) : 0;
    if (!is_ramp && !read_lane(values, i, &value)) return false;
    self->offsets[i] = td_wrapping_add(self->offsets[i], td_wrapping_mul(value, factor));
    if (self->offsets[i] < INT32_MIN || self->offsets[i] > INT32_MAX) return false;
  }
  return true;
}

static bool apply_mask(pattern *self) {
  for (int i = 0; self->emitter->mask && i < self->lanes; i++) {
    int64_t is_on;
    if (!read_lane(self->emitter->mask, i, &is_on)) return false;
    if (!is_on) self->offsets[i] = idle;
  }
  return true;
}

static LLVMValueRef load_run(const pattern *self, int64_t offset, int64_t count) {
  td_emitter *emitter = self->emitter;
  LLVMValueRef index =
      LLVMBuildAdd(emitter->builder, self->base, td_llvm_int(emitter, TD_INDEX, offset), "");
  LLVMTypeRef element = td_llvm_stored_type(emitter, self->load->buffer->type);
  LLVMValueRef address = LLVMBuildGEP2(emitter->builder, element,
                                       td_llvm_lookup(emitter, self->load->buffer), &index, 1, "");
  LLVMValueRef run =
      LLVMBuildLoad2(emitter->builder, LLVMVectorType(element, (unsigned)count), address, "");
  LLVMSetAlignment(run, 1);
  return run;
}

// Runs that may overlap cover the lanes from the lowest to the highest, and nothing outside them.
static LLVMValueRef load_close_lanes(const pattern *self) {
  int64_t low = INT64_MAX, high = INT64_MIN, width = 1;
  bool has_idle_lanes = false;
  for (int i = 0; i < self->lanes; i++) {
    has_idle_lanes |= self->offsets[i] == idle;
    if (self->offsets[i] == idle) continue;
    low = td_min64(low, self->offsets[i]);
    high = td_max64(high, self->offsets[i]);
  }
  if (low > high || high - low >= (int64_t)MAX_SPREAD * self->lanes) return NULL;
  while (2 * width <= td_min64(high - low + 1, self->lanes)) width *= 2;
  int *picks = TD_NEW_ARRAY(&self->emitter->arena, int, self->lanes);
  LLVMValueRef all = NULL;
  for (int64_t next = low; next <= high; next += width) {
    int64_t start = td_min64(next, high + 1 - width);
    for (int i = 0; i < self->lanes; i++) {
      int64_t offset = self->offsets[i];
      picks[i] = offset >= next && offset < next + width ? (int)(offset - start) : -1;
    }
    LLVMValueRef run = load_run(self, start, width);
    run = td_llvm_shuffle(self->emitter, run, run, picks, self->lanes);
    for (int i = 0; i < self->lanes; i++) picks[i] = picks[i] < 0 ? i : self->lanes + i;
    all = all ? td_llvm_shuffle(self->emitter, all, run, picks, self->lanes) : run;
  }
  // Poison in an idle lane would spread to a divisor, or to the mask of another load.
  return has_idle_lanes ? LLVMBuildFreeze(self->emitter->builder, all, "") : all;
}

static bool takes_turns(const pattern *self, int runs) {
  for (int i = 0; i < self->lanes; i++)
    if (self->offsets[i] == idle || self->offsets[i] != self->offsets[i % runs] + i / runs)
      return false;
  return self->lanes % runs == 0 && self->lanes > runs;
}

static bool lies_in_runs(const pattern *self, int runs) {
  int length = self->lanes / runs;
  for (int i = 0; length && i < self->lanes; i++)
    if (self->offsets[i] == idle || self->offsets[i] != self->offsets[i - i % length] + i % length)
      return false;
  return self->lanes % runs == 0 && length >= MAX_SPREAD;
}

// Interleaves every `step`th run from `first` on, two sequences at a time, as CPUs can.
static LLVMValueRef interleave(const pattern *self, int runs, int first, int step) {
  if (step == runs) return load_run(self, self->offsets[first], self->lanes / runs);
  int count = self->lanes / step, *picks = TD_NEW_ARRAY(&self->emitter->arena, int, count);
  for (int i = 0; i < count; i++) picks[i] = i / 2 + i % 2 * (count / 2);
  LLVMValueRef even = interleave(self, runs, first, 2 * step),
               odd = interleave(self, runs, first + step, 2 * step);
  return td_llvm_shuffle(self->emitter, even, odd, picks, count);
}

// Each run's offset is `step` lanes after that of the one before.
static LLVMValueRef concatenate(const pattern *self, int runs, int step, int first, int count) {
  int length = self->lanes / runs, *picks = TD_NEW_ARRAY(&self->emitter->arena, int, self->lanes);
  if (count == 1) return load_run(self, self->offsets[first * step], length);
  for (int i = 0; i < count * length; i++) picks[i] = i;
  LLVMValueRef front = concatenate(self, runs, step, first, count / 2),
               back = concatenate(self, runs, step, first + count / 2, count / 2);
  return td_llvm_shuffle(self->emitter, front, back, picks, count * length);
}

// One instruction picks any bytes of two registers, but LLVM would still go in stages.
static LLVMValueRef interleave_runs(const pattern *self, int runs) {
  enum { REGISTER_BYTES = 64 };
  td_emitter *emitter = self->emitter;
  if (self->load->type.bits != 8 || self->lanes != 2 * REGISTER_BYTES ||
      !td_llvm_has_feature(emitter, "avx512vbmi"))
    return interleave(self, runs, 0, 1);
  LLVMValueRef args[] = {concatenate(self, runs, 1, 0, runs / 2), NULL,
                         concatenate(self, runs, 1, runs / 2, runs / 2)},
               picks[2 * REGISTER_BYTES], halves[2];
  int in_order[2 * REGISTER_BYTES];
  for (int i = 0; i < self->lanes; i++) {
    picks[i] = td_llvm_int(emitter, TD_U8, i % runs * (self->lanes / runs) + i / runs);
    in_order[i] = i;
  }
  for (int i = 0; i < 2; i++) {
    args[1] = LLVMConstVector(picks + i * REGISTER_BYTES, REGISTER_BYTES);
    halves[i] = td_llvm_intrinsic(emitter, "llvm.x86.avx512.vpermi2var.qi.512", 0, NULL, 3, args);
  }
  return td_llvm_shuffle(emitter, halves[0], halves[1], in_order, self->lanes);
}

LLVMValueRef td_emit_shuffled_load(td_emitter *self, td_expr load) {
  int lanes = load->type.lanes;
  pattern found = {self, load, lanes, td_llvm_int(self, TD_INDEX, 0),
                   TD_NEW_ARRAY(&self->arena, int64_t, lanes)};
  if (!add_term(&found, load->args[0], 1) || !apply_mask(&found)) return NULL;
  for (int runs = 2; runs <= MAX_RUNS; runs *= 2)
    if (takes_turns(&found, runs)) return interleave_runs(&found, runs);
    else if (lies_in_runs(&found, runs)) return concatenate(&found, runs, lanes / runs, 0, runs);
  return load_close_lanes(&found);
}
