import os
from pathlib import Path

import pytest

from tests.support.service import save_marked
from tests.support.updates import Installation, Versions


def pytest_runtest_setup(item):
    if item.get_closest_marker("long") and not os.environ.get("TENSORD_LONG"):
        pytest.skip("a long run: use scripts/test --long")


@pytest.fixture(scope="session", autouse=True)
def nothing_kept_in_the_users_home(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def test_data():
    """The folder of models and traces made by other people."""
    folder = os.environ.get("TENSORD_TEST_DATA")
    if not folder:
        pytest.skip("TENSORD_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(scope="module")
def versions(tmp_path_factory):
    return Versions(tmp_path_factory.mktemp("versions"))


@pytest.fixture
def board(tmp_path, versions):
    board = Installation(tmp_path, versions.cache)
    save_marked(board.model, 2)
    return board
