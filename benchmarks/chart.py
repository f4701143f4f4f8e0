"""The results as bars, one panel for each workload."""

from pathlib import Path
from statistics import median

from matplotlib.figure import Figure

_COLOURS = {"PyAV": "#b8bcc4", "TorchCodec": "#7d8590", "vidray": "#2f6fdb"}


def draw_chart(results: dict[str, dict[str, list[float]]], path: Path) -> None:
    figure = Figure(figsize=(2 * len(results) + 0.5, 2.8), layout="constrained")
    for axes, (workload, figures) in zip(
        figure.subplots(1, len(results), squeeze=False)[0], results.items(), strict=True
    ):
        rates = {name: median(figures[key]) for name in _COLOURS if (key := f"{name}, frames/s") in figures}
        axes.bar_label(axes.bar(list(rates), list(rates.values()), color=[_COLOURS[n] for n in rates]), fmt="{:,.0f}")
        axes.set(title=workload, yticks=[], ymargin=0.15)
        axes.tick_params(labelsize=8, length=0)
        axes.spines[["left", "top", "right"]].set_visible(False)
    figure.supylabel("output frames a second", fontsize=10)
    figure.savefig(path, dpi=120)
