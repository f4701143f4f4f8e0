"""The results as bars, one panel for each workload."""

from pathlib import Path
from statistics import median
from typing import Any

from matplotlib.figure import Figure

from .contenders import STEADY

# By its name in the legend: each bar's contender, measure and colour.
_BARS = {
    "NVDEC, decoding alone": ("decoding alone", "NVDEC, frames/s", "#d9b56a"),
    "TorchCodec": ("TorchCodec", STEADY, "#7d8590"),
    "MultiVideoDecoder": ("MultiVideoDecoder", STEADY, "#b9c0c8"),
    "vidray": ("vidray", STEADY, "#2f6fdb"),
}


def draw_chart(results: dict[str, dict[str, dict[str, list[float]]]], path: Path) -> None:
    figure = Figure(figsize=(1.6 * len(results) + 0.5, 3), layout="constrained")
    legend: dict[str, Any] = {}
    for axes, (workload, figures) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        for name, (contender, measure, colour) in _BARS.items():
            rates = figures.get(contender, {}).get(measure)
            if rates:
                legend[name] = axes.bar(name, median(rates), color=colour)
                axes.bar_label(legend[name], fmt="{:,.0f}", fontsize=7)
        axes.set(title=workload, xticks=[], yticks=[], ymargin=0.15)
        axes.spines[["left", "top", "right"]].set_visible(False)
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=len(_BARS), frameon=False)
    figure.supylabel("output frames a second", fontsize=10)
    figure.savefig(path, dpi=110)
