"""Reads a clip from an ARCTIC download, in ARCTIC's world but in metres and with our wrist axes."""

import codecs
import io
import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from pydantic import RootModel
from trimesh.geometry import faces_to_edges
from trimesh.graph import connected_components
from trimesh.grouping import group_rows

from bimanual import geometry
from bimanual.arrays import join
from bimanual.cell.robots import SIDES
from bimanual.files import InputError, read_bytes, read_json, suggest
from bimanual.tasks import mano
from bimanual.tasks.meshes import read_mesh
from bimanual.tasks.solids import Mesh

RATE_HZ = 30.0
HINGE_AXIS = np.array([0.0, 0.0, -1.0])
"""Through the origin of an object's template."""
_MAX_BYTES = 50_000_000
_DATA_FOLDERS = (".", "data", "arctic_data/data", "data/arctic_data/data")
_AGAIN = "Download the file again."
_WRIST_OFFSETS_M = np.array([[0.087, 0.006, 0.006], [-0.087, 0.006, 0.006]])
"""From MANO's `trans` to the wrist joint. They do not turn with the hand."""
_MANO_FROM_WRIST = geometry.from_rotvec(np.array([[0, -np.pi / 2, 0], [0, np.pi / 2, 0]]))
"""MANO's fingers point along -x on the right and +x on the left, and both thumbs along +z."""


@dataclass(frozen=True)
class Clip:
    kind: str
    bottom: Mesh
    top: Mesh
    states: np.ndarray
    """The template's pose and the hinge angle, in each frame."""
    wrists: np.ndarray
    fingertips: np.ndarray
    """In their wrists' frames."""


def read_clip(root: Path, sequence: str) -> Clip:
    """`sequence` is a subject and a name, such as s01/box_use_01."""
    data = next((root / folder for folder in _DATA_FOLDERS if (root / folder / "raw_seqs").is_dir()), None)
    if data is None:
        raise InputError(f"{root}: has no raw_seqs folder. Give the folder of ARCTIC that holds raw_seqs and meta.")
    clips, sequence = data / "raw_seqs", re.sub(r"\.(object|mano)\.npy$", "", sequence)
    motion, hands = (clips / f"{sequence}.{what}.npy" for what in ("object", "mano"))
    if not motion.is_file():
        known = sorted(f"{path.parent.name}/{path.name.split('.')[0]}" for path in clips.glob("*/*.object.npy"))
        raise InputError(f"{clips}: has no sequence '{sequence}'. {suggest(sequence, known) if known else _AGAIN}")
    values = _numbers(motion, "its content", _read_npy(motion), 7)
    states = join(values[:, 4:] / 1000, geometry.from_rotvec(values[:, 1:4]), values[:, :1])
    kind = motion.name.split("_")[0]
    return Clip(kind, *_parts(data / "meta/object_vtemplates" / kind), states, *_hands(hands, len(states)))


def _parts(template: Path) -> tuple[Mesh, Mesh]:
    """Bottom and top. In parts.json the top's vertices have a 0: so says ARCTIC's code, though not its manual."""
    mesh = read_mesh(template / "mesh.obj", 0.001)
    in_bottom = np.array(read_json(template / "parts.json", RootModel[list[bool]], _MAX_BYTES).root, dtype=bool)
    if len(in_bottom) != len(mesh.vertices) or in_bottom.all() or not in_bottom.any():
        raise InputError(f"{template}: parts.json does not divide the vertices of mesh.obj in two. {_AGAIN}")
    below = in_bottom[mesh.faces]
    return _capped(mesh.only(below.all(1))), _capped(mesh.only(~below.any(1)))


def _capped(mesh: Mesh) -> Mesh:
    """A fan closes each rim that the cut left. An open part would be taken for a thin shell."""
    edges = faces_to_edges(mesh.faces)
    rims, vertices, faces = edges[group_rows(np.sort(edges), require_count=1)], [mesh.vertices], [mesh.faces]
    for middle, rim in enumerate(connected_components(rims, engine="scipy"), start=len(mesh.vertices)):
        own = rims[np.isin(rims[:, 0], rim)]
        vertices.append(mesh.vertices[rim].mean(0, keepdims=True))
        faces.append(np.column_stack([own[:, ::-1], np.full(len(own), middle)]))
    return Mesh(np.concatenate(vertices), np.concatenate(faces))


def _hands(path: Path, frames: int) -> tuple[np.ndarray, np.ndarray]:
    content = _read_npy(path)
    hands = content.item() if content.shape == () else None

    def both(key: str, width: int = 3) -> np.ndarray:
        sides = [hands.get(side) if isinstance(hands, dict) else None for side in SIDES]
        found = [side.get(key) if isinstance(side, dict) else None for side in sides]
        return np.stack(
            [_numbers(path, f"{s}.{key}", v, width, frames) for s, v in zip(SIDES, found, strict=True)], axis=1
        )

    rotations = geometry.multiply(geometry.from_rotvec(both("rot")), _MANO_FROM_WRIST)
    wrists = join(both("trans") + _WRIST_OFFSETS_M, rotations)
    return wrists, geometry.rotate(geometry.conjugate(_MANO_FROM_WRIST)[:, None], mano.fingertips(both("pose", 45)))


def _numbers(path: Path, field: str, value: Any, width: int, frames: int | None = None) -> np.ndarray:
    numeric = isinstance(value, np.ndarray) and value.dtype.kind in "fiu"
    if not numeric or value.shape[1:] != (width,) or frames not in (None, len(value)):
        found = f"an array of {value.dtype}, {value.shape}" if isinstance(value, np.ndarray) else type(value).__name__
        raise InputError(f"{path}: {field} should be {frames or 'frames'} x {width} numbers, not {found}. {_AGAIN}")
    for frame in np.flatnonzero(~np.isfinite(value).all(1))[:1]:
        raise InputError(f"{path}: {field} has NaN or infinity in frame {frame}. {_AGAIN}")
    return value.astype(float)


class _ArraysOnly(pickle.Unpickler):
    """A pickle can call whatever it names. These names build arrays and can do nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        admitted = {
            ("numpy", "dtype"): np.dtype,
            ("numpy", "ndarray"): None,  # only ever an argument of _reconstruct
            ("numpy.core.multiarray", "_reconstruct"): lambda *_: np.empty(0),
            ("numpy.core.multiarray", "scalar"): lambda dtype, data: np.frombuffer(data, dtype)[0],
            ("_codecs", "encode"): lambda text, _: codecs.latin_1_encode(text)[0],
        }
        key = module.replace("._core.", ".core."), name
        if key not in admitted:
            raise pickle.UnpicklingError(f"its pickle holds {module}.{name}, and only NumPy arrays are admitted")
        return admitted[key]


def _read_npy(path: Path) -> np.ndarray:
    file = io.BytesIO(read_bytes(path, _MAX_BYTES))
    try:
        header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        if header(file)[2].hasobject:
            return np.asarray(_ArraysOnly(file).load())
        file.seek(0)
        return npy.read_array(file, allow_pickle=False)
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{path}: not read: {error}. {_AGAIN}") from None
