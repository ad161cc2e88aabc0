"""A private view of the file system."""

import subprocess

import pytest


def in_its_own_mounts(*commands):
    """A wrapper that runs the commands and then the program where no other process sees mounts."""
    prefix = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*prefix, "true"], capture_output=True).returncode:
        pytest.skip("mount namespaces are not available")
    return [*prefix, "sh", "-ec", "; ".join([*commands, 'exec "$@"']), "sh"]
