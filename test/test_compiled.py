"""Our wrapper of Numba's compiler."""

import os
import subprocess
import sys

TWO_THREADS = """
from concurrent.futures import ThreadPoolExecutor
import numba
from dualbr_ros.compiled import jit

@jit(parallel=True)
def total(count):
    result = 0.0
    for index in numba.prange(count):
        result += index**0.5
    return result

with ThreadPoolExecutor(2) as pool:
    print(len(set(pool.map(total, [10**6] * 100))), numba.threading_layer())
"""


def test_two_threads_may_run_parallel_kernels_without_openmp(tmp_path):
    (script := tmp_path / "two_threads.py").write_text(TWO_THREADS)
    settings = {"THREADING_LAYER": "workqueue", "NUM_THREADS": "2", "CACHE_DIR": str(tmp_path)}
    environment = os.environ | {f"NUMBA_{name}": value for name, value in settings.items()}
    output = subprocess.check_output([sys.executable, script], env=environment, text=True)
    assert output.split() == ["1", "workqueue"]
