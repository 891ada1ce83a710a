"""A plan as one offline HTML page."""

import shlex
from typing import Any

from markupsafe import Markup

from tickpack.common.pages import PALETTE, inline_svg, new_figure, render_page
from tickpack.llm.report.text import figure


def plan_page(model: str, summary: dict[str, Any], priced: bool) -> str:
    """`summary` is what `llm plan --html FILE --json` prints."""
    chart = _gpus_against_load(summary) if summary["growth"] else None
    context = {"model": model, "summary": summary, "priced": priced, "chart": chart}
    return render_page("tickpack.llm.report", "plan.html", figure=figure, command=shlex.join, **context)


def _gpus_against_load(summary: dict[str, Any]) -> Markup:
    best, others = summary["best"], summary["runners_up"]
    held = [row for row in summary["growth"] if row["gpus"]]
    top = 1.15 * max(*(row["pessimistic_gpus"] or row["gpus"] for row in held), *(each["gpus"] for each in others), 1)
    loads, gpus = ([row[name] for row in held] for name in ("rate_scale", "gpus"))
    spare = [(row["pessimistic_gpus"] or 2 * top) - row["gpus"] for row in held]  # off the chart, if none hold
    chart = new_figure(height=4)
    axes = chart.subplots()
    axes.plot(loads, gpus, "o-", color=PALETTE[0], label="the plan, scaled")
    slower = f"with steps {best['step_times']['error']:.0%} slower"
    axes.errorbar(loads, gpus, [[0] * len(held), spare], fmt="none", color=PALETTE[1], capsize=5, label=slower)
    axes.plot(1, best["gpus"], "*k", ms=14, zorder=3, label="the plan")
    if others:
        counts = [each["gpus"] for each in others]
        axes.plot([1] * len(counts), counts, "D", color=PALETTE[2], fillstyle="none", ms=12, label="runners-up")
    for count, gpu in {each["gpus"]: each["gpu"] for each in others if each["gpu"] != best["gpu"]}.items():
        axes.annotate(gpu, (1, count), (12, 0), textcoords="offset points", va="center")
    every_load = [row["rate_scale"] for row in summary["growth"]]
    axes.set_xticks(every_load, [f"{load:g}" for load in every_load])
    axes.set(xlabel="load, as a multiple of the planned arrival rate", ylabel="GPUs", ylim=(0, top))
    axes.locator_params("y", integer=True)
    axes.grid()
    chart.legend(loc="outside lower center", ncols=4, frameon=False, columnspacing=1.2, handletextpad=0.4)
    return inline_svg(chart)
