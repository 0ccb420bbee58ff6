"""The timings of a run as one picture."""

from pathlib import Path

import matplotlib.pyplot as plt

from bench.report import Report

_COLUMNS = ("median ms", "p99 ms")


def draw(reports: list[Report], host: str, path: Path) -> None:
    """A panel for each report with both columns. The suffix of `path` names the format."""
    timed = [report for report in reports if all(row.keys() >= set(_COLUMNS) for row in report.rows.values())]
    if not timed:
        raise SystemExit("none of these measures has timings to draw")
    plt.rcParams.update({"svg.fonttype": "none", "font.size": 9})
    heights = [len(report.rows) + 0.5 for report in timed]
    figure = plt.figure(figsize=(9, 0.25 * sum(heights) + 0.45 * len(timed) + 0.5), layout="constrained")
    figure.suptitle(f"Median (bar) and p99 (line), in milliseconds; less is better\n{host}", fontsize=9)
    panels = figure.subplots(len(timed), squeeze=False, height_ratios=heights)[:, 0]
    for panel, report in zip(panels, timed, strict=True):
        medians, p99s = ([row[column] for row in report.rows.values()] for column in _COLUMNS)
        names = list(report.rows)
        panel.barh(names, medians, color="#3b6ea5")
        panel.hlines(names, medians, p99s, color="#555555")
        for name, median, p99 in zip(names, medians, p99s, strict=True):
            panel.annotate(f"  {median:,.1f} / {p99:,.1f}", (p99, name), va="center")
        panel.set_title(report.title, loc="left", fontweight="bold", fontsize=9)
        panel.set(xticks=[], xlim=(0, 1.2 * max(p99s)))
        panel.invert_yaxis()
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path)
