"""The entry point. Exit status: 0 done, 1 could not be done, 2 bad input, 130 interrupted."""

import os
import sys

import tyro

from bimanual.cli import calibrate, cell, evaluate, offline, skills, task, track, training

_EXTRAS = {
    **dict.fromkeys(("torch", "rsl_rl", "tensordict", "tensorboard"), "train"),
    **dict.fromkeys(("warp", "mujoco_warp"), "warp"),
    **dict.fromkeys(("coacd", "fast_simplification", "networkx", "collada", "charset_normalizer"), "mesh"),
    **dict.fromkeys(("h5py", "transformers"), "skills"),
    "rclpy": "ros",
}
_ROS_MODULES = ("_msgs", "_srvs", "_interfaces")


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # every matrix here is small; threads would only contend
    commands = {
        "deploy": cell.deploy,
        "evaluate": evaluate.evaluate,
        "arm": cell.arm,
        "stop": cell.stop,
        "clear": cell.clear,
        "doctor": cell.doctor,
        "calibrate": calibrate.calibrate,
        "track": track.track,
        "train": training.train,
        "backend": training.backend,
        "score": offline.score,
        "replay": offline.replay,
        "task": task.task,
        "skills": skills.skills,
    }
    try:
        tyro.extras.subcommand_cli_from_dict(
            commands,  # type: ignore[arg-type]
            prog="bimanual",
            description="Train and run policies for two arms with dexterous hands.",
            config=(tyro.conf.FlagCreatePairsOff, tyro.conf.DisallowNone),
        )
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:  # whoever read the output has finished
        os._exit(141)
    except ModuleNotFoundError as error:
        name = str(error.name).split(".")[0]
        extra = "ros" if name.endswith(_ROS_MODULES) else _EXTRAS.get(name)
        if not extra:
            raise
        first = "Source your ROS 2 installation. On a machine without one, run" if extra == "ros" else "Run"
        print(f"{name} is not installed. {first} this in the checkout: pip install '.[{extra}]'", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        from bimanual.files import FailureError, InputError

        if not isinstance(error, InputError | FailureError):
            raise
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
