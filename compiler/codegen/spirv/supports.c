// What a Vulkan device is not given, so that the CPU takes it.
#include <inttypes.h>

#include "compiler/codegen/spirv/spirv.h"
#include "compiler/loops/gpu/math.h"
#include "compiler/loops/rewrite.h"
#include "devices/vulkan/interface.h"

typedef struct {
  const td_target *target;
  td_status lack;
} checker;

static bool is_double(td_dtype type) { return td_is_float(type) && type.bits == 64; }

static td_status check_operation(td_expr e, const td_target *target) {
  const char *function = td_library_function_of(e);
  if (is_double(e->type) && !td_spec_number(&target->spec, "supports_float64", 0))
    return td_fail(TD_UNSUPPORTED, "the device has no float64");
  if (td_is_bfloat(e->type)) return td_fail(TD_UNSUPPORTED, "vulkan has no bfloat16");
  if (e->kind == TD_CAST && td_is_float(e->type) && e->type.bits == 16 &&
      is_double(e->args[0]->type))
    return td_fail(TD_UNSUPPORTED, "vulkan has no conversion from float64 to float16");
  if (!function || (!is_double(e->type) && td_can_write_out(function))) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "vulkan has no %s for %s", function,
                 td_dtype_name(td_with_lanes(e->type, 1)));
}

static bool is_lacking(td_expr e, void *context) {
  checker *self = context;
  return (self->lack = check_operation(e, self->target));
}

static td_status check_range(const td_buffer *buffer, const td_target *target) {
  int64_t bytes = td_buffer_elements(buffer) * (int64_t)td_dtype_bytes(buffer->type),
          most = td_spec_number(&target->spec, "max_storage_buffer_range", TD_VULKAN_LEAST_RANGE);
  if (bytes <= most) return TD_OK;
  return td_fail(TD_UNSUPPORTED,
                 "a tensor has %" PRId64 " bytes, but the device binds only %" PRId64, bytes, most);
}

// Of one thread, in the loops whose extents are fixed. A shader watches the others as it runs.
static double fixed_turns(td_stmt s) {
  if (td_is_pragma(s, "tensorize")) return 0; // its loops become an instruction
  double turns = 0;
  for (size_t i = 0; td_stmt_child(s, i); i++) turns += fixed_turns(td_stmt_child(s, i));
  if (s->kind != TD_FOR || td_is_grid_axis(s->loop.kind) || !td_is_const(s->loop.extent))
    return turns;
  double extent = (double)s->loop.extent->value.integer;
  return s->loop.kind == TD_SERIAL && extent > 1 ? (extent + 1) * (turns + 1) : extent * turns;
}

td_status td_spirv_supports(const td_function *function, const td_target *target) {
  checker found = {target};
  if (td_any_expr_in(function->body, is_lacking, &found)) return found.lack;
  for (size_t i = 0; i < function->args.count; i++)
    TD_TRY(check_range(function->args.items[i], target));
  int64_t most = td_spec_number(&target->spec, "max_loop_turns", 0);
  double turns = fixed_turns(function->body);
  if (!most || turns <= (double)most) return TD_OK;
  return td_fail(TD_UNSUPPORTED,
                 "a thread would loop %.0f times, but the driver ends loops after %" PRId64, turns,
                 most);
}
