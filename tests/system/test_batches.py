"""`batch` joins requests, and each still gets the answer that it would have got alone."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support.daemon import Daemon, RequestError, refusal
from tests.support.models import onnxruntime_session, random_tensor, save_model
from tests.support.service import raw_inference, receive, save_marked, send

TEXT = """g (int64[N, L] ids, float[N] scale) => (float[N, L, 8] y, float[N] total) {
    rows = Gather(table, ids)
    factor = Unsqueeze(scale, axes)
    y = Mul(rows, factor)
    total = ReduceSum<keepdims = 0>(y, axes)
}"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("batches") / "m.onnx"
    return save_model(path, TEXT, table=random_tensor(100, 8), axes=np.array([1, 2]))


def serving(path, **batch):
    config = {"models": {"m": {"path": path, "batch": batch}}}
    return Daemon(config=config, cache=path.with_name("cache"))


def question(seed, rows=1, length=3):
    ids = np.random.default_rng(seed).integers(0, 100, (rows, length))
    return {"ids": ids, "scale": random_tensor(rows, seed=seed)}


def ask_together(daemon, questions):
    def ask(inputs):
        with daemon.client() as client:
            try:
                return client.infer("m", inputs)
            except RequestError as error:
                return error

    with ThreadPoolExecutor(len(questions)) as pool:
        return list(pool.map(ask, questions))


def assert_right(path, questions, answers):
    reference = onnxruntime_session(path)
    for inputs, got in zip(questions, answers, strict=True):
        for name, want in reference(inputs).items():
            np.testing.assert_allclose(got[name], want, 1e-4, 1e-5, strict=True)


def runs(daemon):
    return daemon.get("/v2/models/m/stats")["model_stats"][0]["execution_count"]


@pytest.mark.parametrize("length", [3, 20_000])
def test_requests_whose_other_dimensions_agree_share_a_run(model, length):
    questions = [question(0, 2, length), question(1, 1, length), question(2, 1, length)]
    questions += [question(seed, length=5) for seed in range(3, 7)]
    with serving(model, max_size=4, max_wait="1m") as daemon:
        assert_right(model, questions, ask_together(daemon, questions))
        assert runs(daemon) == 2 and daemon.models["m"]["requests"] == 7


def test_one_that_finds_no_company_runs_after_the_wait_and_a_large_one_at_once(model):
    with serving(model, max_size=4, max_wait="5ms") as daemon:
        assert_right(model, [question(0)], [daemon.infer("m", question(0))])
    with serving(model, max_size=4, max_wait="1h") as daemon:
        assert_right(model, [question(0, 5)], [daemon.infer("m", question(0, 5))])


def test_a_bad_request_fails_alone(model):
    questions = [question(seed) for seed in range(4)]
    questions[0]["ids"][0, 0] = 100
    with serving(model, max_size=4, max_wait="1m") as daemon:
        failure, *answers = ask_together(daemon, questions)
    assert failure.status == 400 and "index" in failure.message
    assert_right(model, questions[1:], answers)


def test_requests_leave_a_batch_that_has_not_set_out(model):
    with serving(model, max_size=3, max_wait="1m") as daemon:
        with send(daemon, raw_inference("m", question(0))) as patient:
            with refusal(503, "timeout expired"):
                daemon.infer("m", question(1), timeout=20_000)
            with send(daemon, raw_inference("m", question(2))):
                daemon.wait_for(lambda: daemon.models["m"]["in_progress"] == 2)
            daemon.wait_for(lambda: daemon.models["m"]["in_progress"] == 1)
            assert_right(model, [question(3, 2)], [daemon.infer("m", question(3, 2))])
            assert receive(patient) == (200, None)
        assert runs(daemon) == 1


NOT_ROW_FOR_ROW = {
    "more rows": "y = Concat<axis = 0>(x, x)",
    "a column for each row": "t = Transpose(x) y = MatMul(x, t)",
    "rows that the data picks": "n = NonZero(x) t = Transpose(n) y = Cast<to = 1>(t)",
    "a width that the data picks": """top = ReduceMax<keepdims = 0>(x)
        zero = Sub(top, top) one = Exp(zero) steps = Range(zero, top, one)
        sums = ReduceL1<axes = [1]>(x) y = Add(sums, steps)""",
}


@pytest.mark.parametrize("kind", NOT_ROW_FOR_ROW)
def test_requests_run_alone_if_the_output_is_not_row_for_row(tmp_path, kind):
    text = f"g (float[N, 2] x) => (float[A, B] y) {{ {NOT_ROW_FOR_ROW[kind]} }}"
    path = save_model(tmp_path / "m.onnx", text)
    questions = [{"x": np.array([row], np.float32)} for row in ([3, 4], [0, 0])]
    with serving(path, max_size=2, max_wait="1m") as daemon:
        assert_right(path, questions, ask_together(daemon, questions))


def test_a_model_with_a_fixed_first_dimension_is_refused(tmp_path):
    with serving(save_marked(tmp_path / "m.onnx", 2)) as daemon:
        assert 'input "x" has the shape [4], whose first' in daemon.models["m"]["error"]
