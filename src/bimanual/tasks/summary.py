"""A task in a few figures."""

import numpy as np
from pydantic import BaseModel

from bimanual.tasks import metric
from bimanual.tasks.stages import stages
from bimanual.tasks.task import Task


class Summary(BaseModel):
    name: str
    duration_s: float
    mass_kg: float
    longest_dimension_m: float
    lift_m: float
    hinge_travel_deg: float
    stages: list[str]
    tolerances: dict[str, float]
    idle_completion_rate: float

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.duration_s:.4g} s, {self.mass_kg:g} kg, {100 * self.longest_dimension_m:.0f} cm long, "
            f"lifted {100 * self.lift_m:.0f} cm, opened {self.hinge_travel_deg:.0f} degrees\n"
            f"  {', '.join(self.stages) or 'no motion'}; doing nothing scores {self.idle_completion_rate:.0%}"
        )


def summarise(task: Task) -> Summary:
    kinds = {(True, False): "carry", (False, True): "swing", (True, True): "carry and swing"}
    return Summary(
        name=task.name,
        duration_s=task.duration,
        mass_kg=round(task.item.mass, 6),
        longest_dimension_m=round(task.item.longest_dimension, 6),
        lift_m=task.states[:, 2].max(),
        hinge_travel_deg=round(np.degrees(np.ptp(task.states[:, 7])), 6),
        stages=[f"{kinds[stage.carries, stage.swings]} {stage.start:g}-{stage.end:g} s" for stage in stages(task)],
        tolerances=metric.named_tolerances(task.item),
        idle_completion_rate=metric.idle_completion(task, 30.0),
    )
