import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from sgm_jax.runtime.compilation import compiled

TRACED = []


class Powers(NamedTuple):
    plain: np.ndarray
    raised: np.ndarray


def powers(values, exponent):
    TRACED.append(values.shape)
    return Powers(values, values**exponent)


@pytest.fixture
def traces(tmp_path, monkeypatch):
    monkeypatch.setenv("SGM_TRACE_CACHE", str(tmp_path))
    TRACED.clear()
    return tmp_path


def test_a_later_run_computes_afresh_without_tracing(traces):
    for values in ([1.0, 2.0], [3.0, 4.0], [5.0], [6.0]):
        for exponent in (2, 3):
            found = compiled(powers, static=["exponent"])(np.array(values), exponent)
            np.testing.assert_allclose(found.raised, np.power(values, exponent))
    assert TRACED == [(2,), (2,), (1,), (1,)]


def test_a_damaged_trace_is_made_again(traces):
    compiled(powers)(np.ones(2), 2.0)
    (path,) = traces.iterdir()
    path.write_bytes(path.read_bytes()[:100])
    np.testing.assert_allclose(compiled(powers)(np.arange(2.0), 2.0).raised, [0, 1])


def test_closures_of_one_name_are_kept_apart(traces):
    def times(factor):
        return compiled(lambda value: factor * value)

    assert [times(factor)(1.0) for factor in (2, 3)] == [2, 3]


def test_nothing_is_stored_unless_asked(traces, monkeypatch):
    monkeypatch.delenv("SGM_TRACE_CACHE")
    assert compiled(powers, static=["exponent"])(np.float32(3), exponent=2).raised == 9
    assert not list(traces.iterdir())


def test_every_program_of_a_command_is_stored_and_cut_entries_heal(tmp_path):
    cache = {"SGM_TRACE_CACHE": tmp_path / "traces", "JAX_COMPILATION_CACHE_DIR": tmp_path / "code"}
    cells = [Path(__file__).parents[2] / "examples" / f"cell_{side}.swc" for side in "ab"]
    options = ["--align", "deformable", "--steps", "3", "--out", tmp_path / "out", "--overwrite"]
    command = [sys.executable, "-m", "sgm_jax", "geodesic", *cells, *options]

    def sizes():
        done = subprocess.run(command, env=os.environ | cache, capture_output=True, check=True)
        assert b"Error reading" not in done.stderr
        return {file: file.stat().st_size for folder in cache.values() for file in folder.iterdir()}

    whole = sizes()
    names = {file.name.split("-")[0] for file in cache["SGM_TRACE_CACHE"].iterdir()}
    assert names == {"fit_to_match", "best_warps", "_blend"}
    for file, size in whole.items():
        os.truncate(file, size // 2)
    assert all(size > 0.9 * whole[file] for file, size in sizes().items())
