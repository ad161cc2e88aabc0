"""Small models of kinds that exporters and converters write, against other runtimes' answers."""

import numpy as np
import pytest

from tests.support.node_tests import difference, serve_each


def tensors(path, prefix):
    with np.load(path.with_suffix(".npz")) as arrays:
        return {k.removeprefix(prefix): arrays[k] for k in arrays if k.startswith(prefix)}


@pytest.mark.parametrize("folder", ["answers", "loading", "shapes"])
def test_each_case_gives_the_stored_answer(test_data, folder):
    paths = [path for path in (test_data / "cases" / folder).iterdir() if path.suffix != ".npz"]
    results = serve_each({path.stem: (path, tensors(path, "in_")) for path in paths})
    failures = {}
    for path in paths:
        got, want = results[path.stem], tensors(path, "out_")
        if not isinstance(got, str):
            rtol = 1e-2 if "fp16" in path.name else 1e-3  # its outputs may still be float32
            got = difference(dict(sorted(got.items())), dict(sorted(want.items())), rtol)
        if got:
            failures[path.name] = got
    assert paths and not failures, failures
