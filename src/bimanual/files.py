"""Reading users' files into checked values, and writing files so that a kill never leaves half of one."""

import difflib
import hashlib
import json
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

MAX_SETTINGS_BYTES = 1_000_000


class InputError(Exception):
    """Something the user gave is wrong. The message names it and the remedy, and is shown without a traceback."""


class FailureError(Exception):
    """The input was sound, but what was asked could not be done. Also shown without a traceback."""


class AbortedError(FailureError):
    """A run cannot go on. Finished trials are kept."""


class RefusedError(FailureError):
    """The command node did not carry out a request."""


class Settings(BaseModel):
    """A block of a user's file. Keys match in any letter case, and an unknown key is an error."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, block: Any) -> Any:
        if not isinstance(block, dict):
            return block
        matched: dict[str, Any] = {}
        for key, value in block.items():
            name = str(key).strip().lower()
            if name not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(name, cls.model_fields)}")
            if name in matched:
                raise ValueError(f"'{key}' is given twice. Keep one.")
            matched[name] = value
        return matched


Model = TypeVar("Model", bound=BaseModel)


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them all."""
    choices = list(known)
    near = difflib.get_close_matches(word, choices, n=1)
    return f"Did you mean '{near[0]}'?" if near else f"Use one of: {', '.join(choices)}."


def read_bytes(path: Path, limit: int = MAX_SETTINGS_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
    if len(content) > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes for this kind of file.")
    return content


def read_text(path: Path, limit: int = MAX_SETTINGS_BYTES) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    content = read_bytes(path, limit)
    return content.decode(json.detect_encoding(content), errors="replace")


def read_yaml(path: Path, model: type[Model]) -> Model:
    """Every scalar is read as text and converted by its field's type, so `007` and `no` stay names."""
    try:
        content = YAML(typ="base").load(read_bytes(path))
    except (YAMLError, RecursionError) as error:
        reason = " ".join(str(error).split("To suppress")[0].replace('in "<byte string>", ', "at ").split())
        raise InputError(f"{path}: not valid YAML in UTF-8: {reason}") from None
    with _naming(path):
        return model.model_validate(content or {}, context={"folder": path.resolve().parent})


def read_json(path: Path, model: type[Model], limit: int = MAX_SETTINGS_BYTES) -> Model:
    with _naming(path):
        return model.model_validate_json(read_text(path, limit))


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        problems = error.errors()
        # A list reports itself as too short when its only fault is a bad item.
        causes = [problem for problem in problems if problem["type"] != "too_short"] or problems
        raise InputError("\n".join(f"{path}: {_describe(problem)}" for problem in causes[:5])) from None


def _describe(problem: Any) -> str:
    field = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in problem["loc"]).lstrip(".")
    if problem["type"] == "missing":
        return f"{field} is missing. Add it."
    if problem["type"] == "value_error":
        return f"{field}: {problem['ctx']['error']}" if field else str(problem["ctx"]["error"])
    return f"{field or 'the content'} is {reprlib.repr(problem['input'])}. {problem['msg']}."


def require_version(version: int, newest: int) -> int:
    if not 1 <= version <= newest:
        raise ValueError(f"this release reads format versions up to {newest}, not {version}. Upgrade bimanual.")
    return version


def versions_up_to(newest: int) -> AfterValidator:
    """Annotates a stored format's `version` field."""
    return AfterValidator(lambda version: require_version(version, newest))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` in one step once the block has written it."""
    scratch = path.with_name(f".partial.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{path}: cannot make this folder: {error.strerror}. Choose another.") from None


def digest_of(*contents: bytes) -> str:
    """A short name for these bytes."""
    return hashlib.sha256(b"".join(contents)).hexdigest()[:16]
