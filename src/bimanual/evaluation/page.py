"""`report.html`: one file that opens offline."""

import base64
import io
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from bimanual.evaluation.playback import playback
from bimanual.evaluation.results import Report, Trace
from bimanual.evaluation.store import PAGE, RunFolder
from bimanual.files import write_text

_PLOTS = (("position", "mm", 1000.0), ("rotation", "rad", 1.0), ("hinge", "rad", 1.0))


def write_page(folder: RunFolder) -> Path:
    report, cell = folder.report, folder.cell()
    pilot = folder.policy().pilot(cell)
    traces = [folder.trace(trial.index) for trial in report.trials]
    limits = np.array(list(report.tolerances.values()))
    # By completion, and among equals by how near they came to a tolerance.
    ranked = sorted(
        ((trial, trace) for trial, trace in zip(report.trials, traces, strict=True) if trace.frames and trace.errors),
        key=lambda pair: (pair[0].completion, -(pair[1].errors / limits).max()),
    )
    films = [
        {"title": title, "trial": trial, "data": playback(cell, pilot, trial.start or (0, 0, 0), trace.frames)}
        for title, (trial, trace) in zip(("Best", "Worst"), ranked[-1:] + ranked[:-1][:1], strict=False)
    ]
    templates = jinja2.Environment(loader=jinja2.PackageLoader(__package__), autoescape=True)
    templates.filters["percent"] = lambda share: f"{share:.1%}"
    page = templates.get_template("report.html").render(report=report, plot=_plot(report, traces), films=films)
    write_text(folder.path / PAGE, page)
    return folder.path / PAGE


def _plot(report: Report, traces: list[Trace]) -> str:
    figure = Figure(figsize=(11, 6), layout="constrained")
    panels = figure.subplots(len(_PLOTS), sharex=True)
    for column, (axes, (name, unit, scale)) in enumerate(zip(panels, _PLOTS, strict=True)):
        for trial, trace in zip(report.trials, traces, strict=True):
            colour = "#2563a8" if trial.completion == 1 else "#c2410c"
            for times, errors, style in (
                (trace.true_times, trace.true_errors, {"color": "#9ca3af", "zorder": 1}),
                (trace.times, trace.errors, {"color": colour, "zorder": 2 + (trial.completion < 1)}),
            ):
                axes.plot(times, [scale * error[column] for error in errors], linewidth=0.8, alpha=0.7, **style)
        limit = scale * report.tolerances[name]
        axes.axhline(limit, color="black", linestyle="--", linewidth=1)
        axes.annotate(f"tolerance {limit:.3g} {unit}", (0.005, limit * 1.03), xycoords=("axes fraction", "data"))
        axes.set(ylabel=f"{name} error, {unit}", ylim=(0, 1.25 * limit), xmargin=0)
        axes.spines[["top", "right"]].set_visible(False)
    panels[-1].set_xlabel("goal time, s")
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=130)
    return base64.b64encode(image.getvalue()).decode()
