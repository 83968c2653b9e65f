"""Writes bases and packs. Each one's list of skills is written last, so a kill loses nothing that it had."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from bimanual.files import digest_of, make_folder, write_text
from bimanual.policies.bundle import SHIPPED as SHIPPED_POLICIES
from bimanual.policies.bundle import Bundle, load_bundle
from bimanual.policies.skills import library as files
from bimanual.policies.skills.library import BaseFile, Library, PackFile, Stored
from bimanual.policies.skills.skill import Skill


def copy_policy(bundle: Bundle, folder: Path) -> None:
    make_folder(folder / files.POLICY)
    for name, content in bundle.files.items():
        (folder / files.POLICY / name).write_bytes(content)


def save_base(folder: Path, library: Library, network: bytes, bundle: Bundle, **fields: Any) -> None:
    shipped = SHIPPED_POLICIES / bundle.manifest.task
    policy = shipped.name if shipped.is_dir() and load_bundle(shipped).files == bundle.files else files.POLICY
    if policy == files.POLICY:
        copy_policy(bundle, folder)
    (folder / files.NETWORK).write_bytes(network)
    both = digest_of(network, _save(folder / files.WEIGHTS, library.weights))
    base = BaseFile(policy=policy, control=bundle.control, digest=both, skills=library.skills, **fields)
    write_text(folder / files.BASE, base.model_dump_json(indent=1))


def add_to_pack(folder: Path, stored: Stored, skill: Skill, text: np.ndarray, components: np.ndarray) -> None:
    """`stored` is the pack in `folder`, or the base of a new one. Hold the folder's lock from before loading it."""
    skills, digests = (stored.pack.skills, stored.pack.digests) if stored.pack else ((), ())
    content = _save(files.skill_file(folder, len(skills)), {"text": text, "components": components})
    path = os.path.join(os.curdir, os.path.relpath(stored.base_folder, folder.resolve()))  # noqa: PTH118
    is_shipped = stored.base_folder == files.SHIPPED or stored.base_folder.parent == files.EARLIER
    pack = PackFile(
        base=files.SHIPPED_NAME if is_shipped else path,
        base_digest=stored.base.digest,
        skills=(*skills, skill),
        digests=(*digests, digest_of(content)),
    )
    write_text(folder / files.PACK, pack.model_dump_json(indent=1))


def _save(path: Path, arrays: dict[str, np.ndarray]) -> bytes:
    np.savez(path, **{name: values.astype(np.float32) for name, values in arrays.items()})  # type: ignore[arg-type]
    return path.read_bytes()
