#include "vta-driver/board/fpga.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

#define MANAGER "/sys/class/fpga_manager/fpga0"
#define OVERLAY "/sys/kernel/config/device-tree/overlays/tensord-vta"

td_status td_vta_check_chip(td_arena *arena, const td_vta_system *system, const char *chip) {
  td_bytes names;
  TD_TRY(td_context(
      td_vta_read_attribute(
          arena, td_vta_path(arena, system, "/sys/firmware/devicetree/base/compatible"), &names),
      "this machine is no %s", chip));
  const char *first = (const char *)names.data;
  for (const char *name = first; name < first + names.size; name += strlen(name) + 1)
    if (td_streq(name, chip)) return TD_OK;
  return td_fail(TD_UNSUPPORTED, "this machine is no %s: its device tree says %s", chip, first);
}

td_status td_vta_check_programmed(td_arena *arena, const td_vta_system *system) {
  td_bytes state;
  TD_TRY(td_vta_read_attribute(arena, td_vta_path(arena, system, MANAGER "/state"), &state));
  if (td_streq((const char *)state.data, "operating")) return TD_OK;
  return td_fail(TD_UNAVAILABLE, "the FPGA is not programmed: its manager's state is \"%s\"",
                 (const char *)state.data);
}

// Removing the overlay of an earlier load is what lets it be applied again.
static td_status apply_overlay(td_arena *arena, const td_vta_system *system, td_bytes overlay) {
  const char *folder = td_vta_path(arena, system, OVERLAY);
  if (rmdir(folder) && errno != ENOENT) return td_fail_errno("removing %s", folder);
  if (mkdir(folder, 0755)) return td_fail_errno("creating %s", folder);
  return system->set(system, td_vta_path(arena, system, OVERLAY "/dtbo"), overlay);
}

// The kernel loads only from its firmware folder, which need not be writable if the file is there.
static td_status install_firmware(td_arena *arena, const char *path, td_bytes bitstream) {
  td_bytes present;
  td_status absent = td_read_file(arena, path, &present);
  bool is_there = !absent && present.size == bitstream.size &&
                  td_bytes_start_with(present, bitstream.data, bitstream.size);
  td_status_free(absent);
  return is_there ? TD_OK : td_write_file(path, bitstream);
}

static td_status load_firmware(td_arena *arena, const td_vta_system *system, const char *path,
                               td_bytes bitstream) {
  const char *request = td_vta_path(arena, system, MANAGER "/firmware");
  if (access(request, F_OK))
    return td_fail(TD_UNSUPPORTED, "this kernel programs its FPGA only through the device tree: "
                                   "give a compiled overlay that names the bitstream");
  const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
  TD_TRY(install_firmware(arena, td_vta_path(arena, system, "/lib/firmware/%s", name), bitstream));
  const td_bytes whole_fpga = td_bytes_of("0");
  TD_TRY(system->set(system, td_vta_path(arena, system, MANAGER "/flags"), whole_fpga));
  return system->set(system, request, td_bytes_of(name));
}

td_status td_vta_program_fpga(td_arena *arena, const td_vta_system *system, const char *path,
                              td_bytes file) {
  static const uint8_t device_tree_magic[] = {0xd0, 0x0d, 0xfe, 0xed};
  td_status status = td_bytes_start_with(file, device_tree_magic, sizeof device_tree_magic)
                         ? apply_overlay(arena, system, file)
                         : load_firmware(arena, system, path, file);
  return td_context(status ? status : td_vta_check_programmed(arena, system), "loading %s", path);
}
