// Kernels whose drafts have one fingerprint share their code, so it must tell near ones apart.
#include "compiler/loops/fingerprint.h"

#include "base/memory.h"
#include "compiler/te/intrinsics.h"
#include "tests/unit/support/suite.h"

typedef struct {
  int64_t rows, columns, row_stride;
  const td_intrinsic *(*intrinsic)(td_ir *, td_dot_shape);
  td_dtype operands;
} draft;

static td_digest fingerprint_of(const draft *self) {
  td_ir ir = {0};
  td_buffer buffer = {"a",
                      TD_F32,
                      2,
                      {td_index(&ir, self->rows), td_index(&ir, self->columns)},
                      .strides = self->row_stride ? (int64_t[]){self->row_stride, 1} : NULL};
  td_expr one = td_index(&ir, 1);
  td_stmt store =
      td_store(&ir, td_load(&ir, &buffer, 2, (td_expr[]){one, one}), td_number(&ir, TD_F32, 0));
  td_note note = {"tensorize", .intrinsic = self->intrinsic(
                                   &ir, (td_dot_shape){4, 4, self->operands, self->operands})};
  td_function function = {"kernel", .body = td_with_note(&ir, &note, store)};
  TD_PUSH(&ir.arena, &function.args, &buffer);
  td_digest digest = td_draft_fingerprint(&function);
  ck_assert_ok(td_ir_take_error(&ir));
  td_ir_release(&ir);
  return digest;
}

static const draft drafts[] = {
    {4, 6, 0, td_dot_intrinsic, TD_I8},  {6, 4, 0, td_dot_intrinsic, TD_I8},
    {4, 6, 8, td_dot_intrinsic, TD_I8},  {4, 6, 0, td_small_dot_intrinsic, TD_I8},
    {4, 6, 0, td_dot_intrinsic, TD_I16},
};

START_TEST(only_equal_drafts_match) {
  for (int other = 0; other < (int)TD_COUNT(drafts); other++)
    ck_assert_int_eq(td_digest_equal(fingerprint_of(&drafts[_i]), fingerprint_of(&drafts[other])),
                     _i == other);
}
END_TEST

TD_SUITE("fingerprints") { TD_TEST_EACH(only_equal_drafts_match, TD_COUNT(drafts)); }
