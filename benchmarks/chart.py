"""The results as bars, one panel for each workload."""

from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from .rows import OWN, Figures, main_figure

_COLOURS = {"TorchCodec": "#7d8590", "MultiVideoDecoder": "#b9c0c8", OWN: "#2f6fdb"}


def draw_chart(results: dict[str, Figures], path: Path) -> None:
    figure = Figure(figsize=(1.6 * len(results) + 0.5, 3), layout="constrained")
    legend: dict[str, Any] = {}
    for axes, (workload, figures) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        for name, colour in _COLOURS.items():
            if "measures" in figures.get(name, {}):
                legend[name] = axes.bar(name, main_figure(figures[name]), color=colour)
                axes.bar_label(legend[name], fmt="{:,.0f}", fontsize=7)
        axes.set(title=workload, xticks=[], yticks=[], ymargin=0.15)
        axes.spines[["left", "top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=len(_COLOURS), frameon=False)
    figure.supylabel("output frames a second", fontsize=10)
    figure.savefig(path, dpi=110)
