"""Decoders whose cache stays in the daemon, with `state: auto`, against ONNX Runtime."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

from clients.python import tensord
from tests.support.cuda import MockCuda
from tests.support.daemon import Daemon, refusal, relative_error, run
from tests.support.decoders import HEADS, WORDS, Loop, save_decoder, save_grouped, save_merged
from tests.support.models import random_tensor
from tests.support.service import raw_inference, save_marked, send

ENCODED = random_tensor(1, 7, 16)
KEY = "present.1.key"


def tokens(count, batch=1, seed=0):
    return np.random.default_rng([count, seed]).integers(WORDS, size=(batch, count))


def configure(limits=None, **paths):
    models = {name: {"path": path, "state": "auto"} for name, path in paths.items()}
    return {"limits": limits or {}, "models": models}


class Talk:
    """One sequence. Each call is a request, with the tokens and any other inputs."""

    def __init__(self, daemon, model="plain", sequence=1):
        self.client = tensord.Client(socket=daemon.socket)
        self.model, self.sequence, self.has_begun = model, sequence, False

    def __call__(self, ids, outputs=(), **inputs):
        options = {"sequence_id": self.sequence, "sequence_start": not self.has_begun}
        with self.client:
            got = self.client.infer(self.model, {"input_ids": ids, **inputs}, outputs, **options)
        self.has_begun = True
        return got


def assert_same(got, want, tolerance=1e-4):
    for name, value in got.items():
        assert value.shape == want[name].shape, name
        assert relative_error(value, want[name]) < tolerance, name


def assert_follows(talk, loop, lengths, batch=1, tolerance=1e-4, **first):
    for step, count in enumerate(lengths):
        ids = tokens(count, batch, step)
        assert_same(talk(ids, "logits", **({} if step else first)), loop(ids), tolerance)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return save_decoder(tmp_path_factory.mktemp("plain") / "plain.onnx", declared_size="size")


@pytest.fixture(scope="module")
def merged(tmp_path_factory):
    return save_merged(tmp_path_factory.mktemp("merged") / "merged.onnx")


@pytest.fixture(scope="module")
def daemon(plain, merged, cache):
    config = configure(plain=plain, merged=merged) | {"listen": {"shared_memory": True}}
    with Daemon(config=config, cache=cache) as daemon:
        yield daemon
        assert daemon.metric("tensord_compile_waits_total") == 0


@pytest.mark.parametrize("batch", [1, 3])
def test_only_the_tokens_need_be_sent(daemon, plain, batch):
    assert_follows(Talk(daemon), Loop(plain), [5, 1, 1, 4, 1, 1], batch)
    assert_follows(Talk(daemon), Loop(plain), [1, 1, 2], batch)


def test_the_cache_is_sent_only_if_it_is_named(daemon, plain):
    talk, loop = Talk(daemon), Loop(plain)
    assert list(talk(tokens(3, 2))) == ["logits"]
    loop(tokens(3, 2))
    assert_same(talk(tokens(1, 2), [KEY, "logits"]), loop(tokens(1, 2)))
    assert_follows(talk, loop, [1], 2)
    metadata = daemon.get("/v2/models/plain")
    names = [port["name"] for port in metadata["inputs"] + metadata["outputs"]]
    assert names == ["input_ids", "attention_mask", "position_ids", "logits"]


def test_padding_stays_masked_and_is_not_counted(daemon, plain):
    talk, loop = Talk(daemon), Loop(plain)
    mask, more = np.array([[0, 0, 1, 1], [1, 1, 1, 0]]), np.array([[1, 0], [0, 1]])
    assert_same(talk(tokens(4, 2), attention_mask=mask), loop(tokens(4, 2), mask))
    assert_follows(talk, loop, [1], 2)
    assert_same(talk(tokens(2, 2), attention_mask=more), loop(tokens(2, 2), more))
    want = loop(tokens(1, 2))
    assert_same(talk(tokens(1, 2), attention_mask=loop.mask), want)
    assert_follows(talk, loop, [1], 2)


def test_positions_go_on_from_those_that_were_given(daemon, plain):
    talk, loop, given = Talk(daemon), Loop(plain), np.array([[10, 11]])
    assert_same(talk(tokens(2), position_ids=given), loop(tokens(2), positions=given))
    assert_same(talk(tokens(2)), loop(tokens(2), positions=given + 2))


def test_a_client_can_keep_the_cache_itself(daemon, plain, merged):
    for name, path, encoded in [("plain", plain, None), ("merged", merged, ENCODED)]:
        for sequence in [{}, {"sequence_id": 9, "sequence_start": True}]:
            with tensord.Client(socket=daemon.socket) as client:
                loop = Loop(path, encoded=encoded)
                wanted = list(Loop(path, encoded=encoded)(tokens(1))) if sequence else ()
                own = Loop(path, encoded=encoded)
                own.run = lambda inputs: client.infer(name, inputs, wanted, **sequence)  # noqa: B023
                for ids in [tokens(3), tokens(1), tokens(1, seed=1)]:
                    got, want = own(ids), loop(ids)
                    assert_same({"logits": got["logits"], **own.past}, want | loop.past)


def test_a_cache_that_is_given_replaces_the_sequences(daemon, plain):
    talk, loop = Talk(daemon), Loop(plain)
    talk(tokens(9))
    loop(tokens(4))
    past = dict(loop.past)
    assert_same(talk(tokens(1), **past), loop(tokens(1)))
    assert_follows(talk, loop, [1, 2])


def test_a_past_must_come_with_all_its_caches(daemon, plain, merged):
    for name, loop, others, lacking in [
        ("plain", Loop(plain), {}, "1.value"),
        ("merged", Loop(merged, encoded=ENCODED), {"encoder_hidden_states": ENCODED}, "encoder"),
    ]:
        loop(tokens(3))
        some = {key: value for key, value in loop.past.items() if lacking not in key}
        with refusal(400, "is missing"):
            daemon.infer(name, {"input_ids": tokens(1), **some, **others})


@pytest.mark.parametrize("batch", [1, 2])
def test_a_merged_decoder_keeps_what_it_made_of_the_encoder(daemon, merged, batch):
    encoded = random_tensor(batch, 7, 16)
    talk, loop = Talk(daemon, "merged"), Loop(merged, encoded=encoded)
    with pytest.raises(tensord.Invalid, match='"encoder_hidden_states" is missing'):
        talk(tokens(3, batch))
    assert_follows(talk, loop, [3, 1, 1, 2], batch, encoder_hidden_states=encoded)
    assert list(talk(tokens(1, batch))) == ["logits"]
    loop(tokens(1, batch))
    assert_same(talk(tokens(1, batch), ["logits", "cross_attentions.0"]), loop(tokens(1, batch)))
    got = talk(tokens(1, batch), ["present.0.encoder.key", "present.0.decoder.key"])
    loop(tokens(1, batch))
    assert_same(got, {n.replace("past_key_values", "present"): v for n, v in loop.past.items()})


def test_an_encoders_tokens_are_not_taken_for_the_decoders(plain, tmp_path, cache):
    model, names = onnx.load(plain), ["input_ids", "attention_mask"]
    for node in model.graph.node:
        node.input[:] = [f"decoder_{name}" if name in names else name for name in node.input]
    for index, name in enumerate(names):
        model.graph.input[2 * index].name = f"decoder_{name}"
        port = onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["B", "E"])
        model.graph.input.insert(index, port)
    onnx.save(model, tmp_path / "whole.onnx")
    with Daemon(config=configure(whole=tmp_path / "whole.onnx"), cache=cache) as daemon:
        loop, first = Loop(plain), dict.fromkeys(names, np.ones((1, 7), np.int64))
        for step, ids in enumerate([tokens(3), tokens(1)]):
            inputs = {"decoder_input_ids": ids} | ({} if step else first)
            got = daemon.infer("whole", inputs, sequence_id=1, sequence_start=not step)
            assert_same(got, loop(ids))


def test_a_failed_step_leaves_the_cache_alone(daemon, plain):
    talk, loop = Talk(daemon), Loop(plain)
    assert_follows(talk, loop, [60])
    for cause, ids, inputs in [
        (r"^node .* an index is outside \[-50, 50\)", np.array([[WORDS]]), {}),
        (r"^the sequence has run out of positions: .*64", tokens(5), {}),
        ("a batch of 2", tokens(1, 2), {}),
        ("has no tokens", tokens(0), {}),
        ("60 past and 1 new", tokens(1), {"attention_mask": np.ones((1, 7), np.int64)}),
    ]:
        with pytest.raises(tensord.Invalid, match=cause):
            talk(ids, **inputs)
    # This one fails only once it has run, and has written its rows.
    with talk.client as client, pytest.raises(tensord.Invalid, match="its shared memory has"):
        client.infer(
            "plain", {"input_ids": tokens(2)}, {"logits": client.shared_array(1)}, sequence_id=1
        )
    assert_follows(talk, loop, [1, 3])


def test_a_sequence_ends_with_the_table_of_positions(daemon, merged):
    talk, loop = Talk(daemon, "merged"), Loop(merged, encoded=ENCODED)
    with pytest.raises(tensord.Invalid, match="would have 20, but the model has 16"):
        talk(tokens(20), encoder_hidden_states=ENCODED)
    assert_follows(talk, loop, [14], encoder_hidden_states=ENCODED)
    with pytest.raises(tensord.Invalid, match="would have 17, but the model has 16"):
        talk(tokens(3))
    assert_follows(talk, loop, [1, 1])
    with pytest.raises(tensord.Invalid, match="run out of positions"):
        talk(tokens(1), "logits")


def test_the_config_can_end_a_sequence_sooner(plain, cache):
    config = configure(plain=plain)
    config["models"]["plain"]["max_positions"] = 6
    with Daemon(config=config, cache=cache) as daemon:
        talk, loop = Talk(daemon), Loop(plain)
        assert_follows(talk, loop, [5, 1])
        with pytest.raises(tensord.Invalid, match="would have 7, but max_positions is 6"):
            talk(tokens(1))
        daemon.reload(configure(plain=plain))
        assert_follows(talk, loop, [1])
        del config["models"]["plain"]["state"]
        with refusal(400, "needs state: auto"):
            daemon.reload(config)


def test_four_conversations_at_once_give_what_each_gives_alone(daemon):
    def converse(number):
        talk = Talk(daemon, sequence=number)
        ids, all_logits = tokens(number + 1), []
        for _ in range(50):
            all_logits.append(talk(ids)["logits"][:, -1:])
            ids = all_logits[-1].argmax(-1)
        return np.hstack(all_logits)

    alone = [converse(number) for number in range(1, 5)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(converse, range(1, 5))), alone)


@pytest.mark.parametrize("name", ["plain", "merged"])
def test_a_step_appends_to_the_cache_and_never_copies_it(name, cache, request):
    options = ["--state", "auto", "--program", "step", "--emit", "plan", "--cache-dir", cache]
    plan = json.loads(run("tensorc", request.getfixturevalue(name), *options).stdout)
    shapes = zip(plan["nodes"], plan["node_row_ptr"], strict=False)
    makers = [
        node["attrs"]["func_name"]
        for node, entry in shapes
        if node["op"] != "null"
        and node["attrs"]["num_outputs"] == "1"
        and {-1, 8} <= set(plan["attrs"]["shape"][1][entry])
    ]
    assert makers == ["__append"] * (4 if name == "plain" else 2)


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    return save_decoder(tmp_path_factory.mktemp("wide") / "wide.onnx", size=128, positions=4096)


def abandon_a_long_step(daemon, sequence):
    """Whether it was still running."""
    request = raw_inference("plain", {"input_ids": tokens(4000)}, sequence_id=sequence)
    used = daemon.metric("tensord_memory_bytes")
    with send(daemon, request):
        daemon.wait_for(lambda: daemon.metric("tensord_memory_bytes") > used + (8 << 20))
    daemon.wait_for(lambda: daemon.models["plain"]["requests"] == 3 * sequence)
    (stats,) = daemon.get("/v2/models/plain/stats")["model_stats"]
    return stats["inference_stats"]["fail"]["count"]


def test_a_cancelled_step_leaves_the_cache_alone(wide, cache):
    with Daemon(config=configure(plain=wide), cache=cache) as daemon:
        for sequence in range(1, 21):  # a step may end before its client can go
            talk, loop = Talk(daemon, sequence=sequence), Loop(wide, size=128)
            assert_follows(talk, loop, [4, 1])
            before = daemon.models["plain"]["state_bytes"]
            if abandon_a_long_step(daemon, sequence):
                break
        else:
            pytest.fail("no step was cancelled")
        assert daemon.models["plain"]["state_bytes"] <= before
        assert_follows(talk, loop, [1, 2])


def test_the_cache_counts_against_the_memory_limit(wide, cache):
    position_bytes = 4 * HEADS * 128 * 4
    with Daemon(config=configure({"max_memory": "12MiB"}, plain=wide), cache=cache) as daemon:
        talk, loop, length = Talk(daemon), Loop(wide, size=128), 0
        with pytest.raises(
            tensord.Error, match=r"no room for a sequence of \d+ .*limits.max_memory"
        ):
            while length < 4096:
                assert_same(talk(tokens(32)), loop(tokens(32)), 1e-2)
                length += 32
        assert length * position_bytes > 3 << 20
        model = daemon.models["plain"]
        assert 1 <= model["state_bytes"] / (length * position_bytes) < 1.2
        assert model["memory_bytes"] > model["state_bytes"]
        daemon.reload(configure(plain=wide))
        assert_follows(talk, loop, [1, 32], tolerance=1e-2)
        daemon.infer("plain", {"input_ids": tokens(1)}, sequence_id=1, sequence_end=True)
        assert daemon.models["plain"]["state_bytes"] == 0


def test_caches_of_float16_or_with_a_window(tmp_path, cache):
    half = save_decoder(tmp_path / "half.onnx", cache="float16")
    window = save_decoder(tmp_path / "window.onnx", window=True)
    with Daemon(config=configure(half=half, window=window), cache=cache) as daemon:
        talk, loop = Talk(daemon, "half"), Loop(half, cache=np.float16)
        assert_follows(talk, loop, [4, 1, 2], tolerance=5e-3)
        assert_same(talk(tokens(1), [KEY]), loop(tokens(1)), 5e-3)
        assert_follows(Talk(daemon, "window"), Loop(window), [3, 1, 1, 1, 2, 1])
        talk, loop, mask = Talk(daemon, "window"), Loop(window), np.array([[0, 0, 0, 0, 1, 1]])
        assert_same(talk(tokens(6), attention_mask=mask), loop(tokens(6), mask))
        assert_follows(talk, loop, [1, 1, 1])


def test_group_query_attention_and_its_rotary_table(tmp_path, cache):
    path = save_grouped(tmp_path / "grouped.onnx")
    with Daemon(config=configure(plain=path), cache=cache) as daemon:
        talk, loop = Talk(daemon), Loop(path, size=16)
        assert_follows(talk, loop, [9, 1, 3, 1])
        with pytest.raises(tensord.Invalid, match=r"run out of positions: .*16"):
            talk(tokens(3))
        assert_same(talk(tokens(2), [KEY, "logits"]), loop(tokens(2)))
        assert daemon.metric("tensord_compile_waits_total") == 0
        # Padding in the past breaks an assumption in mid-run, and the step is made again.
        talk, loop, mask = Talk(daemon), Loop(path, size=16), np.array([[1, 1, 0], [1, 1, 1]])
        talk(tokens(3, 2), attention_mask=mask)
        loop(tokens(3, 2), mask)
        assert_follows(talk, loop, [1], 2)


def test_a_conversation_outlasts_its_models_unloading(plain, cache):
    config = configure(plain=plain)
    config["models"]["plain"]["idle_unload"] = "50ms"
    with Daemon(config=config, cache=cache) as daemon:
        talk, loop = Talk(daemon), Loop(plain)
        for lengths in [[4, 1], [1, 2]]:
            assert_follows(talk, loop, lengths)
            daemon.wait_for(
                lambda: (
                    len({daemon.models["plain"][f"{n}_bytes"] for n in ["memory", "state"]}) == 1
                )
            )


def test_a_bundle_carries_the_programs_and_the_layout(plain, merged, tmp_path, cache):
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps(configure(plain=plain, merged=merged), default=str))
    bundles = {name: tmp_path / f"{name}.bundle" for name in ["plain", "merged"]}
    for name, path in bundles.items():
        run("tensorc", "--config", config, "--model", name, "-o", path, "--cache-dir", cache)
    served = configure(**bundles)
    del served["models"]["merged"]["state"]  # as for one that is pushed
    with Daemon(config=served) as daemon:
        talk, loop = Talk(daemon), Loop(plain)
        assert_follows(talk, loop, [4, 1, 2])
        assert_same(talk(tokens(1), [KEY]), loop(tokens(1)))
        talk, loop = Talk(daemon, "merged"), Loop(merged, encoded=ENCODED)
        assert_follows(talk, loop, [4, 1, 2], encoder_hidden_states=ENCODED)
        assert_same(talk(tokens(1), "cross_attentions.0"), loop(tokens(1)))


def test_a_conversation_outlasts_a_swap_that_is_checked(plain, tmp_path, cache):
    path = save_decoder(tmp_path / "m.onnx", declared_size="size")
    config = configure(plain=path)
    with Daemon(config=config, cache=cache) as daemon:
        talk, old = Talk(daemon), Loop(plain)
        assert_follows(talk, old, [3])
        save_decoder(path, declared_size="size", seed=9)
        files = {name: tmp_path / f"{name}.npy" for name in ["input_ids", "logits", KEY]}
        for name, value in ({"input_ids": tokens(3)} | Loop(path)(tokens(3))).items():
            if name in files:
                np.save(files[name], value)
        inputs = {"input_ids": files.pop("input_ids")}
        config["models"]["plain"]["check"] = {"inputs": inputs, "outputs": files}
        assert daemon.reload(config)["models"]["plain"]["error"] is None
        assert_follows(talk, old, [1, 5])
        assert_follows(Talk(daemon, sequence=2), Loop(path), [3, 1])


def test_tensorctl_makes_up_no_mask_or_positions(daemon):
    inputs = daemon.get("/v2/models/plain/config")["input"]
    assert [port["name"] for port in inputs if not port.get("optional")] == ["input_ids"]
    profile = ["profile", "plain", "--shape", "input_ids=1x5"]
    assert "append" in run("tensorctl", "--socket", daemon.socket, *profile).stdout


def test_a_profile_is_of_the_last_step(daemon):
    talk = Talk(daemon)
    talk(tokens(5))
    talk(tokens(1))
    assert "append" in json.dumps(daemon.post("/v2/models/plain/profile"))


def test_what_is_no_decoder_is_refused(tmp_path):
    path = save_marked(tmp_path / "m.onnx", 1)
    run("tensorc", path, "-o", tmp_path / "m.bundle")
    config = configure(source=path, bundle=tmp_path / "m.bundle")
    with Daemon(config=config) as daemon:
        assert "no input past_key_values.*" in daemon.models["source"]["error"]
        assert "compiled without state: auto" in daemon.models["bundle"]["error"]
        config["models"]["source"]["shapes"] = [{"x": [4]}]
        with refusal(400, "can have no shapes"):
            daemon.reload(config)


@pytest.mark.long
def test_a_gpu_gives_the_same(plain, merged, tmp_path):
    config = configure(plain=plain, merged=merged)
    for model in config["models"].values():
        model |= {"target": "cuda", "fallback": False}
    with Daemon(config=config, env=MockCuda(tmp_path).environment()) as daemon:
        assert all(model["kernels"]["cuda"] for model in daemon.models.values())
        assert_follows(Talk(daemon), Loop(plain), [4, 1, 1, 2])
        talk, loop = Talk(daemon, "merged"), Loop(merged, encoded=ENCODED)
        assert_follows(talk, loop, [4, 1, 1, 2], encoder_hidden_states=ENCODED)
        assert daemon.metric("tensord_compile_waits_total") == 0
