"""The options that `sgm mesh match` and `sgm mesh transfer` share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro

if TYPE_CHECKING:
    from sgm_jax.meshes.mesh import Mesh
    from sgm_jax.meshes.transfer import MeshMatch

DOUBT = (
    "The shapes may be unrelated, or mirror images (pass --mirror). "
    "`sgm mesh match --landmarks` can settle a hard case."
)


@dataclass(frozen=True)
class MeshMatching:
    """How meshes are matched."""

    mirror: bool = False
    """Take a scan as a mirror image of the reference, as a left hand is of a right one."""
    frame: Literal["LPS", "RAS"] | None = None
    """The frame of meshes whose files name none. Otherwise it is LPS, as in 3D Slicer."""
    weights: Path | None = None
    """The folder that `sgm train meshes` wrote, in place of the shipped model."""
    seed: int = 0
    """For the random samples of the surfaces."""

    def load(self, path: Path) -> "Mesh":
        from sgm_jax.io.meshes import load_mesh

        mesh = load_mesh(path)
        return replace(mesh, frame=mesh.frame or self.frame)

    def matcher(self, reference: "Mesh") -> Callable[..., "MeshMatch"]:
        from sgm_jax.meshes.match import mesh_matcher

        return mesh_matcher(reference, mirror=self.mirror, weights=self.weights, seed=self.seed)


MeshMatchingOptions = Annotated[MeshMatching, tyro.conf.arg(name="")]
MESH_MATCHING = MeshMatching()
