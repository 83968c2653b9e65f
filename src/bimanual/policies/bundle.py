"""A policy bundle: a folder with the student network, its task, its plan and a manifest. It holds no pickles."""

import hashlib
import io
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.cell.urdf import JOINT_NAMES, MOTOR_NAMES
from bimanual.files import InputError, Settings, read_bytes, read_json, suggest, versions_up_to, write_text
from bimanual.policies.action import Control
from bimanual.policies.observation import LAYOUT, SIZE
from bimanual.policies.pilot import Pilot
from bimanual.policies.plan import Plan
from bimanual.tasks.task import TASK, TRAJECTORY, Task, builtin_tasks, load_task

BUNDLE_VERSION = 1
SHIPPED = Path(__file__).with_name("shipped")
MANIFEST, NETWORK, PLAN = "manifest.json", "student.onnx", "plan.npz"
_MAX_FILE_BYTES = 200_000_000
_RETRAIN = "Restore the file, or train the bundle again with `bimanual train`."


class Manifest(Settings):
    version: Annotated[int, versions_up_to(BUNDLE_VERSION)]
    task: str
    control: Control
    joints: tuple[str, ...]
    motors: tuple[str, ...]
    observation: tuple[tuple[str, int], ...]
    """Each block's name and size, in order."""
    known_observation: tuple[float, ...] = Field(min_length=SIZE, max_length=SIZE)
    known_action: tuple[float, ...] = Field(min_length=len(MOTOR_NAMES), max_length=len(MOTOR_NAMES))
    pose_rate_hz: tuple[float, float]
    """The lowest and highest rate of object poses that it was trained for."""
    training: dict[str, Any]

    @field_validator("joints", "motors", "observation")
    @classmethod
    def _as_expected(cls, given: tuple[Any, ...], info: Any) -> tuple[Any, ...]:
        expected = {"joints": JOINT_NAMES, "motors": MOTOR_NAMES, "observation": tuple(LAYOUT.items())}
        for place, (found, wanted) in enumerate(zip((*given, None), (*expected[info.field_name], None), strict=False)):
            if found != wanted:
                raise ValueError(f"item {place} is {found}, but the robots have {wanted} there. {_RETRAIN}")
        return given


class Network:
    """The student in ONNX Runtime, on one thread."""

    def __init__(self, model: bytes) -> None:
        import onnxruntime  # only the processes that run a policy pay for it

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 4
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        """(..., 287) to (..., 2, 26)."""
        batch = observations.reshape(-1, SIZE).astype(np.float32)
        return self._session.run(None, {"observation": batch})[0].reshape(*observations.shape[:-1], 2, -1).astype(float)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    task: Task
    plan: Plan
    model: bytes
    names: tuple[str, ...]
    """Of its files."""
    digest: str
    """Of every file, so that two machines can tell whether they hold the same bundle."""

    @property
    def control(self) -> Control:
        return self.manifest.control

    def pilot(self, cell: Cell) -> Pilot:
        return Pilot(self.task.item, self.plan, self.control, Arms(cell))

    def network(self) -> Network:
        """The student, once it has reproduced the manifest's known action."""
        try:
            network = Network(self.model)
            gap = np.abs(network(np.array(self.manifest.known_observation)).ravel() - self.manifest.known_action).max()
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{self.folder / NETWORK}: cannot be run ({error}). {_RETRAIN}") from None
        if not gap < 1e-3:
            raise InputError(
                f"{self.folder / NETWORK}: its answer to known_observation is {gap:.3f} from the manifest's "
                f"known_action, so the two do not belong together. {_RETRAIN}"
            )
        return network


def load_bundle(policy: str | Path) -> Bundle:
    """The bundle shipped for a built-in task, or the one in a folder."""
    shipped = [path.name for path in SHIPPED.glob("*")]
    folder = SHIPPED / policy if policy in shipped else Path(policy).resolve()
    if policy in shipped and (Path(policy) / MANIFEST).exists():
        raise InputError(f"'{policy}' is both a built-in policy and a folder here. Give ./{policy} for the folder.")
    if not (folder / MANIFEST).is_file():
        if policy in builtin_tasks():
            raise InputError(f"No policy is shipped for '{policy}'. Make one: bimanual train {policy} --out DIR")
        raise InputError(
            f"policy '{policy}' is no built-in and no folder with a {MANIFEST}. {suggest(str(policy), shipped)}"
        )
    manifest, task = read_json(folder / MANIFEST, Manifest), load_task(folder / TASK)
    names = MANIFEST, NETWORK, PLAN, TASK, *task.item.files, *[TRAJECTORY] * task.dense
    files = {name: read_bytes(folder / name, _MAX_FILE_BYTES) for name in names}
    plan = read_plan(folder / PLAN, task, manifest.control)
    digest = hashlib.sha256(b"".join(files.values())).hexdigest()[:16]
    return Bundle(folder, manifest, task, plan, files[NETWORK], names, digest)


def read_plan(path: Path, task: Task, control: Control) -> Plan:
    try:
        with np.load(io.BytesIO(read_bytes(path, _MAX_FILE_BYTES)), allow_pickle=False) as arrays:
            plan = Plan(control.rate_hz, *(arrays[name].astype(float) for name in ("goal", "wrists", "hands")))
    except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"{path}: not a plan ({error}). {_RETRAIN}") from None
    goal = task.goal(control.rate_hz)
    if plan.goal.shape != goal.shape or not np.allclose(plan.goal, goal, atol=1e-6):
        raise InputError(f"{path}: goal was made for another motion or rate_hz than the bundle's. {_RETRAIN}")
    for name, values, width in (("wrists", plan.wrists, 7), ("hands", plan.hands, 20)):
        if values.shape != (len(goal), 2, width) or not np.isfinite(values).all():
            raise InputError(f"{path}: {name} should be {len(goal)} x 2 x {width} finite numbers. {_RETRAIN}")
    return plan


def plan_bytes(plan: Plan) -> bytes:
    buffer = io.BytesIO()
    np.savez_compressed(buffer, goal=plan.goal, wrists=plan.wrists, hands=plan.hands)
    return buffer.getvalue()


def save_bundle(folder: Path, manifest: Manifest, task: Task, plan: Plan, model: bytes) -> None:
    """The manifest is written last, so a folder that has one is whole."""
    for name, content in ((NETWORK, model), (PLAN, plan_bytes(plan)), *task.files.items()):
        (folder / name).write_bytes(content)
    write_text(folder / MANIFEST, manifest.model_dump_json(indent=1))
