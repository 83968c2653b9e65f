"""What follows `--ros-args` on a command line, such as remappings. A command hands it to every node that it starts."""

import re
import sys
from itertools import dropwhile

from bimanual.files import InputError

_RENAMING = re.compile(r"(\w+:)?__(node|name):=")


def ros_arguments() -> list[str]:
    """They begin with the flag itself."""
    words = list(dropwhile(lambda word: word != "--ros-args", sys.argv))
    if renaming := next(filter(_RENAMING.match, words), None):
        raise InputError(f"{renaming} would rename nodes, which know each other by name. Remap topics and services.")
    return words
