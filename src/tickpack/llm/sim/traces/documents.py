"""Files that are not tables: the reports of load testers and the pages of OpenAI's lists become rows."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tickpack.common.errors import TickpackError
from tickpack.common.files import MEGABYTE

Json = dict[str, Any]
PROMETHEUS = (
    rb"\s*(# (HELP|TYPE) [\w:]+ |(\w+:\w+|[\w:]+\{\w+=.*\}) [-+.\deE]+( \d+)?\n"  # as /metrics gives it
    rb'|\{\s*"status":\s*"success",\s*"data":\s*\{\s*"resultType"'  # the answer to a query
    rb'|"?Time"?,"?vllm:)'  # a dashboard's export
)
INSTEAD = "give --request-rate, --input-len and --output-len in place of a trace"


def as_table(path: Path, content: bytes) -> bytes:
    """A report's requests as a JSON array; any other content as it is. Each run of a report is a `stage`."""
    if re.match(PROMETHEUS, content):
        raise TickpackError(
            f"{path} holds Prometheus metrics, which are totals. It lacks each request's arrival time and lengths. "
            f"Log those, or take the rate and the mean lengths from the counters and {INSTEAD}"
        )
    if not (read := _reader(first := _first_document(content))):
        if not first and re.match(rb'(?s)\s*\{.*?"(benchmarks|input_lens)":\s*\[', content[:MEGABYTE]):
            raise TickpackError(f"{path} is a damaged report: it is cut short, or otherwise not valid JSON")
        return content
    try:
        runs = [run for document in _documents(content, first) for run in read(document)]
        are_stages = read is not _openai_page
        rows = [row | {"stage": stage} if are_stages else row for stage, run in enumerate(runs) for row in run]
    except TickpackError as error:
        raise TickpackError(f"{path} {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise TickpackError(f"{path} is a damaged report: {type(error).__name__}: {error}") from None
    if not rows:
        raise TickpackError(f"{path} is a report with no requests in it")
    return json.dumps(rows).encode()


def _reader(document: Json) -> Callable[[Json], Iterator[list[Json]]] | None:
    if "input_lens" in document or {"num_prompts", "completed"} <= document.keys():
        return _vllm_bench
    if "benchmarks" in document:
        return _guidellm
    return _openai_page if document.get("object") in ("list", "page") and "data" in document else None


def _first_document(content: bytes) -> Json:
    """The object on the first line, or in the whole file; empty if there is none."""
    if line := re.match(rb"\s*\{.*", content):
        for text in (line[0], content):
            with suppress(ValueError, RecursionError):
                document: Json = json.loads(text)
                return document
    return {}


def _documents(content: bytes, first: Json) -> list[Json]:
    """`vllm bench serve --append-result` writes one a line."""
    is_one_a_line = re.match(rb"\s*\{.*\}\s*\n\s*\{", content)
    return [json.loads(line) for line in content.splitlines() if line.strip()] if is_one_a_line else [first]


def _vllm_bench(report: Json) -> Iterator[list[Json]]:
    if not report.get("input_lens"):
        raise TickpackError(f"is a summary of `vllm bench serve`: run it again with --save-detailed, or {INSTEAD}")
    if not report.get("start_times"):
        raise TickpackError(f"lacks start_times, which only a newer `vllm bench serve` saves: run one, or {INSTEAD}")
    columns = {"arrival_s": "start_times", "input_tokens": "input_lens", "output_tokens": "output_lens"}
    optional = {"ttft_s": "ttfts", "e2e_s": "latencies", "error": "errors"}
    columns |= {name: key for name, key in optional.items() if report.get(key)}
    rows = [
        dict(zip(columns, row, strict=True)) for row in zip(*(report[key] for key in columns.values()), strict=True)
    ]
    if "ttft_s" in columns and "e2e_s" not in columns and report.get("itls"):
        for row, gaps in zip(rows, report["itls"], strict=True):
            row["e2e_s"] = row["ttft_s"] and row["ttft_s"] + sum(gaps or ())
    yield rows


def _guidellm(report: Json) -> Iterator[list[Json]]:
    for benchmark in report["benchmarks"]:
        requests = benchmark["requests"]
        totals = benchmark.get("request_totals") or benchmark.get("metrics", {}).get("request_totals") or {}
        if (kept := len(requests["successful"])) < (made := totals.get("successful") or 0):
            raise TickpackError(f"keeps a sample of {kept:,} of {made:,} requests: run guidellm without sampling")
        rows = [
            {
                "arrival_s": request.get("request_start_time", request.get("start_time")),
                "e2e_s": request.get("request_latency"),
                "ttft_ms": request.get("time_to_first_token_ms"),
                "session_id": (request.get("info") or {}).get("conversation_id"),
                **{name: request.get(name) for name in ("prompt_tokens", "output_tokens", "cached_tokens")},
            }
            for request in requests["successful"]
        ]
        yield rows + [{"status": "failed"} for kind in ("errored", "incomplete") for _ in requests.get(kind) or ()]


def _openai_page(page: Json) -> Iterator[list[Json]]:
    """Of stored replies, or of the usage API's buckets, each with results by model or project."""
    yield [{**item, "results": None, **result} for item in page["data"] for result in item.get("results", [{}])]
