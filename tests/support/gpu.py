"""The stand-ins for a GPU, each as the environment that selects it."""

import os
import subprocess

from tests.support.daemon import BIN, ROOT, Daemon, relative_error


def with_opencl_driver(library, folder, **variables):
    vendors = folder / "vendors"
    vendors.mkdir(exist_ok=True)
    if library:
        (vendors / "only.icd").write_text(library)
    return {**os.environ, "OCL_ICD_VENDORS": str(vendors), **variables}


def pocl(folder):
    # Otherwise PoCL compiles each kernel twice, and slowly vectorises it across work-items.
    settings = {"POCL_WORK_GROUP_SPECIALIZATION": "0", "POCL_WORK_GROUP_METHOD": "loops"}
    settings["POCL_CACHE_DIR"] = str(folder / "pocl")
    # Its compiler leaks, which would fail a sanitized tensorc.
    (folder / "leaks").write_text("leak:libpocl.so\n")
    settings["LSAN_OPTIONS"] = f"suppressions={folder / 'leaks'}:print_suppressions=0"
    return with_opencl_driver("libpocl.so.2", folder, **settings)


def oclgrind(folder):
    """It reports to standard error, which is empty if all is well."""
    checks = {"OCLGRIND_DATA_RACES": "1", "OCLGRIND_CHECK_API": "1", "OCLGRIND_NUM_THREADS": "1"}
    # Its optimiser moves loads out of their conditions, and those would be reported as races.
    checks["OCLGRIND_BUILD_OPTIONS"] = "-cl-opt-disable"
    return with_opencl_driver("/usr/lib/oclgrind/liboclgrind-rt-icd.so", folder, **checks)


def run_kernel_tests(target, environment, wrapper=(), **rounds):
    """Runs the unit tests of the suite "gpu", with a range of rounds for each test."""
    program = BIN / "unit-tests"
    if not program.exists():
        program = ROOT / "build-sanitized" / "bin" / "unit-tests"
    variables = {f"TENSORD_TEST_GPU_{k.upper()}": f"{r.start}-{r.stop}" for k, r in rounds.items()}
    # Drivers keep memory until the process ends.
    variables |= {
        "TENSORD_TEST_GPU": target,
        "CK_RUN_SUITE": "gpu",
        "ASAN_OPTIONS": "detect_leaks=0",
    }
    result = subprocess.run(
        [*wrapper, program], env={**environment, **variables}, capture_output=True, text=True
    )
    passed = f"100%: Checks: {sum(map(len, rounds.values()))},"
    assert result.returncode == 0 and passed in result.stdout, result.stdout + result.stderr[:4000]
    return result


def error_beside_cpu(network, environment, **settings):
    path, inputs = network
    models = {"gpu": {"path": path, "fallback": False, **settings}}
    models["cpu"] = {"path": path, "target": "cpu"}
    with Daemon(config={"models": models}, env=environment) as daemon:
        status = daemon.models["gpu"]
        assert list(status["kernels"]) == [settings["target"]], status
        error = relative_error(daemon.infer("gpu", inputs)["y"], daemon.infer("cpu", inputs)["y"])
    print(f"{path.stem}, {settings}: relative error {error:.1e}")
    return error
