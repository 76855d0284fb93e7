"""The rules of docs/architecture.md."""

import ast
import subprocess
import sys
from pathlib import Path

import sgm_jax

PACKAGE = Path(sgm_jax.__file__).parent
LAYERS = [
    *("errors", "runtime", "geometry", "curves", "graphs", "matching", "networks"),
    *("registration", "meshes", "statistics", "synthetic", "training", "io", "studies"),
    *("reports", "cli", "__main__"),
]
OUTWARD = {"runtime", "io", "reports", "cli"}
FILES_AND_SCREEN = {
    *("open", "print", "mkdir", "unlink", "savez", "savez_compressed", "savefig"),
    *("read_text", "read_bytes", "write_text", "write_bytes"),
}


def syntax():
    """Each node of each module, after the module's path and layer."""
    for path in sorted(PACKAGE.rglob("*.py")):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if layer not in ("__init__", "examples"):
            yield from ((path, layer, node) for node in ast.walk(ast.parse(path.read_bytes())))


def imported(node):
    if isinstance(node, ast.ImportFrom):
        assert node.level == 0, "Imports are absolute."
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def test_a_folder_imports_only_those_before_it():
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path, layer, node in syntax()
        for name in imported(node)
        if name.startswith("sgm_jax.")
        and name.split(".")[1] not in ["__version__", *LAYERS[: LAYERS.index(layer) + 1]]
    ]
    assert not wrong


def test_only_the_outward_folders_touch_files_or_the_screen():
    wrong = [
        f"{path.relative_to(PACKAGE)}:{node.lineno}"
        for path, layer, node in syntax()
        if layer not in OUTWARD
        and isinstance(node, ast.Call)
        and ast.unparse(node.func).split(".")[-1] in FILES_AND_SCREEN
    ]
    assert not wrong


def test_help_loads_neither_jax_nor_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "sgm_jax", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    modules = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "match" in done.stdout
    assert "sgm_jax" in modules
    assert not modules & {"jax", "numpy"}


def test_every_public_name_loads_and_is_in_the_manual():
    manual = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
    assert all(getattr(sgm_jax, name).__doc__ for name in sgm_jax.__all__)
    assert [name for name in sgm_jax.__all__ if f"`{name}" not in manual] == []
