"""`bimanual track`."""

from pathlib import Path


def track(
    mesh: Path, depth: Path, camera_info: Path, start: Path, overlay: Path | None = None, json: bool = False
) -> None:
    """Refine a pose on one saved depth frame with the built-in tracker, and print camera_from_object.

    Args:
        mesh: The object's surface in metres: OBJ, STL, PLY or GLB.
        depth: A 16-bit PNG in millimetres.
        camera_info: The depth image's intrinsics, in the YAML of ROS's calibration tools.
        start: JSON with a 4x4 camera_from_object in metres, good to about 2 cm and 10 degrees.
        overlay: A PNG to write: the mesh on the depth image, green where they agree.
        json: Print the result as JSON.
    """
    import numpy as np

    from bimanual.calibration.camera_info import read_camera_info
    from bimanual.cli.terminal import progress
    from bimanual.files import FailureError, InputError
    from bimanual.perception import still, still_files
    from bimanual.perception.fusion import MIN_CONFIDENCE

    if overlay and (overlay.suffix.lower() != ".png" or overlay.resolve() == depth.resolve()):
        raise InputError(f"--overlay is {overlay}. Give a name that ends in .png and is not the depth image's.")
    camera, pose = read_camera_info(camera_info), still_files.read_start(start)
    image = still_files.read_depth(depth, camera)
    with progress() as report:
        report("mesh", 0.0, "")
        frame = still.Still(still_files.read_surface(mesh))
        report("mesh", 1.0, "next, a first run compiles the tracker")
        report("tracking", 0.0, "")
        result = frame.locate(image, camera, pose, lambda share: report("tracking", share, ""))
    if overlay:
        frame.overlay(overlay, image, camera, np.array(result.camera_from_object))
    if result.confidence < MIN_CONFIDENCE:
        raise FailureError(
            f"{depth} does not show the mesh near the pose in {start} (confidence {result.confidence:.2f}). The pose "
            f"must be in the depth camera's optical frame, z forward, and the depth in millimetres. "
            f"Look at {overlay or 'an --overlay'}."
        )
    if json:
        print(result.model_dump_json(indent=1))
        return
    print("camera_from_object")
    for row in result.camera_from_object:
        print("".join(f"{value:11.6f}" for value in row))
    print(f"confidence {result.confidence:.2f}, median residual {result.residual_mm:.1f} mm")
    if result.unseen:
        print(f"not fixed by this image, in the camera's axes: {', '.join(result.unseen)}")
