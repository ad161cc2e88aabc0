import sys
from pathlib import Path

from tests.support.pictures import KINDS, scene

for name, save in KINDS.items():
    (Path(sys.argv[1]) / name).write_bytes(save(scene(75, 53)))
