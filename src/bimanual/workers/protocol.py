"""A worker's end of the link to `bimanual.worker_link`.

The arguments are two inherited descriptors. The first is a socket that carries one JSON line a call,
`{"call": NAME, ...arguments}`, and one a reply. The second is shared memory. The first call, `start`, gives its layout.
"""

from __future__ import annotations

import ast
import json
import mmap
import socket
import sys
from collections.abc import Callable
from typing import Any

import numpy as np


def serve(start: Callable[..., Any]) -> None:
    """Call the methods of what `start(shared, ...)` makes, until the other end closes or dies."""
    link, memory = map(int, sys.argv[1:])
    with socket.socket(fileno=link).makefile("rw") as channel:
        for line in channel:
            arguments = json.loads(line)
            call, result = arguments.pop("call"), None
            if call == "start":
                layout = np.dtype(ast.literal_eval(arguments.pop("layout")))
                worker = start(np.ndarray((), layout, mmap.mmap(memory, 0)), **arguments)
            else:
                result = getattr(worker, call)(**arguments)
            print(json.dumps(result), file=channel, flush=True)
