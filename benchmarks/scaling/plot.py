"""Replicas over simulated time: a panel for each model and pattern, and a line for each metric."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.scaling.fleet import UTILISATION, Outcome

_STYLES = {"load": ("#0b6fb8", 2.0), UTILISATION: ("#d55e00", 1.0), "queueDepth": ("#009e73", 1.0)}


def draw(outcomes: Mapping[tuple[str, str], Mapping[str, Outcome]], file: Path) -> None:
    models = {model for model, _ in outcomes}
    figure = Figure(figsize=(13, 3 * len(models) + 0.6), layout="constrained")
    panels = figure.subplots(len(models), len(outcomes) // len(models), sharex=True, sharey=True, squeeze=False)
    for panel, ((model, pattern), by_metric) in zip(panels.flat, outcomes.items(), strict=True):
        needed = [second.needed for second in by_metric["load"].seconds]
        minutes = [at / 60 for at in range(len(needed))]
        panel.fill_between(minutes, needed, color="#dddddd", label="traffic, in replicas' capacities")
        for metric, outcome in by_metric.items():
            colour, width = _STYLES[metric]
            wanted = [second.wanted for second in outcome.seconds]
            panel.plot(minutes, wanted, color=colour, linewidth=width, zorder=2 + width, label=f"replicas by {metric}")
        panel.set_title(f"{model} model, {pattern} traffic", loc="left", fontsize=10)
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_xlabel("simulated minutes")
        panel.label_outer()
    figure.legend(*panels[0][0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(file, dpi=100)
