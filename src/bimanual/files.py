"""Reading users' files into checked values, and writing files so that a kill never leaves half of one."""

import difflib
import hashlib
import json
import os
import re
import reprlib
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, BaseConstructor, YAMLError

MAX_SETTINGS_BYTES = 1_000_000
UNREADABLE, NOT_UTF8 = "\N{REPLACEMENT CHARACTER}", "has a letter that is not UTF-8. Save the file as UTF-8."
_COMMA = "A decimal comma makes two values of one: use a point."
_REMEDIES = {
    "float_parsing": "Write it like -0.25 or 1e-3, with a decimal point and no unit.",
    "too_long": _COMMA,
    "tuple_type": "Write a list like [1, 2.5, 3].",
    "model_type": "Write it as `key: value` lines, indented with spaces.",
}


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
            if name in matched:
                raise ValueError(f"'{key}' is given twice. Keep one.")
            if name in cls.model_fields:
                matched[name] = _respelt(name, value, cls.model_fields[name].annotation)
            elif not cls._ignores(name, block):
                slip = _COMMA if name.isdigit() else "Put a space after the colon." if ":" in name else ""
                raise ValueError(f"unknown key '{key}'. {slip or suggest(name, cls.model_fields)}")
        return matched

    @classmethod
    def _ignores(cls, name: str, block: dict[Any, Any]) -> bool:
        return False


class Foreign(Settings):
    """A block of another tool's file. It may hold more keys, but none that looks like one that is left out."""

    @classmethod
    def _ignores(cls, name: str, block: dict[Any, Any]) -> bool:
        return not resembles(name, set(cls.model_fields) - {str(key).lower() for key in block})


Model = TypeVar("Model", bound=BaseModel)


def _respelt(name: str, value: Any, kind: Any) -> Any:
    """A choice in any letter case, and a count such as 2e6."""
    if not isinstance(value, str):
        return value
    if UNREADABLE in value:
        raise ValueError(f"{name} {NOT_UTF8}")
    if get_origin(kind) is Literal:
        return {str(choice).lower(): choice for choice in get_args(kind)}.get(value.lower(), value)
    return float(value) if kind is int and re.fullmatch(r"\d+(\.\d*)?[eE]\+?\d+", value) else value


def resembles(word: str, known: Iterable[str], share: float = 0.75) -> str:
    """The known word of which this may be a misspelling, if any."""
    choices = {choice.lower(): choice for choice in known}
    return "".join(choices[near] for near in difflib.get_close_matches(word.lower(), choices, 1, share))


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them all."""
    choices = list(known)
    near = resembles(word, choices, 0.6)
    return f"Did you mean '{near}'?" if near else f"Use one of: {', '.join(choices)}."


def beside(folder: Path, name: str) -> Path:
    """A path as a file in `folder` gives it, perhaps with backslashes."""
    return folder / os.path.expanduser(name.replace("\\", "/"))  # noqa: PTH111, since pathlib's raises on `~lid.stl`


def other_case(path: Path) -> str:
    """For a missing file, a sentence about one that Windows would have opened in its place."""
    names = [each.name for each in path.parent.glob("*") if each.name.lower() == path.name.lower() and each != path]
    return f"Letter case counts: did you mean '{names[0]}'?" if names else ""


def read_bytes(path: Path, limit: int = MAX_SETTINGS_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. {other_case(path) or 'Check the path.'}") from None
    if len(content) > limit:
        raise InputError(f"{path}: larger than the limit of {limit:,} bytes for this kind of file.")
    return content


def read_text(path: Path, limit: int = MAX_SETTINGS_BYTES) -> str:
    """UTF-8, UTF-16 or UTF-32, with or without a byte order mark. Other bytes become `UNREADABLE`."""
    content = read_bytes(path, limit)
    return content.decode(json.detect_encoding(content), errors="replace")


class _AsText(BaseConstructor):
    """Every scalar but null is left as text for its field's type to convert, so `007` and `no` stay names."""

    def construct_scalar(self, node: Any) -> Any:
        return None if not node.style and node.value.lower() in ("null", "~") else node.value

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        own = super().construct_mapping(node, deep)
        merged = own.pop("<<", [])
        return dict(ChainMap(own, *map(dict, merged if isinstance(merged, list) else [merged])))


def read_yaml(path: Path, model: type[Model]) -> Model:
    yaml = YAML(typ="base")
    yaml.Constructor = _AsText
    try:
        documents = [
            document for document in yaml.load_all(read_text(path).replace("\N{NO-BREAK SPACE}", " ")) if document
        ]
    except (YAMLError, RecursionError, ValueError, TypeError) as error:
        reason = " ".join(str(error).split("To suppress")[0].replace('in "<unicode string>", ', "at ").split())
        raise InputError(f"{path}: not valid YAML: {reason}") from None
    if len(documents) > 1:
        raise InputError(f"{path}: `---` lines divide it into {len(documents)} documents. Keep one.")
    with _naming(path):
        return model.model_validate(documents[0] if documents else {}, context={"folder": path.resolve().parent})


def read_json(path: Path, model: type[Model], limit: int = MAX_SETTINGS_BYTES) -> Model:
    def once(pairs: list[tuple[str, Any]]) -> None:
        if len(dict(pairs)) < len(pairs):
            raise InputError(
                f"{path}: '{Counter(key for key, _ in pairs).most_common()[0][0]}' is given twice. Keep one."
            )

    text = read_text(path, limit)
    with _naming(path):
        content = model.model_validate_json(text)
    if len(text) <= MAX_SETTINGS_BYTES:  # nobody types a larger one
        json.loads(text, object_pairs_hook=once)
    return content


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
    if problem["type"] == "json_invalid":
        return f"not valid JSON: {problem['ctx']['error']}."
    if field and problem["input"] == "":
        return f"{field} has no value. Give one, or remove the line."
    verdict = f"{problem['msg']}. {_REMEDIES.get(problem['type'], '')}".strip()
    return f"{field or 'the content'} is {reprlib.repr(problem['input'])}. {verdict}"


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


@contextmanager
def saving(path: Path) -> Iterator[Path]:
    """`replacing`, for a path that the user chose."""
    make_folder(path.parent)
    try:
        with replacing(path) as scratch:
            yield scratch
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}. Choose another name.") from None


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
