#include "devices/device.h"

#include "devices/cpu/detect.h"
#include "devices/drivers.h"

static td_status launch_on_cpu(const td_kernel *kernel, const td_launch *launch) {
  return td_thread_pool_run(launch->pool, launch->turn, (td_cpu_kernel)kernel->code, launch->args,
                            launch->sizes, launch->scratch);
}

td_kernel td_kernel_on_cpu(void *code) { return (td_kernel){launch_on_cpu, code}; }

td_status td_allocate_on(const td_driver *driver, void *device, size_t bytes, const void *contents,
                         void **memory) {
  return td_context(driver->alloc(device, bytes, contents, memory), "allocating %zu bytes on %s",
                    bytes, driver->name);
}

td_status td_find_driver(const td_device_settings *settings, const char *name,
                         const td_driver **out) {
  *out = settings->extra_driver;
  if (*out && td_streq((*out)->name, name)) return TD_OK;
  for (size_t i = 0; (*out = td_drivers[i]); i++)
    if (td_streq((*out)->name, name)) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "this build has no driver for the device \"%s\"", name);
}

td_status td_resolve_target(td_arena *arena, const char *text, const td_device_settings *settings,
                            td_target *out) {
  TD_TRY(td_target_parse(arena, text, out));
  for (size_t i = 0; td_drivers[i]; i++)
    if (td_drivers[i]->adapt_target)
      TD_TRY(td_drivers[i]->adapt_target(arena, text, settings, out));
  return td_target_check_host(out);
}

cJSON *td_describe_devices_with(const td_device_settings *settings) {
  td_arena arena = {0};
  td_target target;
  td_status_free(td_target_parse(&arena, "cpu", &target));
  cJSON *devices = cJSON_CreateArray(), *cpu = td_json_append_object(devices);
  cJSON_AddStringToObject(cpu, "kind", "cpu");
  cJSON_AddStringToObject(cpu, "name", td_cpu_detect()->name);
  cJSON_AddStringToObject(cpu, "target", target.text);
  td_json_add_int(cpu, "cores", td_cpu_detect()->threads);
  td_json_add_int(cpu, "vector_bits", (int64_t)target.vector_bytes * 8);
  td_json_add_int(cpu, "l1_bytes", target.l1_bytes);
  td_json_add_int(cpu, "l2_bytes", target.l2_bytes);
  td_arena_release(&arena);
  for (size_t i = 0; td_drivers[i]; i++)
    if (td_drivers[i]->describe) td_drivers[i]->describe(settings, devices);
  return devices;
}
