import os
from pathlib import Path

import pytest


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
