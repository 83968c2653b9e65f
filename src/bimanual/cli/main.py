"""The entry point. Exit status: 0 done, 1 could not be done, 2 bad input, 130 interrupted."""

import errno
import os
import sys
from itertools import takewhile

import tyro

from bimanual.cli import calibrate, cell, drivers, evaluate, offline, skills, task, track, training

_COMMANDS = {
    "deploy": cell.deploy,
    "evaluate": evaluate.evaluate,
    "arm": cell.arm,
    "stop": cell.stop,
    "clear": cell.clear,
    "doctor": cell.doctor,
    "ur-settings": drivers.ur_settings,
    "relay": drivers.relay,
    "calibrate": calibrate.calibrate,
    "track": track.track,
    "train": training.train,
    "backend": training.backend,
    "score": offline.score,
    "replay": offline.replay,
    "task": task.task,
    "skills": skills.skills,
}


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # every matrix here is small; threads would only contend
    try:
        tyro.extras.subcommand_cli_from_dict(
            _COMMANDS,  # type: ignore[arg-type]
            prog="bimanual",
            args=list(takewhile(lambda word: word != "--ros-args", sys.argv[1:])),  # the rest is for the nodes
            description="Train and run policies for two arms with dexterous hands.",
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
        )
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # whoever read the output has finished
        os._exit(141)
    except Exception as error:
        if not (explained := _explain(error)):
            raise
        print(explained[0], file=sys.stderr)
        sys.exit(explained[1])


def _explain(error: Exception) -> tuple[str, int] | None:
    """A message and an exit status, unless the fault is ours and needs its traceback."""
    from bimanual.cli.extras import remedy
    from bimanual.files import FailureError, InputError, full_disk

    if isinstance(error, InputError | FailureError):
        return str(error), 2 if isinstance(error, InputError) else 1
    if isinstance(error, ModuleNotFoundError) and (advice := remedy(error, sys.argv[1:])):
        return advice, 2
    denied = error if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EROFS) else None
    if cause := denied or full_disk(error):
        return f"{cause.filename or 'Cannot write'}: {cause.strerror}.", 1
    return None
