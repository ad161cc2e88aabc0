#include "compiler/codegen/gpu/opencl.h"

#include <inttypes.h>

#include "compiler/codegen/c_emitter.h"
#include "compiler/loops/rewrite.h"
#include "devices/cpu/kernel.h"

#define TEXT(...) td_arena_printf(c->arena, __VA_ARGS__)
#define SINGLE_PRECISION(name) "#define " #name "f(x) " #name "((float)(x))\n"

// The names that C's printer uses. Nothing here needs doubles, which many GPUs lack.
static const char prelude[] =
    "typedef char int8_t; typedef short int16_t; typedef int int32_t; typedef long int64_t;\n"
    "typedef uchar uint8_t; typedef ushort uint16_t; typedef uint uint32_t;\n"
    "typedef ulong uint64_t;\n"
    "#define INT64_MIN LONG_MIN\n"
    "#define EXTREMA(T) \\\n"
    "  static inline T td_min_##T(T a, T b) { return b < a ? b : a; } \\\n"
    "  static inline T td_max_##T(T a, T b) { return a < b ? b : a; }\n"
    "EXTREMA(float) EXTREMA(int32_t) EXTREMA(int64_t) EXTREMA(uint64_t)\n"
    "#ifdef cl_khr_fp64\n"
    "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
    "EXTREMA(double)\n"
    "#endif\n"
    "static inline long td_div_int64_t(long a, long b) {\n"
    "  if (b == 0 || b == -1) return (long)((ulong)a * (ulong)b);\n"
    "  return a / b - (a % b != 0 && (a < 0) != (b < 0));\n"
    "}\n"
    "static inline long td_mod_int64_t(long a, long b) {\n"
    "  return b ? (long)((ulong)a - (ulong)td_div_int64_t(a, b) * (ulong)b) : 0;\n"
    "}\n"
    "static inline ulong td_div_uint64_t(ulong a, ulong b) { return b ? a / b : 0; }\n"
    "static inline ulong td_mod_uint64_t(ulong a, ulong b) { return b ? a % b : 0; }\n"
    "#define td_to_int64_t(x) (isnan(x) ? 0 : convert_long_sat(x))\n"
    "#define td_to_uint64_t(x) (isnan(x) ? 0 : convert_ulong_sat(x))\n"
    "#define td_clamp_float(x, low, high) clamp(td_to_int64_t(x), (long)(low), (long)(high))\n"
    "#define td_clamp_double td_clamp_float\n"
    "static inline float td_from_half(ushort bits) { return vload_half(0, (half *)&bits); }\n"
    "static inline ushort td_to_half(float x) {\n"
    "  ushort bits;\n"
    "  vstore_half_rte(x, 0, (half *)&bits);\n"
    "  return bits;\n"
    "}\n"
    "#define nearbyint rint\n"
    "#define powf(x, y) pow((float)(x), (float)(y))\n"
    "#define fmodf(x, y) fmod((float)(x), (float)(y))\n" TD_MATH_FUNCTIONS(SINGLE_PRECISION);

static bool is_double(td_expr e, void *unused) {
  (void)unused;
  return td_is_float(e->type) && e->type.bits == 64;
}

static bool rounds_double_to_half(td_expr e, void *unused) {
  return e->kind == TD_CAST && td_is_float(e->type) && e->type.bits == 16 &&
         is_double(e->args[0], unused);
}

td_status td_opencl_supports(const td_function *function, const td_target *target) {
  if (td_any_expr_in(function->body, is_double, NULL) &&
      !td_spec_number(&target->spec, "supports_float64", 0))
    return td_fail(TD_UNSUPPORTED, "the device has no float64");
  if (td_any_expr_in(function->body, rounds_double_to_half, NULL))
    return td_fail(TD_UNSUPPORTED, "opencl has no conversion from float64 to float16");
  if (2 * ((int64_t)function->args.count + 1) + (int64_t)function->sizes.count >
      td_spec_number(&target->spec, "max_function_args", INT64_MAX))
    return td_fail(TD_UNSUPPORTED, "%zu tensors are too many for one kernel", function->args.count);
  return TD_OK;
}

typedef struct {
  td_c_emitter c; // first, so that its hook leads back here
  td_map spaces;  // of the buffers that are not private
} translator;

static bool is_float_vector(td_dtype type) {
  return td_is_float(type) && type.bits == 32 && (type.lanes == 2 || type.lanes == 4);
}

// Whether it can be written with OpenCL's vector types. Other vectors become loops over lanes.
static bool is_native(td_expr e, bool is_guarded) {
  const td_expr *args = e->args;
  if (!is_float_vector(e->type)) return false;
  switch (e->kind) {
  case TD_LOAD:
    return args[0]->kind == TD_RAMP && td_is_int(args[0]->args[1], 1) && !td_reads_memory(args[0]);
  // The printer may compute a scalar ahead of its guard.
  case TD_BROADCAST: return !is_guarded || !td_reads_memory(e);
  case TD_GUARD:
    return args[0]->type.lanes == 1 && !td_reads_memory(args[0]) && is_native(args[1], true) &&
           is_native(args[2], true);
  case TD_ADD:
  case TD_MUL: return is_native(args[0], is_guarded) && is_native(args[1], is_guarded);
  default: return false;
  }
}

static const char *address(td_c_emitter *c, td_expr access) {
  const char *index = td_c_expr(c, access->args[0]->args[0]);
  return TEXT("%s + %s", (const char *)td_map_get(&c->names, access->buffer), index);
}

// vload and vstore promise no alignment, and some drivers then move the lanes one by one.
static const char *aligned_vector(translator *self, td_expr access) {
  td_c_emitter *c = &self->c;
  const char *space = td_map_get(&self->spaces, access->buffer);
  if (!space || td_access_alignment(access) < td_dtype_bytes(access->type)) return NULL;
  return TEXT("*(%s float%d *)(%s)", space, access->type.lanes, address(c, access));
}

static const char *vector(translator *self, td_expr e) {
  td_c_emitter *c = &self->c;
  int lanes = e->type.lanes;
  if (e->kind == TD_BROADCAST) return TEXT("(float%d)(%s)", lanes, td_c_expr(c, e->args[0]));
  if (e->kind == TD_LOAD) {
    const char *whole = aligned_vector(self, e);
    return whole ? whole : TEXT("vload%d(0, %s)", lanes, address(c, e));
  }
  const char *a = vector(self, e->args[e->count - 2]), *b = vector(self, e->args[e->count - 1]);
  return e->kind == TD_GUARD ? TEXT("(%s ? %s : %s)", td_c_expr(c, e->args[0]), a, b)
                             : TEXT("(%s %c %s)", a, e->kind == TD_ADD ? '+' : '*', b);
}

static bool print_special(td_c_emitter *c, td_stmt s) {
  enum { MAX_WEIGHT = 2000 }; // since vectors get no temporaries
  translator *self = (translator *)c;
  if (s == td_barrier()) td_c_line(c, "barrier(CLK_LOCAL_MEM_FENCE);");
  if (s->kind != TD_STORE) return s == td_barrier();
  td_expr target = s->store.target;
  if (s->store.value->weight > MAX_WEIGHT || !is_native(target, false) ||
      !is_native(s->store.value, false))
    return false;
  const char *value = vector(self, s->store.value), *whole = aligned_vector(self, target);
  if (whole) td_c_line(c, "%s = %s;", whole, value);
  else td_c_line(c, "vstore%d(%s, 0, %s);", target->type.lanes, value, address(c, target));
  return true;
}

static void declare_global(translator *self, td_stmt body, const td_buffer *buffer,
                           const char *start) {
  td_c_emitter *c = &self->c;
  if (!td_accesses(body, buffer)) return;
  const char *space = td_writes(body, buffer) ? "global" : "global const",
             *type = td_c_stored_type(c->arena, buffer->type);
  td_map_put(c->arena, &self->spaces, buffer, space);
  td_c_line(c, "%s %s *restrict %s = (%s %s *)(%s);", space, type,
            td_c_name(c, buffer, buffer->name), space, type, start);
}

static void declare_index(td_c_emitter *c, td_expr var, const char *query, int axis) {
  if (var)
    td_c_line(c, "const long %s = %s(%d);", td_c_name(c, var, var->variable->name), query, axis);
}

static void open_launch(translator *self, const td_gpu_kernel *kernel,
                        const td_launch_loops *launch) {
  td_c_emitter *c = &self->c;
  const int64_t *threads = launch->grid.threads;
  size_t count = kernel->function->args.count;
  td_c_line(c, "kernel __attribute__((reqd_work_group_size(%d, %d, %d))) void %s(", (int)threads[0],
            (int)threads[1], (int)threads[2], launch->grid.name);
  const td_exprs *sizes = &kernel->size_vars;
  for (size_t i = 0; i <= count; i++)
    td_c_line(c, "    global char *memory%zu, ulong offset%zu%s", i, i,
              i < count || sizes->count ? "," : ") {");
  for (size_t i = 0; i < sizes->count; i++)
    td_c_line(c, "    long %s%s", td_c_name(c, sizes->items[i], sizes->items[i]->variable->name),
              i + 1 < sizes->count ? "," : ") {");
  c->indent++;
  for (size_t i = 0; i < count; i++)
    declare_global(self, launch->body, kernel->function->args.items[i],
                   TEXT("memory%zu + offset%zu", i, i));
  for (size_t i = 0; i < kernel->scratch.count; i++)
    declare_global(self, launch->body, kernel->scratch.items[i].buffer,
                   TEXT("memory%zu + offset%zu + %s", count, count,
                        td_c_expr(c, kernel->scratch.items[i].offset)));
  for (size_t i = 0; i < launch->shared.count; i++) {
    const td_buffer *buffer = launch->shared.items[i];
    int64_t elements = td_buffer_elements(buffer);
    td_map_put(c->arena, &self->spaces, buffer, "local");
    td_c_line(c, "local %s %s[%" PRId64 "] __attribute__((aligned(%d)));",
              td_c_stored_type(c->arena, buffer->type), td_c_name(c, buffer, buffer->name),
              elements ? elements : 1, TD_SHARED_ALIGNMENT);
  }
  for (int axis = 0; axis < TD_GPU_AXES; axis++) {
    declare_index(c, launch->block_index[axis], "get_group_id", axis);
    declare_index(c, launch->thread_index[axis], "get_local_id", axis);
  }
}

td_status td_opencl_compile(td_ir *ir, const td_gpu_kernel *kernel, const td_target *target,
                            td_gpu_code *out) {
  (void)target;
  translator self = {{&ir->arena, .print_special = print_special}};
  td_status status = TD_OK;
  for (size_t i = 0; i < kernel->launches.count && !status; i++) {
    open_launch(&self, kernel, &kernel->launches.items[i]);
    status = td_c_statement(&self.c, kernel->launches.items[i].body);
    self.c.indent--;
    td_c_line(&self.c, "}");
  }
  out->prelude = prelude;
  out->payload = td_bytes_of(td_arena_strdup(&ir->arena, td_text_string(&self.c.out)));
  td_text_free(&self.c.out);
  return status;
}
