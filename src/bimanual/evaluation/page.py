"""`report.html`: one file that opens offline."""

import base64
import io
from collections.abc import Callable
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from bimanual.evaluation.playback import playback
from bimanual.evaluation.results import Report
from bimanual.evaluation.store import PAGE, RunFolder
from bimanual.files import write_text

_PLOTS = (("position", "mm", 1000.0), ("rotation", "rad", 1.0), ("hinge", "rad", 1.0))
_POINTS = 400
_TRUE, _SUCCEEDED, _FAILED = "#9ca3af", "#2563a8", "#c2410c"


def write_page(folder: RunFolder, progress: Callable[[float], None] = lambda share: None) -> Path:
    """One trace is held at a time."""
    report, cell = folder.report, folder.cell()
    pilot, limits = folder.policy().pilot(cell), [report.tolerances[name] for name, *_ in _PLOTS]
    curves: dict[str, list[np.ndarray]] = {_TRUE: [], _SUCCEEDED: [], _FAILED: []}
    ranked = []  # by completion, and among equals by how near they came to a tolerance
    for trial in report.trials:
        progress(trial.index / len(report.trials))
        trace = folder.trace(trial.index)
        measured = _thinned(trace.times, trace.errors)
        curves[_TRUE].append(_thinned(trace.true_times, trace.true_errors))
        curves[_SUCCEEDED if trial.completion == 1 else _FAILED].append(measured)
        if trace.frames and trace.errors:
            ranked.append((trial.completion, -(measured[:, 1:] / limits).max(), trial.index))
    ranked.sort()
    films = []
    for title, (*_, index) in zip(("Best", "Worst"), ranked[-1:] + ranked[:-1][:1], strict=False):
        trial = report.trials[index]
        data = playback(cell, pilot, trial.start or (0, 0, 0), folder.trace(index).frames)
        films.append({"title": title, "trial": trial, "data": data})
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    templates.filters["percent"] = lambda share: f"{share:.1%}"
    page = templates.get_template("report.html").render(report=report, plot=_plot(report, curves), films=films)
    write_text(folder.path / PAGE, page)
    return folder.path / PAGE


def _thinned(times: list[float], errors: list[list[float]]) -> np.ndarray:
    """Rows of a time and three errors. Each has the largest of those that it stands for, so no breach is hidden."""
    rows = np.column_stack([times, np.reshape(errors, (-1, 3))])
    return np.maximum.reduceat(rows, np.arange(0, len(rows), len(rows) // _POINTS + 1))


def _plot(report: Report, curves: dict[str, list[np.ndarray]]) -> str:
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(len(_PLOTS), sharex=True)
    for column, (axes, (name, unit, scale)) in enumerate(zip(panels, _PLOTS, strict=True)):
        for colour, group in curves.items():
            lines = [rows[:, [0, 1 + column]] * [1, scale] for rows in group if len(rows)]
            axes.add_collection(LineCollection(lines, colors=colour, linewidths=0.8, alpha=0.7))
        axes.autoscale(axis="x")
        limit = scale * report.tolerances[name]
        axes.axhline(limit, color="black", linestyle="--", linewidth=1)
        axes.annotate(f"tolerance {limit:.3g} {unit}", (0.005, limit * 1.03), xycoords=("axes fraction", "data"))
        axes.set(ylabel=f"{name} error, {unit}", ylim=(0, 1.25 * limit), xmargin=0)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("goal time, s")
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return base64.b64encode(image.getvalue()).decode()
