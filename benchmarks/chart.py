"""The results as bars, one panel for each workload."""

from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from .contenders import STEADY

_COLOURS = {"TorchCodec": "#7d8590", "MultiVideoDecoder": "#b9c0c8", "vidray": "#2f6fdb"}


def draw_chart(results: dict[str, dict[str, dict[str, list[float]]]], path: Path) -> None:
    figure = Figure(figsize=(1.6 * len(results) + 0.5, 3), layout="constrained")
    legend: dict[str, Any] = {}
    for axes, (workload, figures) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        rates = {name: median(figures[name][STEADY]) for name in _COLOURS if name in figures}
        bars = axes.bar(list(rates), list(rates.values()), color=[_COLOURS[name] for name in rates])
        axes.bar_label(bars, fmt="{:,.0f}", fontsize=8)
        axes.set(title=workload, xticks=[], yticks=[], ymargin=0.15)
        axes.spines[["left", "top", "right"]].set_visible(False)
        legend |= dict(zip(rates, bars, strict=True))
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=3, frameon=False)
    figure.supylabel("output frames a second", fontsize=10)
    figure.savefig(path, dpi=110)
