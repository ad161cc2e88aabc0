import sys
from pathlib import Path

import numpy as np

from tests.mxnet.files import params_bytes

arrays = {"absent": None, "aux:v": np.ones(2, np.int8), "arg:w": np.ones((2, 3), np.float32)}
for version in range(4):
    (Path(sys.argv[1]) / str(version)).write_bytes(params_bytes(arrays, version=version))
