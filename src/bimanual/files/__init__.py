"""Users' files: reading them into checked values, writing them safely, and saying what is wrong with them."""

from bimanual.files.disk import (
    NOT_UTF8,
    UNREADABLE,
    beside,
    digest_of,
    other_case,
    read_bytes,
    read_text,
    replacing,
    saving,
    write_text,
)
from bimanual.files.errors import AbortedError, FailureError, InputError, RefusedError, full_disk, resembles, suggest
from bimanual.files.locks import lock_file, lock_folder, make_folder
from bimanual.files.settings import Foreign, Settings, read_json, read_yaml, require_version, versions_up_to

__all__ = [
    "NOT_UTF8",
    "UNREADABLE",
    "AbortedError",
    "FailureError",
    "Foreign",
    "InputError",
    "RefusedError",
    "Settings",
    "beside",
    "digest_of",
    "full_disk",
    "lock_file",
    "lock_folder",
    "make_folder",
    "other_case",
    "read_bytes",
    "read_json",
    "read_text",
    "read_yaml",
    "replacing",
    "require_version",
    "resembles",
    "saving",
    "suggest",
    "versions_up_to",
    "write_text",
]
