"""Skills on disk: a base, which holds the network, or a pack of taught skills that is tied to one. No pickles."""

import difflib
import io
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from bimanual.arrays import flatten, join
from bimanual.files import InputError, Settings, digest_of, read_bytes, read_json, versions_up_to
from bimanual.policies.action import Control
from bimanual.policies.bundle import Bundle, load_bundle, onnx_session
from bimanual.policies.skills.features import COMPONENT, LAYERS, prompts
from bimanual.policies.skills.performer import Chunker
from bimanual.policies.skills.skill import Skill, plain

SKILLS_VERSION = 1
SHIPPED, SHIPPED_NAME = Path(__file__).with_name("base"), "base"
EARLIER = SHIPPED.with_name("earlier_bases")
"""Those of earlier releases, by their digests. A pack runs only on the base that it was taught on."""
BASE, PACK, NETWORK, WEIGHTS, POLICY = "base.json", "pack.json", "network.onnx", "weights.npz", "policy"
_MAX_BYTES = 2_000_000_000


class BaseFile(Settings):
    version: Annotated[int, versions_up_to(SKILLS_VERSION)] = SKILLS_VERSION
    policy: str
    """Gives the graph its object: a shipped policy's name, or `policy` for the bundle in that subfolder."""
    control: Control
    encoder: str
    digest: str
    """Of the network and the weights."""
    skills: tuple[Skill, ...] = Field(min_length=1)
    training: dict[str, Any]


class PackFile(Settings):
    version: Annotated[int, versions_up_to(SKILLS_VERSION)] = SKILLS_VERSION
    base: str
    """`base` for the shipped one, or a folder's path from the pack's."""
    base_digest: str
    skills: tuple[Skill, ...] = Field(min_length=1)
    digests: tuple[str, ...]
    """Of each skill's file."""


@dataclass(frozen=True)
class Library:
    skills: tuple[Skill, ...]
    weights: dict[str, np.ndarray]
    """The query's and the network's, `pool`, and `texts`, which is each skill's embedding."""
    network: Callable[[np.ndarray], np.ndarray]

    def find(self, instruction: str) -> Skill:
        """By its words alone. Opposites have near embeddings, so nearness only orders the suggestions."""
        asked = plain(instruction)
        if found := next((skill for skill in self.skills if asked in skill.wordings), None):
            return found

        def likeness(skill: Skill) -> float:
            return max(difflib.SequenceMatcher(None, asked[:200], each).ratio() for each in skill.wordings)

        nearest = ", ".join(f"'{skill.instruction}'" for skill in sorted(self.skills, key=likeness, reverse=True)[:3])
        raise InputError(
            f"No skill is known as {instruction[:200]!r}. The nearest are {nearest}. "
            "See `bimanual skills list`, or add it with `bimanual skills teach`."
        )

    def chunker(self, skill: Skill) -> Chunker:
        """A skill weights only the components that existed when it was learnt, so later ones cannot change it."""
        pool = self.weights["pool"][:, : skill.components]
        text = self.weights["texts"][self.skills.index(skill)]
        return lambda state, moved: self.network(join(state, flatten(prompts(self.weights, pool, text, moved), 2)))

    def extended(self, skill: Skill, text: np.ndarray, components: np.ndarray) -> "Library":
        pool, texts = np.concatenate([self.weights["pool"], components], 1), np.vstack([self.weights["texts"], text])
        return replace(self, skills=(*self.skills, skill), weights=self.weights | {"pool": pool, "texts": texts})


@dataclass(frozen=True)
class Stored:
    folder: Path
    base_folder: Path
    base: BaseFile
    pack: PackFile | None
    bundle: Bundle
    library: Library

    @property
    def name(self) -> str:
        return SHIPPED_NAME if self.folder == SHIPPED else str(self.folder)

    @property
    def digest(self) -> str:
        """So that two machines can tell whether they have the same."""
        return digest_of(*(each.model_dump_json().encode() for each in (self.base, self.pack) if each))


def skill_file(pack: Path, index: int) -> Path:
    return pack / f"skill_{index + 1}.npz"


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(read_bytes(path, _MAX_BYTES)), allow_pickle=False) as file:
            arrays = {name: file[name].astype(float) for name in file}
    except (ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a file of arrays ({error}). Restore it.") from None
    if bad := [name for name, values in arrays.items() if not np.isfinite(values).all()]:
        raise InputError(f"{path}: {bad[0]} holds NaN. Restore the file.")
    return arrays


def load_skills(name: str | Path = SHIPPED_NAME) -> Stored:
    """The shipped base, or the base or pack in a folder."""
    if name == SHIPPED_NAME and any((Path(name) / file).exists() for file in (BASE, PACK)):
        raise InputError(f"'{name}' is both the shipped base and a folder here. Give ./{name} for the folder.")
    folder = base_folder = SHIPPED if name == SHIPPED_NAME else Path(name).resolve()
    if pack := read_json(folder / PACK, PackFile) if (folder / PACK).is_file() else None:
        base_folder = _shipped(pack.base_digest) if pack.base == SHIPPED_NAME else (folder / pack.base).resolve()
    if not (base_folder / BASE).is_file():
        if pack:
            raise InputError(f"{folder / PACK}: base is '{pack.base}', which has no {BASE}. Say where it is now.")
        raise InputError(f"{name} has no {BASE} or {PACK}. Give a folder from `bimanual skills pretrain` or `teach`.")
    base = read_json(base_folder / BASE, BaseFile)
    model = _verified(base.digest, base_folder / NETWORK, base_folder / WEIGHTS)
    library = Library(base.skills, read_arrays(base_folder / WEIGHTS), onnx_session(model))
    if pack and pack.base_digest != base.digest:
        raise InputError(f"{folder} was taught on another base than {base_folder}. Teach its skills again on this one.")
    for index, (skill, expected) in enumerate(zip(pack.skills, pack.digests, strict=False)) if pack else ():
        _verified(expected, skill_file(folder, index))
        library = library.extended(skill, **read_arrays(skill_file(folder, index)))
    count, pool = len(base.skills) + len(pack.skills if pack else ()), library.weights["pool"]
    if len(library.weights["texts"]) != count or pool.shape != (LAYERS, library.skills[-1].components, COMPONENT):
        raise InputError(f"{folder}: its list of skills does not match its weights. Restore the folder.")
    bundle = load_bundle(base_folder / POLICY if base.policy == POLICY else base.policy)
    if (bundle.control.rate_hz, bundle.control.limits) != (base.control.rate_hz, base.control.limits):
        raise InputError(f"{base_folder} was made for another rate or other limits than {bundle.folder} has. Pretrain.")
    return Stored(folder, base_folder, base, pack, bundle, library)


def _shipped(digest: str) -> Path:
    return EARLIER / digest if digest in [folder.name for folder in EARLIER.iterdir()] else SHIPPED


def _verified(expected: str, *paths: Path) -> bytes:
    """The first file."""
    contents = [read_bytes(path, _MAX_BYTES) for path in paths]
    if digest_of(*contents) != expected:
        raise InputError(f"{' or '.join(map(str, paths))} has changed since it was learnt. Restore it.")
    return contents[0]
