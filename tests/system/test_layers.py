"""Which folders may include which, directly or through other headers (docs/architecture.md)."""

import re
from functools import cache

import pytest

from tests.support.daemon import ROOT

LAYERS = [
    "base",
    "config",
    "vta-driver",
    "devices",
    "pictures",
    "graph-runtime",
    "jit",
    "compiler",
    "daemon",
]
FORBIDDEN = {folder: LAYERS[index + 1 :] for index, folder in enumerate(LAYERS[:-1])} | {
    "daemon": ["compiler"],
    "daemon/interface": ["daemon/models", "daemon/inference", "daemon/http", "daemon/protocol"],
    "daemon/models": ["daemon/inference", "daemon/protocol"],
    "daemon/inference": ["daemon/http", "daemon/protocol"],
}


@cache
def included_by(path):
    names = re.findall(r'^\s*#\s*include "([^"]+)"', path.read_text(), re.MULTILINE)
    return [ROOT / name for name in names if (ROOT / name).exists()]


@pytest.mark.parametrize("folder", FORBIDDEN)
def test_a_folder_reaches_nothing_that_it_must_not_know(folder):
    routes = {path: [path] for path in (ROOT / folder).rglob("*.[ch]")}
    assert routes
    waiting = list(routes)
    while waiting:
        path = waiting.pop()
        for header in included_by(path):
            if header not in routes:
                routes[header] = [*routes[path], header]
                waiting.append(header)
    breaches = [
        " includes ".join(str(step.relative_to(ROOT)) for step in route)
        for path, route in routes.items()
        if any(path.is_relative_to(ROOT / other) for other in FORBIDDEN[folder])
    ]
    assert not breaches
