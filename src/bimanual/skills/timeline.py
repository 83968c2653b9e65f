"""Segments as a picture: a row for each hand of each demonstration."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib import colormaps, rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bimanual.skills.rules import Segment

TIMELINE, _MAX_ROWS = "timeline.png", 60


@rc_context({"text.parse_math": False})
def draw_timeline(path: Path, segments: Sequence[Segment], title: str) -> None:
    rows = list(dict.fromkeys((each.demo, each.hand) for each in segments))
    names = dict.fromkeys(f"{each.skill} ({each.object})" for each in segments)
    colours = {name: colormaps["tab20"](2 * index % 20 + index // 10 % 2) for index, name in enumerate(names)}
    figure = Figure(figsize=(11, 1.6 + 0.22 * max(len(names), min(len(rows), _MAX_ROWS))), layout="constrained")
    axes, shown = figure.subplots(), rows[:_MAX_ROWS]
    for place, row in enumerate(shown):
        own = [each for each in segments if (each.demo, each.hand) == row]
        spans = [(each.start, each.end - each.start) for each in own]
        faces = [colours[f"{each.skill} ({each.object})"] for each in own]
        axes.broken_barh(spans, (place - 0.4, 0.8), facecolors=faces, edgecolor="white")
    axes.set_yticks(range(len(shown)), [", ".join(row) for row in shown], fontsize=8)
    axes.set_title(title + f": the first {len(shown)} of {len(rows)} rows" * (shown != rows))
    axes.set(xlabel="frame", xmargin=0, ylim=(len(shown) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    handles = [Patch(color=colour, label=name) for name, colour in colours.items()]
    figure.legend(handles=handles, loc="outside right upper", frameon=False)
    figure.savefig(path, dpi=100)
