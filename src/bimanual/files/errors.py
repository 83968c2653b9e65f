"""The errors that a user sees, and the suggestions in them."""

import difflib
from collections.abc import Iterable


class InputError(Exception):
    """Something the user gave is wrong. The message names it and the remedy, and is shown without a traceback."""


class FailureError(Exception):
    """The input was sound, but what was asked could not be done. Also shown without a traceback."""


class AbortedError(FailureError):
    """A run cannot go on. Finished trials are kept."""


class RefusedError(FailureError):
    """The command node did not carry out a request."""


def resembles(word: str, known: Iterable[str], share: float = 0.75) -> str:
    """The known word of which this may be a misspelling, if any."""
    choices = {choice.lower(): choice for choice in known}
    return "".join(choices[near] for near in difflib.get_close_matches(word.lower(), choices, 1, share))


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them all."""
    choices = list(known)
    near = resembles(word, choices, 0.6)
    return f"Did you mean '{near}'?" if near else f"Use one of: {', '.join(choices)}."
