"""The errors that a user sees, and the suggestions in them."""

import difflib
import errno
from collections.abc import Iterable
from pathlib import Path


class InputError(Exception):
    """Something the user gave is wrong. The message names it and the remedy, and is shown without a traceback."""


class FailureError(Exception):
    """The input was sound, but what was asked could not be done. Also shown without a traceback."""


class AbortedError(FailureError):
    """A run cannot go on. Finished trials are kept."""


class RefusedError(FailureError):
    """The command node did not carry out a request."""


def full_disk(error: BaseException | None) -> OSError | None:
    """The lack of space behind an error, if that is its cause. Libraries often raise their own error on top of it."""
    while error:
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            return error
        error = error.__cause__ or error.__context__
    return None


def unwritable(path: Path, what: str, error: OSError) -> Exception:
    """A full disk is a failure. Any other reason for which the user's `path` cannot be written is bad input."""
    if full_disk(error):
        return FailureError(f"{path}: {what}: {error.strerror}. Free some space.")
    return InputError(f"{path}: {what}: {error.strerror}. Choose another name.")


def resembles(word: str, known: Iterable[str], share: float = 0.75) -> str:
    """The known word of which this may be a misspelling, if any."""
    choices = {choice.lower(): choice for choice in known}
    return "".join(choices[near] for near in difflib.get_close_matches(word.lower(), choices, 1, share))


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them all."""
    choices = list(known)
    near = resembles(word, choices, 0.6)
    return f"Did you mean '{near}'?" if near else f"Use one of: {', '.join(choices)}."
