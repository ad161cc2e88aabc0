"""The cache saves work, and is never the cause of a wrong answer."""

import os
import random
import shutil
from contextlib import ExitStack

import pytest

from tests.support.daemon import Daemon, run
from tests.support.models import save_small_network
from tests.support.mounts import in_its_own_mounts
from tests.support.service import assert_answers_right


def kernels_compiled_to_serve(model, cache, reference=None):
    with Daemon(model, cache=cache) as daemon:
        assert_answers_right(daemon, model, reference)
        return daemon.metric("tensord_kernels_compiled_total")


def entries(cache):
    return sorted(path for path in cache.glob("*/*") if path.is_file() and path.stat().st_size)


@pytest.fixture
def model(tmp_path):
    return save_small_network(tmp_path / "net.onnx")


@pytest.fixture
def cache(tmp_path, model):
    assert kernels_compiled_to_serve(model, tmp_path / "cache") > 0
    return tmp_path / "cache"


def test_a_restart_compiles_nothing(model, cache):
    assert kernels_compiled_to_serve(model, cache) == 0


def test_a_renamed_model_compiles_nothing(model, cache):
    assert kernels_compiled_to_serve(model.rename(model.with_name("other.bin")), cache) == 0


def test_new_weights_compile_nothing_and_are_used(model, cache):
    assert kernels_compiled_to_serve(save_small_network(model, seed=1), cache) == 0


def test_new_params_under_an_unchanged_graph_are_used(tmp_path, model, cache):
    graph = tmp_path / "graph.json"
    for seed in range(2):
        run("tensorc", save_small_network(model, seed=seed), "--emit", "graph-json", "-o", graph)
        assert kernels_compiled_to_serve(graph, cache, reference=model) == 0


def flip_a_bit(data, chance):
    at = chance.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :]


DAMAGE = {
    "emptied": lambda data, chance: b"",
    "truncated": lambda data, chance: data[: chance.randrange(len(data))],
    "altered": flip_a_bit,
    "zeroed": lambda data, chance: bytes(len(data)),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_damaged_entries_are_compiled_again(model, cache, damage):
    chance = random.Random(0)
    for path in entries(cache):
        path.write_bytes(DAMAGE[damage](path.read_bytes(), chance))
    assert kernels_compiled_to_serve(model, cache) > 0
    assert kernels_compiled_to_serve(model, cache) == 0


def test_entries_under_each_others_names_are_not_believed(model, cache):
    kernels_compiled_to_serve(save_small_network(model, seed=1), cache)
    paths = entries(cache)
    contents = [path.read_bytes() for path in paths]
    for path, data in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(data)
    for seed in range(2):
        kernels_compiled_to_serve(save_small_network(model, seed=seed), cache)


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, model):
    (tmp_path / "file").touch()
    assert kernels_compiled_to_serve(model, tmp_path / "file" / "cache") > 0


@pytest.mark.parametrize("size", ["4k", "40k"])
def test_a_full_disk_costs_only_time(tmp_path, model, size):
    disk, kept = tmp_path / "disk", tmp_path / "kept"
    disk.mkdir()
    wrapper = in_its_own_mounts(f"mount -t tmpfs -o size={size} full {disk}")
    with Daemon(model, cache=disk, wrapper=wrapper) as daemon:
        assert_answers_right(daemon, model)
        assert "No space left" in daemon.log
        shutil.copytree(f"/proc/{daemon.process.pid}/root{disk}", kept)
    assert not list(kept.glob("*/*.tmp"))
    kernels_compiled_to_serve(model, kept)


def test_a_read_only_cache_is_still_used(model, cache):
    wrapper = in_its_own_mounts(f"mount --bind -o ro {cache} {cache}")
    with Daemon(save_small_network(model, seed=1), cache=cache, wrapper=wrapper) as daemon:
        assert_answers_right(daemon, model)
        assert daemon.metric("tensord_kernels_compiled_total") == 0
        assert "Read-only file system" in daemon.log


def test_the_cap_evicts_what_was_used_longest_ago(tmp_path, model, cache):
    def size():
        return sum(path.stat().st_blocks * 512 for path in entries(cache))

    cap = size() * 5 // 2
    others = [cache / "notes.txt", cache / "kernels" / ("0" * 32 + ".1.tmp")]
    abandoned = cache / "kernels" / ("0" * 32 + ".2.tmp")
    for path in [*others, abandoned]:
        path.touch()
    os.utime(abandoned, (0, 0))
    config = {"cache": {"max_size": cap}, "models": {"net": {"path": model}}}
    with Daemon(config=config, cache=cache) as daemon:
        for seed in range(1, 5):
            save_small_network(model, seed=seed)
            daemon.reload()
            assert_answers_right(daemon, model)
    assert cap // 2 < size() <= cap
    assert all(path.exists() for path in others) and not abandoned.exists()
    before = entries(cache)
    assert kernels_compiled_to_serve(model, cache) == 0 and entries(cache) == before


def test_the_cap_counts_the_blocks_of_small_entries(model, cache):
    small = [cache / "kernels" / f"{number:032x}" for number in range(300)]
    for path in small:
        path.write_bytes(b"x" * 1000)
    cap = sum(path.stat().st_size for path in entries(cache))
    with Daemon(model, config={"cache": {"max_size": cap}}, cache=cache):
        pass
    assert cap // 2 < sum(path.stat().st_blocks * 512 for path in entries(cache)) <= cap


def test_daemons_share_a_cache_even_while_one_empties_it(tmp_path, model):
    with ExitStack() as stack:
        daemons = [
            stack.enter_context(
                Daemon(model, config={"cache": {"max_size": cap}}, cache=tmp_path, wait=False)
            )
            for cap in ["1", "1GB", "1GB"]
        ]
        for daemon in daemons:
            daemon.reload()
            assert_answers_right(daemon, model)
