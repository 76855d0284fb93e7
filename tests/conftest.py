import os
from pathlib import Path

import pytest

from sgm_jax.runtime.cache import compile_quickly, keep_compiled_code

# Workers and the commands that they start share what any of them has compiled.
os.environ["XDG_CACHE_HOME"] = str(Path(__file__).parents[1] / ".pytest_cache")
keep_compiled_code()
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or the first would fill a GPU's memory
# Compiling is most of the tests' time, and each worker has only one core.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = (
    "--xla_backend_optimization_level=1 --xla_backend_extra_options=xla_cpu_disable_loop_unrolling"
)
compile_quickly()


@pytest.fixture(scope="session")
def real_data():
    """The folder of real tracings and masks that SGM_TEST_DATA names."""
    if "SGM_TEST_DATA" not in os.environ:
        pytest.skip("SGM_TEST_DATA is not set")
    return Path(os.environ["SGM_TEST_DATA"])
