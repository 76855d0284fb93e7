import os
import signal
import subprocess
import sys
import time

import pytest

from sgm_jax.errors import InputError
from sgm_jax.io.listing import list_files
from sgm_jax.io.tables import write_summary
from sgm_jax.runtime.files import atomic_file, atomic_folder

WRITER = """
import pathlib, sys
from sgm_jax.runtime.files import atomic_folder

with atomic_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "half.csv").touch()
    print(flush=True)
    sys.stdin.read()
"""


def run(out, *names, **options):
    """Write results of these names, as a command does."""
    with atomic_folder(out, **options) as folder:
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text("result")
        write_summary(folder / "summary.json", {})


def contents(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*")} - {"summary.json"}


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError])
def test_a_failure_leaves_the_old_results_and_nothing_else(tmp_path, failure):
    (tmp_path / "table.csv").write_text("old")
    with pytest.raises(failure), atomic_folder(tmp_path, overwrite=True) as folder:
        (folder / "table.csv").write_text("half")
        raise failure
    with pytest.raises(failure), atomic_file(tmp_path / "table.csv", overwrite=True) as file:
        file.write_text("half")
        raise failure
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_overwriting_needs_consent_and_keeps_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not empty"), atomic_folder(tmp_path):
        pass
    with pytest.raises(InputError, match="exists"), atomic_file(tmp_path / "notes.txt"):
        pass
    with atomic_folder(tmp_path, overwrite=True) as folder:
        (folder / "table.csv").write_text("new")
    assert sorted(path.read_text() for path in tmp_path.iterdir()) == ["mine", "new"]


def test_overwriting_removes_the_old_results_but_nothing_of_the_users(tmp_path):
    run(tmp_path, "step0.swc", "step1.swc", "step2.swc", "marks/a.csv", "marks/b.csv", "old/c.csv")
    for own in ("step9.swc", "marks/b.csv"):
        (tmp_path / own).write_text("mine")
    run(tmp_path, "step0.swc", overwrite=True, inputs=[tmp_path / "step2.swc"])
    assert contents(tmp_path) == {"step0.swc", "step2.swc", "step9.swc", "marks", "marks/b.csv"}


def test_a_run_that_goes_on_does_not_replace_a_corrected_result(tmp_path):
    run(tmp_path, "marks.csv")
    (tmp_path / "marks.csv").write_text("corrected")
    with pytest.raises(InputError, match="marks.csv, which you made or edited"):
        run(tmp_path, "marks.csv", continues=lambda summary: True)
    assert (tmp_path / "marks.csv").read_text() == "corrected"


def test_results_of_the_first_version_are_known_without_their_list(tmp_path):
    for name in ("step0.swc", "step1.swc", "edges.csv", "notes.txt"):
        (tmp_path / name).touch()
    write_summary(tmp_path / "summary.json", {"steps": ["step0.swc", "step1.swc"]})
    os.utime(tmp_path / "step1.swc", (time.time() + 60,) * 2)  # edited since
    run(tmp_path, overwrite=True)
    assert contents(tmp_path) == {"step1.swc", "notes.txt"}


def test_results_among_the_inputs_are_not_read_back(tmp_path):
    (tmp_path / "cell.png").touch()
    run(tmp_path, "mean.png", overwrite=True)
    assert list_files([tmp_path], [".png"]) == [tmp_path / "cell.png"]


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL"])
def test_a_second_run_is_refused_and_a_killed_one_leaves_nothing_for_good(tmp_path, stop):
    command, out = [sys.executable, "-c", WRITER, tmp_path / "out"], tmp_path / "out"
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        with pytest.raises(InputError, match="Another run is writing"):
            run(out, overwrite=True)
        first.send_signal(getattr(signal, stop))
        first.wait()
    assert out.exists() == (stop == "SIGKILL")
    run(out, "whole.csv")
    assert contents(out) == {"whole.csv"}
