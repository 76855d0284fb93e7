import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from small_graphs import fork_arms, swc_text

import sgm_jax as sgm
from sgm_jax.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cell.swc").write_text(swc_text())
    Image.fromarray(np.any(fork_arms(), axis=0)).save("mask.png")


def test_info_reports_counts_and_length(capsys):
    main(["info", "cell.swc", "--json", "--only", "dendrite"])
    report = json.loads(capsys.readouterr().out)
    assert [report[key] for key in ("nodes", "edges", "components", "length")] == [4, 3, 1, 23]
    assert report["removed"] == {"length_of_other_types": 10}


def test_an_swc_file_is_read_without_the_libraries_of_other_formats():
    command = [sys.executable, "-X", "importtime", "-m", "sgm_jax", "info", "cell.swc"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "sgm_jax.io.swc" in modules
    assert not modules & {"jax", "PIL", "tifffile", "imagecodecs", "scipy.ndimage"}


def test_info_draws_the_graph_over_its_mask():
    main(["info", "mask.png", "--plot", "check.png", "--spacing", "2", "2"])
    pixels = np.asarray(Image.open("check.png").convert("RGB")).astype(int)
    coloured = np.ptp(pixels, axis=2) > 80
    vessel = pixels.min(axis=2) < 240
    assert coloured.sum() > 2000
    for shift in (-8, 8):  # centre lines have vessel on both sides
        assert np.roll(vessel, shift, axis=0)[coloured].mean() > 0.98


def test_convert_writes_the_selected_branches():
    main(["convert", "cell.swc", "new/axon.npz", "--only", "axon"])
    assert sgm.load_graph("new/axon.npz").branch_names == ["1 to 7"]


@pytest.mark.parametrize(
    "words",
    [
        "convert cell.swc cell.swc --only axon --overwrite",
        "info mask.png --plot mask.png --overwrite",
    ],
)
def test_an_input_is_never_written_over(words):
    before = {file: file.read_bytes() for file in Path().iterdir()}
    with pytest.raises(SystemExit, match="would replace"):
        main(words.split())
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def run_sgm(*words, **options):
    command = [sys.executable, "-m", "sgm_jax", *words]
    return subprocess.run(command, capture_output=True, text=True, **options)


def test_a_bad_file_gives_one_line_and_fails():
    Path("bad.swc").write_text(swc_text() + "8 3 0 0 0 1 99\n")
    done = run_sgm("info", "bad.swc")
    assert done.returncode == 1
    assert done.stderr == "sgm: bad.swc: line 8: parent 99 of sample 8 is missing.\n"


def test_a_name_that_the_terminal_cannot_show_is_no_crash():
    Path("µglia.swc").write_text(swc_text())
    done = run_sgm("info", "µglia.swc", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr) == (0, "")


def test_a_write_that_the_system_stops_leaves_nothing():
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    program = [
        sys.executable,
        "-B",
        "-c",
        f"{limit}; import runpy; runpy.run_module('sgm_jax', run_name='__main__')",
    ]
    done = subprocess.run(
        [*program, "convert", "cell.swc", "cell.npz"], capture_output=True, text=True
    )
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert sorted(map(str, Path().iterdir())) == ["cell.swc", "mask.png"]


def test_the_examples_are_installed():
    main(["examples", "copy"])
    shipped = [file.relative_to(EXAMPLES) for file in EXAMPLES.rglob("[!_]*.*")]
    shipped = [file for file in shipped if file.suffix != ".pyc"]
    assert len(shipped) > 20
    assert all(("copy" / file).read_bytes() == (EXAMPLES / file).read_bytes() for file in shipped)


INTERRUPTED_IN_THE_COLLECTOR = """
import gc, signal, time
from sgm_jax.cli import files, main

def save_slowly(*arguments, **options):
    gc.callbacks.append(lambda *_: gc.callbacks.pop() and signal.raise_signal(signal.SIGINT))
    gc.collect()
    for _ in range(2000):
        time.sleep(0.01)

signal.signal(signal.SIGINT, signal.default_int_handler)
files.save_graph = save_slowly
main.main()
"""


def test_ctrl_c_stops_a_run_wherever_it_lands():
    program = [sys.executable, "-c", INTERRUPTED_IN_THE_COLLECTOR]
    done = subprocess.run([*program, "convert", "cell.swc", "cell.npz"], capture_output=True)
    assert (done.returncode, done.stderr.strip()) == (130, b"sgm: interrupted")
