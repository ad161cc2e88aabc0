"""Holds a model's general program to ONNX Runtime's answers."""

from tests.support.daemon import RequestError
from tests.support.models import onnxruntime_session
from tests.support.node_tests import difference


def compile_waits(daemon):
    lines = daemon.request("GET", "/metrics")[1].decode().splitlines()
    waits = (line for line in lines if line.startswith("tensord_compile_waits_total"))
    return sum(float(line.split()[-1]) for line in waits)


def check_requests(daemon, name, path, requests, waits=0, **tolerances):
    """Returns the answers. A request that ONNX Runtime refuses must get a 400."""
    assert not daemon.models[name]["error"], daemon.models[name]["error"]
    oracle, before, answers = onnxruntime_session(path), compile_waits(daemon), []
    for inputs in requests:
        shown = {key: x.shape if x.size > 8 else (x.shape, x.tolist()) for key, x in inputs.items()}
        try:
            want = oracle(inputs)
        except Exception as error:  # ONNX Runtime's errors have no closer base
            want = error
        try:
            got = daemon.infer(name, inputs)
        except RequestError as error:
            assert isinstance(want, Exception) and error.status == 400, (shown, error)
            continue
        assert not isinstance(want, Exception), (shown, want)
        assert not (reason := difference(got, want, **tolerances)), (shown, reason)
        answers.append(got)
    assert answers and compile_waits(daemon) - before == waits, daemon.models[name]
    return answers
