"""Find the verb, run it, and turn a failure that is not a bug into one line."""

import atexit
import gc
import importlib
import io
import signal
import sys
import threading
from collections.abc import Sequence

from sgm_jax import __version__
from sgm_jax.errors import InputError
from sgm_jax.runtime.cache import heal_compiled_code, keep_compiled_code

# A verb such as "mesh match" is the function `run_mesh_match` of the module that it stands under.
MODULES = {
    "matching": {
        "match": "Find which branch of one graph is which branch of another",
        "track": "Follow every branch through a time series",
        "geodesic": "Morph one graph into another",
    },
    "files": {
        "info": "Describe a tracing or a mask, and check how it was read",
        "convert": "Write a graph in another format",
        "examples": "Copy the files that the guides use into a folder",
    },
    "studies": {
        "distances": "Measure the distance between every two shapes",
        "nearest": "Find the closest shapes in a library",
        "mean": "Find the typical shape of a group",
        "pca": "Find the main ways in which shapes vary",
        "compare": "Test whether labelled groups differ, and where",
    },
    "meshes": {
        "mesh match": "Map every vertex of a scan onto a reference mesh",
        "mesh transfer": "Carry landmarks, labels or colours from a reference to scans",
    },
    "training": {
        "train graphs": "Train SGM-net or one of its baselines",
        "train meshes": "Train the mesh matcher",
    },
}
VERBS = {verb: (module, use) for module, verbs in MODULES.items() for verb, use in verbs.items()}


def main(arguments: Sequence[str] | None = None) -> None:
    """Run `sgm` with these arguments, by default those of the process."""
    if arguments is None:
        _set_up_process()
    words = list(sys.argv[1:] if arguments is None else arguments)
    for verb in VERBS:
        if words[: len(verb.split())] == verb.split():
            run_verb(verb, words[len(verb.split()) :])
            return
    if words == ["--version"]:
        print(f"sgm-jax {__version__}")
    elif not words or words[-1] in ("-h", "--help"):
        print(usage())
    else:
        sys.exit(f"sgm: '{' '.join(words[:2])}' is not a command.\n\n{usage()}")


def _set_up_process() -> None:
    # Imports make many objects that live to the end. Sweeping them takes an eighth of a run.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    sys.unraisablehook = _repeat_lost_interrupt
    heal_compiled_code()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for names that the locale lacks


def _repeat_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that lands in a callback of the garbage collector, and JAX has one."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(lost)


def usage() -> str:
    lines = "\n".join(f"  {verb:<15}{purpose}" for verb, (_, purpose) in VERBS.items())
    return f"usage: sgm COMMAND ...\n\n{lines}\n\n`sgm COMMAND --help` lists a command's options."


def run_verb(verb: str, arguments: Sequence[str]) -> None:
    try:
        import tyro

        keep_compiled_code()
        module = importlib.import_module(f"sgm_jax.cli.{VERBS[verb][0]}")
        run = getattr(module, f"run_{verb.replace(' ', '_')}")
        tyro.cli(run, args=arguments, prog=f"sgm {verb}", config=(tyro.conf.FlagCreatePairsOff,))
    except InputError as error:
        sys.exit(f"sgm: {error}")
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        sys.exit(f"sgm: {place}{error.strerror or error}")
    except MemoryError:
        sys.exit("sgm: there is not enough memory.")
    except KeyboardInterrupt:
        print("sgm: interrupted", file=sys.stderr)
        sys.exit(130)
