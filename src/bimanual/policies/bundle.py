"""A policy bundle: a folder with the student, its tasks, a plan, a manifest and checksums. It holds no pickles."""

import hashlib
import io
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from bimanual.cell.config import Cell
from bimanual.cell.kinematics import Arms
from bimanual.cell.urdf import JOINT_NAMES, MOTOR_NAMES
from bimanual.files import InputError, Settings, digest_of, read_bytes, read_json, suggest, versions_up_to, write_text
from bimanual.policies.action import Control
from bimanual.policies.course import Category, lay
from bimanual.policies.observation import LAYOUT, SIZE
from bimanual.policies.pilot import Pilot
from bimanual.policies.plan import Plan
from bimanual.policies.planner import Planner
from bimanual.policies.reference import reference
from bimanual.tasks.task import TASK, TRAJECTORY, Task, builtin_tasks, load_task, save_task, task_path

BUNDLE_VERSION = 2
SHIPPED = Path(__file__).with_name("shipped")
MANIFEST, NETWORK, PLANNER, PLAN, OTHER_TASKS = "manifest.json", "student.onnx", "planner.onnx", "plan.npz", "tasks"
CHECKSUMS = "SHA256SUMS"
_MAX_FILE_BYTES = 200_000_000
_RETRAIN = "Restore the file, or train the bundle again with `bimanual train`."


class Manifest(Settings):
    version: Annotated[int, versions_up_to(BUNDLE_VERSION)]
    task: str
    """The one that it follows unless it is given another."""
    categories: tuple[Category, ...] = Field(min_length=1)
    has_planner: bool = True
    """Whether a Transformer makes the wrist paths for other goals. If not, they follow from the grasps."""
    timing: tuple[tuple[float, float], ...] = ()
    """If its task is played more slowly than its file has it: pairs of a time as played, and that in the file."""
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


def onnx_session(model: bytes) -> Callable[[np.ndarray], np.ndarray]:
    """A network in ONNX Runtime, on one thread."""
    import onnxruntime  # only the processes that run one pay for it

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return lambda batch: session.run(None, {name: batch.astype(np.float32)})[0].astype(float)


class Network:
    """The student."""

    def __init__(self, model: bytes) -> None:
        self._run = onnx_session(model)

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        """(..., 287) to (..., 2, 26)."""
        return self._run(observations.reshape(-1, SIZE)).reshape(*observations.shape[:-1], 2, -1)


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    task: Task
    plan: Plan
    files: dict[str, bytes]
    digest: str
    """Of every file and of the task followed, so that two machines can tell whether they run the same."""
    task_file: Path | None = None
    """Of the task that it follows, if that is not the folder's own."""

    @property
    def control(self) -> Control:
        return self.manifest.control

    def pilot(self, cell: Cell) -> Pilot:
        return Pilot(self.task.item, self.plan, self.control, Arms(cell))

    def network(self) -> Network:
        """The student, once it has reproduced the manifest's known action."""
        with self._running(NETWORK):
            network = Network(self.files[NETWORK])
            gap = np.abs(network(np.array(self.manifest.known_observation)).ravel() - self.manifest.known_action).max()
        self._belongs(NETWORK, gap, "its answer to known_observation", "the manifest's known_action")
        return network

    def planner(self) -> Planner:
        """The planner, once it has reproduced the stored plan."""
        with self._running(PLANNER):
            planner = Planner(self.manifest.categories, self.control, onnx_session(self.files[PLANNER]))
            gap = np.abs(
                planner.plan(lay(self.task.original or self.task, planner.categories)).wrists - self.plan.wrists
            )[..., :3].max()
        self._belongs(PLANNER, gap, "its plan for the bundle's task", PLAN)
        return planner

    def following(self, name: str | Path) -> "Bundle":
        """The same policy for another goal: one of its tasks by name, a built-in task, or a task file."""
        if name == self.manifest.task:
            return self
        trained = name in [category.task for category in self.manifest.categories]
        path = task_path(self.folder / OTHER_TASKS / name / f"{name}.yaml" if trained else name).resolve()
        if trained and self.manifest.version > 1:
            _verify(
                self.folder,
                {
                    str(each.relative_to(self.folder)): read_bytes(each, _MAX_FILE_BYTES)
                    for each in path.parent.iterdir()
                },
            )
        course = lay(load_task(path), self.manifest.categories)
        task, category = course.task, self.manifest.categories[course.category]
        plan = (
            self.planner().plan(course)
            if self.manifest.has_planner
            else reference(course, category, self.control.rate_hz).plan
        )
        return replace(
            self, task=task, plan=plan, digest=digest_of(self.digest.encode(), *task.files.values()), task_file=path
        )

    @contextmanager
    def _running(self, name: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{self.folder / name}: cannot be run ({error}). {_RETRAIN}") from None

    def _belongs(self, name: str, gap: float, answer: str, expected: str) -> None:
        if not gap < 1e-3:
            raise InputError(
                f"{self.folder / name}: {answer} is {gap:.3f} from {expected}, so the two do not belong together. "
                + _RETRAIN
            )


def load_bundle(policy: str | Path, goal: str | Path | None = None) -> Bundle:
    """The bundle shipped for a built-in task, or the one in a folder. It follows the task `goal`, or else its own."""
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
    manifest = read_json(folder / MANIFEST, Manifest)
    task = replace(load_task(folder / TASK), name=manifest.task)
    names = (
        MANIFEST,
        NETWORK,
        *[PLANNER] * manifest.has_planner,
        PLAN,
        TASK,
        *task.item.files,
        *[TRAJECTORY] * task.dense,
    )
    files = {name: read_bytes(folder / name, _MAX_FILE_BYTES) for name in names}
    if manifest.version > 1 or (folder / CHECKSUMS).exists():
        files[CHECKSUMS] = _verify(folder, files)
    if manifest.timing:
        task = task.retimed(*np.transpose(manifest.timing))
    plan = read_plan(folder / PLAN, task, manifest.control)
    bundle = Bundle(folder, manifest, task, plan, files, digest_of(*files.values()))
    return bundle.following(goal) if goal else bundle


def timing_of(task: Task) -> tuple[tuple[float, float], ...]:
    """A manifest's `timing`, for the task as it is played."""
    return () if task.original_s is None else tuple(zip(task.times.tolist(), task.original_s.tolist(), strict=True))


def _checksum(name: str, content: bytes) -> str:
    """A line as `sha256sum` writes it."""
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _verify(folder: Path, files: dict[str, bytes]) -> bytes:
    """Refuses any of these files that is not as it was saved. Returns the file of checksums."""
    stored = read_bytes(folder / CHECKSUMS, _MAX_FILE_BYTES)
    for name, content in files.items():
        if _checksum(name, content).encode() not in stored.splitlines():
            raise InputError(f"{folder / name} is not as it was saved, by its checksum in {CHECKSUMS}. {_RETRAIN}")
    return stored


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


def save_bundle(folder: Path, manifest: Manifest, tasks: list[Task], plan: Plan, models: dict[str, bytes]) -> None:
    """`plan` is for the first task. The manifest is written last, so a folder that has one is whole."""
    np.savez_compressed(folder / PLAN, goal=plan.goal, wrists=plan.wrists, hands=plan.hands)
    for name, content in (models | tasks[0].files).items():
        (folder / name).write_bytes(content)
    for task in tasks[1:]:
        save_task(task, folder / OTHER_TASKS / task.name)
    text, others = manifest.model_dump_json(indent=1), sorted((folder / OTHER_TASKS).glob("*/*"))
    paths = [*(folder / name for name in (PLAN, *models, *tasks[0].files)), *others]
    lines = [_checksum(str(path.relative_to(folder)), path.read_bytes()) for path in paths]
    write_text(folder / CHECKSUMS, "\n".join([_checksum(MANIFEST, text.encode()), *lines, ""]))
    write_text(folder / MANIFEST, text)
