#include "compiler/codegen/gpu/ptx.h"
#include "compiler/loops/approximate.h"
#include "compiler/loops/gpu/math.h"
#include "compiler/loops/rewrite.h"

static td_expr expand(td_ir *ir, td_expr e, void *unused) {
  (void)unused;
  if (e->kind != TD_MATH || e->type.bits == 64) return e;
  const char *name = e->function->name;
  td_expr single = td_math(ir, name, td_cast(ir, TD_F32, e->args[0]));
  return td_cast(ir, e->type,
                 td_streq(name, "log") ? td_write_out_math(ir, single)
                                       : td_approximate_math(ir, single));
}

td_stmt td_ptx_expand_math(td_ir *ir, td_stmt s) {
  return td_rewrite_exprs_in(ir, s, expand, NULL);
}

static bool needs_library(td_expr e, void *status) {
  const char *name = td_library_function_of(e);
  if (name)
    *(td_status *)status = td_fail(TD_UNSUPPORTED, "cuda has no %s for %s", name,
                                   td_dtype_name(td_with_lanes(e->type, 1)));
  return name;
}

td_status td_ptx_supports(const td_function *function, const td_target *target) {
  enum { MAX_PARAMETERS = 4096 / 8 };
  (void)target;
  td_status status = TD_OK;
  if (td_any_expr_in(function->body, needs_library, &status)) return status;
  if (function->args.count < MAX_PARAMETERS) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "%zu tensors are too many for one kernel", function->args.count);
}
