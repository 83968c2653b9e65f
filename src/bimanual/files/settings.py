"""Reads YAML and JSON into checked values, and says which field is wrong."""

import json
import re
import reprlib
from collections import ChainMap, Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, BaseConstructor, YAMLError

from bimanual.files.disk import MAX_SETTINGS_BYTES, NOT_UTF8, UNREADABLE, read_text
from bimanual.files.errors import InputError, resembles, suggest

_COMMA = "A decimal comma makes two values of one: use a point."
_REMEDIES = {
    "float_parsing": "Write it like -0.25 or 1e-3, with a decimal point and no unit.",
    "too_long": _COMMA,
    "tuple_type": "Write a list like [1, 2.5, 3].",
    "model_type": "Write it as `key: value` lines, indented with spaces.",
}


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
