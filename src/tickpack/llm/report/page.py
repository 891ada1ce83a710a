"""A simulation as one offline HTML page."""

from tickpack.common.pages import render_page
from tickpack.llm.report.charts import latency_charts, load_chart, waiting
from tickpack.llm.report.text import figure, latency_rows
from tickpack.llm.sim.result import Result


def simulation_page(result: Result) -> str:
    summary = result.summary()
    return render_page(
        "tickpack.llm.report",
        "simulation.html",
        summary=summary,
        latency_rows=list(latency_rows(summary)),
        figure=figure,
        peak_waiting=waiting(result).values.max(initial=0),
        latency_charts=list(latency_charts(result)),
        load_chart=load_chart(result, summary["duration_s"]) if summary["finished"] else None,
    )
