"""lavapipe as it is, or with another GPU's limits, under the validation layers."""

import functools
import json
import os
import re
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from tests.support.daemon import run

# What mock_vulkan.c claims. "least" has less than Vulkan requires, so that small tests reach it.
BOARD = "type=1 wide=0 halves=0 dots=0 allocations=4096"
DEVICES = {
    "lavapipe": "",
    "raspberry-pi-5": f"{BOARD} threads=256 shared=16384 buffers=8 alignment=32 cached=0",
    "adreno": f"{BOARD} shared=16384 buffers=16 alignment=64 narrow=0 controls=0",
    "least": f"{BOARD} threads=128 shared=16384 buffers=4 alignment=256 narrow=0 groups=3",
}
NAMES = {"raspberry-pi-5": "V3D 7.1.7.0", "adreno": "Adreno (TM) 610", "least": "Mali-G52"}
# Any message ends the program with SIGTRAP.
LAYER_SETTINGS = """
khronos_validation.debug_action = VK_DBG_LAYER_ACTION_LOG_MSG,VK_DBG_LAYER_ACTION_BREAK
khronos_validation.report_flags = error,warn
khronos_validation.enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT
khronos_validation.disables = VK_VALIDATION_FEATURE_DISABLE_SHADER_VALIDATION_CACHE_EXT
"""


@functools.cache
def built_mock():
    folder = tempfile.TemporaryDirectory(prefix="mock-vulkan-")
    source, library = Path(__file__).with_name("mock_vulkan.c"), Path(folder.name) / "libmock.so"
    options = ["-shared", "-fPIC", "-Wall", "-Werror", "-D_GNU_SOURCE", "-o", library]
    subprocess.run(["cc", source, *options], check=True)
    return library, folder


def lavapipe(folder, device="lavapipe", claims=""):
    """An environment. `claims` go before the device's own. The folder gets the mock's files."""
    driver = {"library_path": str(built_mock()[0]), "api_version": "1.3.0"}
    (folder / "driver.json").write_text(json.dumps({"file_format_version": "1.0.0", "ICD": driver}))
    (folder / "vk_layer_settings.txt").write_text(LAYER_SETTINGS)
    (folder / "calls").write_text("")
    return {
        **os.environ,
        "VK_ICD_FILENAMES": str(folder / "driver.json"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_KHRONOS_validation",
        "VK_LAYER_SETTINGS_PATH": str(folder / "vk_layer_settings.txt"),
        "NODEVICE_SELECT": "1",  # Mesa's layer would look for a display
        "MOCK_VULKAN_DRIVER": "libvulkan_lvp.so",
        "MOCK_VULKAN_DEVICE": f"{claims} {DEVICES[device]}",
        "MOCK_VULKAN_NAME": NAMES.get(device, ""),
        "MOCK_VULKAN_TRIGGER": str(folder / "trigger"),
        "MOCK_VULKAN_LOG": str(folder / "calls"),
        "MESA_SHADER_CACHE_DIR": str(folder / "mesa"),
        "ASAN_OPTIONS": "detect_leaks=0",  # drivers keep memory until the process ends
    }


def calls(folder, program="tensord"):
    """What the processes of that name have asked of the mock since the last `lavapipe`."""
    lines = (line.split() for line in (folder / "calls").read_text().splitlines())
    return Counter(event for name, event in lines if name == program)


def modules_of(model, target, *options):
    """The text of each module that `--emit spirv` prints."""
    listing = run("tensorc", model, "--target", target, *options, "--emit", "spirv").stdout
    return re.split(r"^; module .*\n", listing, flags=re.MULTILINE)[1:]


def assemble_and_validate(text):
    """The module's words, after the header."""
    options = ["--target-env", "vulkan1.1"]
    command = ["spirv-as", *options, "--preserve-numeric-ids", "-o", "-", "-"]
    module = subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["spirv-val", *options, "-"], input=module, check=True)
    return module[20:]
