"""Plays recorded frames to the estimator and fusion nodes in real time: `python -m benchmarks.player SECONDS`."""

import json
import sys
import time
from itertools import cycle

import numpy as np
from sensor_msgs.msg import CameraInfo, Image

from benchmarks import SEED
from benchmarks.sequences import RATE_HZ, course, frames
from bimanual.cell.config import load_cell
from bimanual.control.messages import Step
from bimanual.nodes import graph, network
from bimanual.nodes.convert import from_depth, from_intrinsics
from bimanual.nodes.port import Port
from bimanual.perception.camera import FEMTO_BOLT
from bimanual.perception.fusion import Fused

_SETTLING_FRAMES, _PATIENCE_S = 30, 120.0


def play(seconds: float) -> dict[str, float]:
    cell, (domain, lock) = load_cell(), network.claim_private()
    path = course(cell, "box", SEED)
    recorded = list(zip(path.joints, frames(cell, path, FEMTO_BOLT, SEED), strict=True))
    shots, delays = cycle(recorded + recorded[-2:0:-1]), dict[float, float]()
    nodes = graph.declare(cell, graph.Options(policy="box", domain=domain))
    with lock, graph.Running([each for each in nodes if each.name.startswith(("estimator", "fusion"))]):
        port, stamps = Port("player", cell, domain), list[float]()
        images = {name: port.publisher(Image, port.topics.camera(name, "depth"), depth=2) for name in cell.cameras}
        infos = {name: port.publisher(CameraInfo, port.topics.camera(name, "info")) for name in cell.cameras}
        send_step, info = port.sender("step"), from_intrinsics("", FEMTO_BOLT)

        def on_fused(fused: Fused) -> None:
            """A frame is through once every camera's estimate of it has been fused."""
            if fused.consensus and len(fused.estimates) == len(cell.cameras):
                oldest = min(each.stamp for each in fused.estimates.values())
                delays.setdefault(round(oldest, 4), time.time() - oldest)

        port.receive(Fused, "fused", on_fused)
        deadline, (joints, shot) = time.time() + _PATIENCE_S, next(shots)
        for tick, now in enumerate(port.ticks(1 / RATE_HZ, lambda: len(stamps) > seconds * RATE_HZ)):
            assert now < deadline + seconds, "the nodes give no fused pose"
            now = round(now, 4)
            if len(delays) < _SETTLING_FRAMES:  # at rest until every node is up. A repeated image would count as frozen
                joints, shot = recorded[tick % 2]
            else:
                joints, shot = next(shots)
                stamps.append(now)
            for name, image in shot.items():
                images[name](from_depth(now, name, image))
                infos[name](info)
            send_step(Step(stamp=now, joints=joints.ravel().tolist()))
        port.close()
    taken = 1000 * np.array([delays.get(stamp, np.inf) for stamp in stamps[:-1]])
    shares = {"median_ms": 0.5, "p95_ms": 0.95, "p99_ms": 0.99}
    return {name: round(np.quantile(taken, share, method="higher"), 1) for name, share in shares.items()} | {
        "frames": len(taken),
        "dropped": int(np.isinf(taken).sum()),
    }


if __name__ == "__main__":
    print(json.dumps(play(float(sys.argv[1]))))
