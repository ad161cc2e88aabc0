"""Runs the scripts that need PyTorch, which only the benchmark's environment has."""

import subprocess

from tests.support.daemon import ROOT


def export_with(module, folder, name):
    folder.mkdir(parents=True, exist_ok=True)
    script = """source scripts/common.sh
        use_python .venv-bench tests/bench/requirements.txt
        python -m "$@" """
    command = ["bash", "-c", script, "scripts/test", f"tests.support.{module}", folder, name]
    subprocess.run(command, cwd=ROOT, check=True)
