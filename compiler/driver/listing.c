#include "compiler/driver/listing.h"

#include "compiler/driver/grouping.h"
#include "compiler/graph/partition.h"
#include "compiler/loops/print.h"

static td_status list_kernel(td_kernel_cache *kernels, td_ir *ir, const td_group *group,
                             td_lowered_kernel *kernel, td_listing listing, td_text *out) {
  td_bytes text;
  if (listing == TD_LIST_SCHEDULES) kernel->function.body = kernel->function.scheduled;
  if (listing <= TD_LIST_LOOPS) text = td_bytes_of(td_print_function(ir, &kernel->function));
  else
    TD_TRY(td_kernel_code(kernels, &kernel->function,
                          listing == TD_LIST_LLVM_IR ? TD_LLVM_IR : TD_ASSEMBLY, &text));
  td_text_printf(out, "%s%s %s (%s)\n", out->size ? "\n" : "",
                 listing == TD_LIST_LLVM_IR ? ";" : "//", td_group_label(&ir->arena, group),
                 kernel->algorithm);
  td_text_append(out, text.data, text.size);
  return TD_OK;
}

td_status td_list_kernels(td_graph *graph, const td_pass_options *options, td_kernel_cache *kernels,
                          td_listing listing, td_text *out) {
  td_groups groups = td_all_kernels(graph, options);
  td_kernel_summaries listed = {0};
  for (size_t i = 0; i < groups.count; i++) {
    const td_group *group = groups.items[i];
    td_assignment where = td_assignment_of(group);
    if (td_is_view(group) || where.is_copy || where.is_offloaded) continue;
    td_ir ir = {0};
    td_prepared_kernel kernel;
    td_status status =
        td_prepare_kernel(kernels, &listed, &ir, group, td_uses_algorithms(options), &kernel);
    if (!status && kernel.is_new)
      status = list_kernel(kernels, &ir, group, &kernel.lowered, listing, out);
    td_ir_release(&ir);
    TD_TRY(status);
  }
  return TD_OK;
}

td_status td_list_device_kernels(td_graph *graph, const td_pass_options *options,
                                 td_kernel_cache *kernels, td_text *out) {
  td_groups groups = td_all_kernels(graph, options);
  td_map listed = {0};
  for (size_t i = 0; i < groups.count; i++) {
    if (!td_assignment_of(groups.items[i]).is_offloaded) continue;
    const char *name = td_group_result(groups.items[i])->name, *function;
    td_device_code code;
    TD_TRY(td_prepare_device_kernel(kernels, graph, groups.items[i], &code, &function));
    if (code.prelude && td_map_get_name(&listed, code.listing)) continue;
    if (code.prelude && !listed.count) td_text_puts(out, code.prelude);
    td_map_put_name(graph->arena, &listed, code.listing, function);
    td_text_printf(out, "%s%s %s\n%s", out->size ? "\n" : "", code.comment ? code.comment : "//",
                   name ? name : "kernel", code.listing);
  }
  return TD_OK;
}
