"""The order in which files are taken."""

from pathlib import Path

import pytest

from sgm_jax.io.listing import in_time_order, list_files


@pytest.mark.parametrize(
    "names",
    [
        "t1 t2 t10 t11",
        "0.25h 0.5h 0.75h 1h 1.5h 10h",
        "t0,25 t0,5 t2 t10",
        "cell2_0p25h cell2_0p5h cell2_1h",
        "45s 2min 30min 1h 1.5h 2days",
        "2024.3.9 2024.3.15 2024.10.1",
        "2024-03-09_9 2024-03-09_10 2024-11-01_2",
        "100000000000000001 100000000000000002",
    ],
)
def test_a_folder_or_a_shell_s_list_goes_by_its_numbers(tmp_path, names):
    files = [tmp_path / f"{name}.swc" for name in names.split()]
    for file in files:
        file.touch()
    assert list_files([tmp_path], [".swc"]) == files
    assert in_time_order(sorted(files, key=str)) == files


def test_any_other_order_is_kept():
    for names in ("t10 t2 t1", "after before", "t3 t2 t10"):
        files = [Path(f"{name}.swc") for name in names.split()]
        assert in_time_order(files) == files


def test_a_letter_is_a_unit_only_if_all_names_have_one(tmp_path):
    files = [tmp_path / f"{name}.swc" for name in ("1c", "1d", "2a", "10a")]
    for file in files:
        file.touch()
    assert list_files([tmp_path], [".swc"]) == files
