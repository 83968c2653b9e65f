"""Reads a user's mesh file."""

import io
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from bimanual.files import InputError, read_bytes
from bimanual.tasks.solids import Mesh

MAX_FACES = 1_000_000
MAX_MESH_BYTES = 150_000_000


def find_mesh(name: str, urdf: Path) -> Path:
    """`name` as a URDF gives it. A package is taken to be the URDF's folder or one above it, under any name."""
    scheme, _, rest = name.strip().replace("\\", "/").rpartition("://")
    path, folder = Path(unquote(rest) if scheme else rest).expanduser(), urdf.resolve().parent
    places = [folder / path]
    if scheme in ("package", "model"):
        places = [above / tail for above in (folder, *folder.parents) for tail in (path, Path(*path.parts[1:]))]
    # An absolute name from another machine, whose mesh came along with the URDF.
    if PureWindowsPath(path).anchor:
        places += [folder / Path(*path.parts[first:]) for first in range(1, len(path.parts))]
    for place in places:
        if place.is_file():
            return place
    raise InputError(f"{urdf}: the mesh '{name}' is missing. Put it at {places[0]}, or correct its filename.")


def read_mesh(path: Path, scale: float | np.ndarray = 1.0) -> Mesh:
    import trimesh  # half a second that the control nodes need not spend

    content, kind = io.BytesIO(read_bytes(path, MAX_MESH_BYTES)), path.suffix[1:].lower()
    try:
        beside = trimesh.resolvers.FilePathResolver(str(path))
        scene = trimesh.load_scene(content, kind, beside, process=False, maintain_order=True, skip_materials=True)
        mesh: Any = (scene.convert_units("meters") if scene.units else scene).to_mesh()
        corners = np.asarray(mesh.vertices)[mesh.faces]
    except ModuleNotFoundError:
        raise
    except Exception as error:  # trimesh's readers share no narrower base
        raise InputError(f"{path}: cannot be read as a mesh ({error}). Export it as OBJ, STL, PLY or GLB.") from None
    if not len(corners) or not np.isfinite(corners).all():
        raise InputError(f"{path}: has no triangles, or a vertex that is not finite. Export the surface again.")
    if len(corners) > MAX_FACES:
        raise InputError(f"{path}: has {len(corners):,} faces, over the limit of {MAX_FACES:,}. Decimate it.")
    mirrored = np.prod(np.broadcast_to(scale, 3)) < 0
    return Mesh(np.array(mesh.vertices) * scale, np.array(mesh.faces[:, ::-1] if mirrored else mesh.faces))
