"""A mesh made ready for use: a light surface for cameras and the tracker, and convex hulls for physics.

Reading one needs only NumPy, so a bundle loads without the tools that made it.
"""

import io
import zipfile
import zlib
from dataclasses import dataclass
from itertools import count, takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bimanual import geometry
from bimanual.files import InputError, read_bytes

SUFFIX = ".npz"
_MAX_BYTES = 10_000_000


class Mesh(NamedTuple):
    vertices: np.ndarray
    faces: np.ndarray
    """Triangles that wind anticlockwise seen from outside."""

    @property
    def volume(self) -> float:
        return float(np.linalg.det(self.vertices[self.faces]).sum() / 6)

    def moved(self, pose: np.ndarray) -> "Mesh":
        return Mesh(geometry.transform(pose, self.vertices), self.faces)

    def only(self, faces: np.ndarray | slice) -> "Mesh":
        """With these faces, and no vertex that they do not use."""
        used, renumbered = np.unique(self.faces[faces], return_inverse=True)
        return Mesh(self.vertices[used], renumbered.reshape(-1, 3))

    def obj(self) -> str:
        vertices = (f"v {x:.7f} {y:.7f} {z:.7f}\n" for x, y, z in self.vertices.tolist())
        return "".join([*vertices, *(f"f {a} {b} {c}\n" for a, b, c in (self.faces + 1).tolist())])

    @staticmethod
    def joined(meshes: list["Mesh"]) -> "Mesh":
        firsts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
        faces = [mesh.faces + first for mesh, first in zip(meshes, firsts, strict=True)]
        return Mesh(np.concatenate([mesh.vertices for mesh in meshes]), np.concatenate(faces))


@dataclass(frozen=True)
class Solid:
    surface: Mesh
    hulls: tuple[Mesh, ...]

    def to_bytes(self) -> bytes:
        """Mesh 0 is the surface."""
        buffer, meshes = io.BytesIO(), enumerate((self.surface, *self.hulls))
        np.savez(buffer, **{f"{key}_{at}": array for at, mesh in meshes for key, array in mesh._asdict().items()})
        return buffer.getvalue()


def read_solid(path: Path) -> Solid:
    try:
        with np.load(io.BytesIO(read_bytes(path, _MAX_BYTES)), allow_pickle=False) as arrays:
            numbers = takewhile(lambda at: f"vertices_{at}" in arrays, count())
            meshes = [Mesh(arrays[f"vertices_{at}"], arrays[f"faces_{at}"]) for at in numbers]
        if len(meshes) < 2 or not np.isfinite([mesh.volume for mesh in meshes]).all():
            raise ValueError("it needs a surface and a hull, of finite numbers")
    except (ValueError, LookupError, EOFError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path}: not a surface with its hulls ({error}). Restore the file.") from None
    return Solid(meshes[0], tuple(meshes[1:]))
