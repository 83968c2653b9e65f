"""A fixed camera's pose in an arm's base, from a target that the arm carries.

Pairs have shape (n, 2, 7): `base_from_effector` and `camera_from_target`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np

from bimanual import geometry
from bimanual.calibration.fitting import gaps, nearest_rotation, rms
from bimanual.calibration.world import LINK_FRAME
from bimanual.files import InputError

MIN_PAIRS, MAX_PAIRS, MIN_TURN_DEG, MAX_RESIDUAL_M, MAX_SIZE_ERROR = 8, 1000, 5.0, 0.01, 0.01
_ORDER = "Each pair must be [base_from_effector, camera_from_target], in that order and neither inverted."
_MAX_LEFT_OUT, _LEVER_M, _MAX_MOUNT_M = 0.15, 0.1, 0.7


@dataclass(frozen=True)
class HandEye:
    base_from_camera: np.ndarray
    effector_from_target: np.ndarray
    errors: np.ndarray
    """For each pair, a shift and a turn in the base frame: the target by the arm, less the target by the camera."""
    kept: np.ndarray

    @property
    def residual_m(self) -> float:
        return rms(self.errors[self.kept, :3])

    @property
    def sound(self) -> bool:
        turned = _LEVER_M * rms(self.errors[self.kept, 3:])
        return max(self.residual_m, turned) <= MAX_RESIDUAL_M and 1 - self.kept.mean() <= _MAX_LEFT_OUT


def solve_hand_eye(pairs: np.ndarray) -> HandEye:
    _check_samples(pairs)
    fit = _fit(pairs)
    _check_size(pairs[fit.kept], fit)
    if not fit.sound:
        cause = next((cause for cause, mended in _mistakes(pairs) if _fit(mended).sound), None)
        strays = ", ".join(map(str, np.flatnonzero(~fit.kept) + 1))
        raise InputError(
            f"The pairs fit no camera pose: they miss by {1000 * rms(fit.errors[:, :3]):.0f} mm"
            + f", most of all pairs {strays}" * bool(strays and not cause)
            + ". "
            + (cause or "Samples taken in motion do that, and a loose target. Take each with the arm at rest.")
        )
    _check_frames(pairs, fit)
    return _refined(pairs, fit)


def _check_samples(pairs: np.ndarray) -> None:
    if not MIN_PAIRS <= len(pairs) <= MAX_PAIRS:
        raise InputError(f"There are {len(pairs)} pairs. Give {MIN_PAIRS} to {MAX_PAIRS}; 20 is a good number.")
    metres, degrees = gaps(pairs[1:], pairs[:-1])
    frozen, moved = (metres < 1e-6) & (degrees < 1e-4), (metres > 0.02) | (degrees > 5)
    for column, whose in enumerate(("arm", "camera")):
        if (reach := np.linalg.norm(pairs[:, column, :3], axis=1).max()) > 10:
            raise InputError(f"The {whose}'s poses reach {reach:.0f} m. They seem to be in millimetres; give metres.")
        if len(stale := np.flatnonzero(frozen[:, column] & moved[:, 1 - column])):
            raise InputError(
                f"Pair {stale[0] + 2} repeats the {whose}'s pose from the pair before, though the other one moved. "
                "It is stale: remove it, and let the arm rest before each sample."
            )
    turns = geometry.to_matrix(pairs[:, 0, 3:])
    least = np.degrees(np.linalg.svd((turns - turns.mean(0)).reshape(-1, 3), compute_uv=False)[-1] / len(pairs) ** 0.5)
    if least < MIN_TURN_DEG:
        raise InputError(
            f"Too little rotation between the poses: {least:.1f} degrees about a second axis, and {MIN_TURN_DEG:g} are "
            "needed. Tilt the target by 20 degrees or more, each way, about two axes."
        )


def _check_size(pairs: np.ndarray, fit: HandEye) -> None:
    """The arm's travel is a ruler. The rotations must fit already: they do not depend on the target's size."""
    seen = geometry.rotate(fit.base_from_camera[3:], pairs[:, 1, :3]).reshape(-1, 1)
    design, travel = np.hstack([_design(pairs), -seen]), -pairs[:, 0, :3].ravel()
    solution = np.linalg.lstsq(design, travel, rcond=None)[0]
    scale, noise = solution[-1], np.std(design @ solution - travel)
    doubt = noise * np.sqrt(np.linalg.pinv(design.T @ design)[-1, -1])
    fits = max(noise * 3**0.5, _LEVER_M * rms(fit.errors[fit.kept, 3:])) <= MAX_RESIDUAL_M
    if fits and scale > 0 and abs(scale - 1) > max(MAX_SIZE_ERROR, 4 * doubt):
        raise InputError(
            f"The arm moved {scale:.3f} times as far as the camera saw the target move, so the target is that many "
            "times the size that was given. Printers rescale: measure the printed board."
        )


def _check_frames(pairs: np.ndarray, fit: HandEye) -> None:
    """These mistakes fit as well as the truth does."""
    x, y, z = pairs[:, 1, :3].T
    mount, camera = (float(np.linalg.norm(pose[:3])) for pose in (fit.effector_from_target, fit.base_from_camera))
    ahead = (z > np.hypot(x, y) / 2).all()
    afar = mount > max(_MAX_MOUNT_M, camera)
    if not (ahead or afar) and (x > np.hypot(y, z) / 2).all():
        raise InputError(f"The target lies along the camera's x axis: {LINK_FRAME}. {_ORDER}")
    if afar or not ahead:
        where = f"{mount:.2f} m from the effector" if afar else "out of the camera's view"
        raise InputError(f"These pairs put the target {where}. {_ORDER}")


def _mistakes(pairs: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Each with the pairs as they would be without it."""
    arm, camera = pairs.swapaxes(0, 1)
    yield (
        "One pose of each pair is inverted, or the camera rides on the arm. "
        "Give [base_from_effector, camera_from_target] of a fixed camera.",
        np.stack([geometry.invert(arm), camera], axis=1),
    )
    for shifts in list(product((0, 1, -1), repeat=2))[1:]:
        mended = pairs.copy()
        for column, shift in enumerate(shifts):
            mended[:, column, 3:] = np.roll(pairs[:, column, 3:], shift, axis=1)
        whose = " and the ".join(name for name, shift in zip(("arm's", "camera's"), shifts, strict=True) if shift)
        yield f"The {whose} quaternions were read in the wrong order. Mind xyzw and wxyz.", mended
    for lag in (1, -1, 2, -2):
        yield (
            f"The samples are unsynchronised: the {'camera' if lag > 0 else 'arm'}'s poses are {abs(lag)} behind. "
            "Let the arm rest before each sample.",
            np.stack([arm[:-lag], camera[lag:]] if lag > 0 else [arm[-lag:], camera[:lag]], axis=1),
        )


def _fit(pairs: np.ndarray) -> HandEye:
    """In closed form, again and again without the worst fifth, so that a few strays stand out."""
    best = np.ones(len(pairs), dtype=bool)
    for _ in range(5):
        turns = geometry.to_matrix(pairs[best, :, 3:])
        left, _, right = np.linalg.svd(np.einsum("nij,nkl->ikjl", turns[:, 0], turns[:, 1]).reshape(9, 9))
        camera, target = (
            nearest_rotation(m * np.sign(np.linalg.det(m))) for m in np.reshape([left[:, 0], right[0]], (2, 3, 3))
        )
        apart = pairs[best, 1, :3] @ camera.T - pairs[best, 0, :3]
        shifts = np.linalg.lstsq(_design(pairs[best]), apart.ravel(), rcond=None)[0].reshape(2, 3)
        poses = np.hstack([shifts, geometry.from_matrix(np.array([camera, target]))])
        errors = _errors(pairs, poses)
        misses = np.linalg.norm(errors * np.repeat([1, _LEVER_M], 3), axis=1)
        best = misses <= np.quantile(misses, 0.8)
    return HandEye(poses[0], poses[1], errors, misses <= max(5 * np.median(misses), MAX_RESIDUAL_M))


def _refined(pairs: np.ndarray, fit: HandEye) -> HandEye:
    """Shifts and turns together, each weighed by its own scatter. Positions pin the camera's rotation best."""
    from scipy.optimize import least_squares  # a third of a second that the other calibrations need not spend

    start, kept = np.array([fit.base_from_camera, fit.effector_from_target]), pairs[fit.kept]
    scatter = np.repeat([fit.residual_m, rms(fit.errors[fit.kept, 3:])], 3) + 1e-9

    def moved(steps: np.ndarray) -> np.ndarray:
        return geometry.compose(
            start, np.hstack([steps[:6].reshape(2, 3), geometry.from_rotvec(steps[6:].reshape(2, 3))])
        )

    poses = moved(
        least_squares(lambda steps: (_errors(kept, moved(steps)) / scatter).ravel(), np.zeros(12), loss="soft_l1").x
    )
    return HandEye(poses[0], poses[1], _errors(pairs, poses), fit.kept)


def _design(pairs: np.ndarray) -> np.ndarray:
    """Of the equations that are linear in the camera's position and the target's."""
    turns = geometry.to_matrix(pairs[:, 0, 3:])
    return np.concatenate([np.broadcast_to(-np.eye(3), turns.shape), turns], axis=2).reshape(-1, 6)


def _errors(pairs: np.ndarray, poses: np.ndarray) -> np.ndarray:
    by_arm, by_camera = geometry.compose(pairs[:, 0], poses[1]), geometry.compose(poses[0], pairs[:, 1])
    return np.hstack([by_arm[:, :3] - by_camera[:, :3], geometry.turn(by_camera[:, 3:], by_arm[:, 3:])])
