"""What the commands on many shapes share: their options, files, labels and folder."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import tyro

from sgm_jax.cli.options import Matching, Reading
from sgm_jax.errors import InputError
from sgm_jax.io.graphs import read_graphs
from sgm_jax.io.specimens import LabelCase, file_names, listed, read_labels, specimen_files
from sgm_jax.registration.options import Align
from sgm_jax.runtime.files import atomic_folder
from sgm_jax.runtime.inventory import results_in
from sgm_jax.statistics.settings import Measuring, Settings

# JAX and matplotlib are imported late: neither `--help` nor a bad file should wait for them.
if TYPE_CHECKING:
    from sgm_jax.statistics.study import Study

CACHE = ".pairs"


@dataclass(frozen=True, kw_only=True)
class StudyMatching(Matching):
    """How graphs are matched."""

    align: Align = "rigid"
    """rigid: turn and shift. deformable: also bend, for copies of one structure. none: as is."""


@dataclass(frozen=True)
class Labelling:
    """Labels, which colour the pictures or tell a query's kind."""

    labels: Path | None = None
    """A table with a row for each file."""
    by: str | None = None
    """Its column of labels."""
    label_case: LabelCase = "ask"
    """Whether labels such as Ww and ww are two (keep) or one (ignore)."""

    def of(self, files: Sequence[Path]) -> list[str] | None:
        if self.labels and self.by:
            return read_labels(self.labels, files, [self.by], self.label_case)[0]
        if self.labels or self.by:
            raise InputError("Give --labels TABLE and --by COLUMN together.")
        return None


MatchingOptions = Annotated[StudyMatching, tyro.conf.arg(name="")]
MeasuringOptions = Annotated[Measuring, tyro.conf.arg(name="")]
LabellingOptions = Annotated[Labelling, tyro.conf.arg(name="")]
MATCHING, MEASURING, UNLABELLED = StudyMatching(), Measuring(), Labelling()


@dataclass(frozen=True)
class Specimens:
    """The files of a study, how they are to be read and compared, and where the results go."""

    files: list[Path]
    out: Path | None
    reading: Reading
    matching: Matching
    measuring: Measuring

    @cached_property
    def names(self) -> list[str]:
        return file_names(self.files)

    @property
    def options(self) -> dict[str, Any]:
        """As they are read back from a summary."""
        given = vars(self.reading) | vars(self.matching) | vars(self.measuring)
        return json.loads(json.dumps(given, default=str))

    @cached_property
    def study(self) -> "Study":
        """Read all files, make them fit to compare, and say what that took."""
        graphs = read_graphs(self.files, **vars(self.reading))
        from sgm_jax.reports.study.tables import study_notes
        from sgm_jax.runtime.devices import is_leader
        from sgm_jax.statistics.study import prepare_study

        options = vars(self.matching) | vars(self.measuring)
        options["cache"] = self.measuring.cache or (self.out and self.out / CACHE)
        study = prepare_study(graphs, Settings(**options, progress=True))
        for note in study_notes(study, self.names) if is_leader() else []:
            print(note, flush=True)
        return study

    @cached_property
    def summary(self) -> dict[str, Any]:
        from sgm_jax.reports.study.tables import study_summary

        summary = study_summary(self.study, self.names)
        return summary | {"settings": vars(self.reading) | summary["settings"]}

    def results(
        self, overwrite: bool, labels: Path | None = None, **more: Callable[[dict], bool]
    ) -> AbstractContextManager[Any]:
        """The folder to write into, or None if no results are wanted."""
        inputs = [*self.files, *filter(None, [labels])]
        if self.out is None:
            return nullcontext()
        return atomic_folder(self.out, overwrite=overwrite, inputs=inputs, **more)


def named_specimens(inputs: Sequence[Path]) -> list[Path]:
    """The files, less any result that a pattern like `cells/*.swc` caught among the specimens."""
    files = specimen_files(inputs)
    folders = {file.parent for file in files}
    results = {folder / name for folder in folders for name in results_in(folder)}
    others = Counter(file.parent for file in files if file not in results)
    if caught := [file for file in files if file in results and others[file.parent] > 1]:
        print(f"Left out, as results of an earlier run: {listed(list(map(str, caught)))}.")
    return [file for file in files if file not in caught]


def several_files(inputs: Sequence[Path]) -> list[Path]:
    files = named_specimens(inputs)
    if len(files) < 2:
        raise InputError("Name at least two files, or a folder that holds them.")
    return files
