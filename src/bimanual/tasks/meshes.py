"""Reads a user's mesh file."""

import io
import json
import re
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import unquote

import numpy as np

from bimanual.files import InputError, beside, other_case, read_bytes
from bimanual.tasks.solids import Mesh

MAX_FACES = 1_000_000
MAX_MESH_BYTES = 300_000_000
_STL_HEADER, _STL_FACE = 84, 50


def find_mesh(name: str, urdf: Path) -> Path:
    """`name` as a URDF gives it. A package is taken to be the URDF's folder or one above it, under any name."""
    scheme, _, rest = name.strip().replace("\\", "/").rpartition("://")
    path, folder = beside(Path(), unquote(rest) if scheme else rest), urdf.resolve().parent
    places = [folder / path]
    if scheme in ("package", "model"):
        places = [above / tail for above in (folder, *folder.parents) for tail in (path, Path(*path.parts[1:]))]
    # An absolute name from another machine, whose mesh came along with the URDF.
    if PureWindowsPath(path).anchor:
        places += [folder / Path(*path.parts[first:]) for first in range(1, len(path.parts))]
    for place in places:
        if place.is_file():
            return place
    remedy = max(map(other_case, places)) or f"Put it at {places[0]}, or correct its filename."
    raise InputError(f"{urdf}: the mesh '{name}' is missing. {remedy}")


def read_mesh(path: Path, scale: float | np.ndarray = 1.0) -> Mesh:
    content, kind = read_bytes(path, MAX_MESH_BYTES), path.suffix[1:].lower()
    if kind == "stl" and len(content) == _STL_HEADER + _STL_FACE * (faces := int.from_bytes(content[80:84], "little")):
        _check_count(path, faces)
    elif kind in ("stl", "obj"):
        content = _plain(path, content)
    mesh = _loaded(path, content, kind)
    _check_count(path, len(mesh.faces))
    if not len(mesh.faces) or not np.isfinite(mesh.vertices).all(1)[mesh.faces].all():
        raise InputError(f"{path}: has no triangles, or a vertex that is not finite. Export the surface again.")
    mirrored = np.prod(np.broadcast_to(scale, 3)) < 0
    return Mesh(mesh.vertices * scale, mesh.faces[:, ::-1].copy() if mirrored else mesh.faces)


def facing_out(surface: Any) -> Mesh:
    """A trimesh's faces, all turned outwards: the tracker draws only those that are turned to the camera.

    trimesh's own repair loops over a scan in Python. Here each face is two nodes of a graph, as it is and reversed,
    so that those that wind alike fall into one component.
    """
    import trimesh

    count, pairs = len(surface.faces), trimesh.grouping.group_rows(surface.edges_sorted, require_count=2).reshape(-1, 2)
    opposed = surface.edges[pairs[:, 0], 0] == surface.edges[pairs[:, 1], 0]
    links = pairs // 3 + count * np.outer(opposed, [0, 1])
    labels = trimesh.graph.connected_component_labels(np.vstack([links, (links + count) % (2 * count)]), 2 * count)
    votes = np.bincount(labels[:count], minlength=2 * count) + np.arange(2 * count) / (2 * count)  # which breaks ties
    outvoted = votes[labels[:count]] < votes[labels[count:]]
    vertices, faces = np.array(surface.vertices), np.where(outvoted[:, None], surface.faces[:, ::-1], surface.faces)
    return Mesh(vertices, faces[:, ::-1] if Mesh(vertices - surface.centroid, faces).volume < 0 else faces)


def _check_count(path: Path, faces: int) -> None:
    if faces > MAX_FACES:
        raise InputError(f"{path}: has {faces:,} faces, over the limit of {MAX_FACES:,}. Decimate it.")


def _plain(path: Path, content: bytes) -> bytes:
    """trimesh silently drops an OBJ line after a byte order mark or an indent, or with tabs."""
    content = content.decode(json.detect_encoding(content), errors="replace").encode()
    content = re.sub(rb"\n +", b"\n", content.replace(b"\r\n", b"\n").translate(bytes.maketrans(b"\r\t,", b"\n .")))
    _check_count(path, content.count(b"\nf ") + content.count(b"\nendfacet"))
    # It also counts negative indices back from the file's last vertex, and not from the face's line.
    if 0 <= content.find(b"\nf -") < content.rfind(b"\nv "):
        raise InputError(
            f"{path}: its faces have relative (negative) indices. Export it with absolute ones, or as STL."
        )
    return content


def _loaded(path: Path, content: bytes, kind: str) -> Mesh:
    import trimesh  # half a second that the control nodes need not spend

    try:
        file, others = io.BytesIO(content), trimesh.resolvers.FilePathResolver(str(path))
        scene = trimesh.load_scene(file, kind, others, process=False, maintain_order=True, skip_materials=True)
        scene = scene.convert_units("meters") if scene.units else scene
        meshes = [Mesh(np.empty((0, 3)), np.empty((0, 3), dtype=int))]
        # The scene's own `to_mesh` copies colours, normals and caches, and so doubles the memory.
        for matrix, name in map(scene.graph.get, scene.graph.nodes_geometry):
            if isinstance(found := scene.geometry[name], trimesh.Trimesh) and len(found.faces):
                faces = np.asarray(found.faces)[:, :: 1 if np.linalg.det(matrix) > 0 else -1]
                faces = np.arange(len(found.vertices))[faces]  # which checks the indices, and resolves negative ones
                meshes.append(Mesh(np.asarray(trimesh.transform_points(found.vertices, matrix)), faces))
        return Mesh.joined(meshes)
    except ModuleNotFoundError:
        raise
    except Exception as error:  # trimesh's readers share no narrower base
        raise InputError(f"{path}: cannot be read as a mesh ({error}). Export it as OBJ, STL, PLY or GLB.") from None
