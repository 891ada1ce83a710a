"""`tickpack trees`."""

import os
import sys
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tickpack.cli.output import ClusterOption, JsonFlag, notice, print_json, progress
from tickpack.common.errors import TickpackError
from tickpack.common.guard import check_outputs

if TYPE_CHECKING:
    from tickpack.trees.tabular.columns import Dataset
    from tickpack.trees.tabular.training import Training

app = typer.Typer(
    help="Fit and use Extremely Randomized Trees.",
    epilog="Example: tickpack trees fit houses.csv --target price -o houses.forest",
    no_args_is_help=True,
)

SHOWN_IMPORTANCES = SHOWN_CLASSES = 15
MAX_TREES = 100_000

TableArgument = Annotated[Path, typer.Argument(metavar="TABLE", help="CSV, JSON or Parquet, gzipped or not.")]
JobsOption = Annotated[int | None, typer.Option(min=1, help="Threads to use.  [default: every core]")]


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


class Notation(StrEnum):
    point = "1,234.5"
    comma = "1.234,5"
    day_first = "31/12/2024"
    month_first = "12/31/2024"


NotationOption = Annotated[
    list[Notation] | None, typer.Option(help="How numbers or dates are written, where the table leaves a doubt.")
]


@app.command(epilog="Example: tickpack trees fit houses.csv --target price --ignore id -o houses.forest")
def fit(
    table: TableArgument,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="Where to write the model.")],
    task: Annotated[Task | None, typer.Option(help="[default: classification for text or a few whole numbers]")] = None,
    ignore: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave this column out.")] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Read this column as text, as it is spelt.")
    ] = None,
    notation: NotationOption = None,
    trees: Annotated[int, typer.Option(min=1, max=MAX_TREES, help="How many trees to grow.")] = 100,
    max_depth: Annotated[int | None, typer.Option(min=1, help="The most splits from root to leaf.")] = None,
    min_samples_leaf: Annotated[int, typer.Option(min=1, help="The fewest rows in a leaf.")] = 1,
    holdout: Annotated[float, typer.Option(min=0, max=0.9, help="The share of rows to score on; 0 skips it.")] = 0.2,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same model.")] = 0,
    jobs: JobsOption = None,
    cluster_address: ClusterOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score a forest on held-out rows, then fit one to the whole table and save it."""
    from tickpack.common.parallel import cluster
    from tickpack.common.tables import read_table
    from tickpack.trees.tabular.columns import Choices, read_dataset
    from tickpack.trees.tabular.training import train

    check_outputs([output], [table])
    classify = None if task is None else task == Task.classification
    choices = Choices(classify, ignore or (), categorical or (), list(map(str, notation or ())))
    data = read_dataset(read_table(table), target, choices)
    _tell_changes(data)
    parameters = {"n_estimators": trees, "max_depth": max_depth, "min_samples_leaf": min_samples_leaf}
    with cluster(cluster_address), progress("Growing trees") as report:
        training = train(data, holdout, seed, report, n_jobs=jobs or -1, **parameters)
    training.forest.save(output)

    classes = training.forest.classes[0].tolist() if data.is_classification else None
    task, metric = (Task.classification, "accuracy") if classes else (Task.regression, "r2")
    if as_json:
        shape = {"rows": len(data.y), "rows_without_target": data.rows_without_target, "features": data.features.count}
        scores = {"metric": metric, "score": training.score, "held_out_rows": training.held_out_rows}
        model = {"model": str(output), "task": task, "target": data.target_name, "classes": classes, "trees": trees}
        by_class = {"class_scores": [each._asdict() for each in training.class_scores] or None}
        print_json(model | shape | scores | by_class | {"importances": training.importances})
        return
    kind = f"classification into {len(classes)} classes" if classes else "regression"
    print(f"{data.target_name}: {kind}, from {data.features.count:,} features of {len(data.y):,} rows")
    if texts := [data.features.name(index) for index, names in data.features.categories.items() if names]:
        print("Read as categories:", ", ".join(texts))
    if training.score is not None:
        print(f"Held-out {'accuracy' if classes else 'R2'}: {training.score:.4f} on {training.held_out_rows:,} rows")
    _print_class_scores(training)
    print("Importances:")
    for name, share in islice(training.importances.items(), SHOWN_IMPORTANCES):
        print(f"  {share:6.1%}  {name}")
    print(f"Saved {trees:,} trees, fitted on every row, to {output}")


def _tell_changes(data: "Dataset") -> None:
    if data.rows_without_target:
        words = ", ".join(map(repr, data.words_for_no_class))
        advice = f" That counts {words}; --categorical keeps such a word as a class." if words else ""
        notice(f"Left out {data.rows_without_target:,} rows with no value for {data.target_name!r}.{advice}")
    for name, spellings in data.respellings.items():
        examples = ", ".join(f"{rare!r} as {usual!r}" for rare, usual in islice(spellings.items(), 3))
        notice(f"In {name!r}, read {examples}{', ...' * (len(spellings) > 3)}; --categorical keeps them apart.")


def _print_class_scores(training: "Training") -> None:
    """The worst-found classes first."""
    held = sorted((each for each in training.class_scores if each.rows), key=lambda each: each.recall or 0)
    if held:
        mean = sum(each.recall or 0 for each in held) / len(held)
        print(f"The classes are uneven. Balanced accuracy, the mean of their recalls: {mean:.4f}")
        print(f"  {'recall':>6}  {'precision':>9}  {'rows':>7}  class")
    for label, rows, recall, precision in held[:SHOWN_CLASSES]:
        print(f"  {recall:6.1%}  {'-' if precision is None else f'{precision:.1%}':>9}  {rows:7,}  {label}")
    if unshown := len(training.class_scores) - len(held[:SHOWN_CLASSES]):
        print(f"  and {unshown:,} more, with a higher recall or no held-out row; --json lists all")


@app.command(epilog="Example: tickpack trees predict houses.forest new-houses.csv --quantile 0.1 --quantile 0.9")
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model that `fit` saved.")],
    table: TableArgument,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    spread: Annotated[bool, typer.Option("--spread", help="Add the trees' standard deviation.")] = False,
    quantile: Annotated[list[float] | None, typer.Option(min=0, max=1, help="Add this quantile of the target.")] = None,
    keep: Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Copy this column, such as an id.")] = None,
    notation: NotationOption = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the CSV here, not to stdout.")] = None,
    jobs: JobsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print CSV with a prediction for each row of a table, in order."""
    import numpy as np

    from tickpack.common.tables import read_table, write_csv
    from tickpack.trees.forest import Forest
    from tickpack.trees.tabular.columns import read_rows
    from tickpack.trees.tabular.predictions import Extras, predict_columns

    check_outputs([output], [table, model])
    forest = Forest.load(model)
    rows = read_table(table, keep_empty_rows=True)
    kept = {name: rows.text(name) for name in map(rows.column, keep or ())}
    X, unknown = read_rows(rows, forest.features, list(map(str, notation or ())))
    del rows
    if empty := int(np.isnan(X).all(axis=1).sum()):
        notice(f"Predicted {empty:,} rows that have no known value in any of the model's columns.")
    if quantile and not (forest.classes or forest.leaf_targets.size):
        notice(
            "This model keeps no targets in its leaves, so its quantiles may be far too close together: fit it again."
        )
    for name, count in unknown.items():
        notice(f"{name!r} has a category unseen in training in {count:,} rows, which counts as missing.")
    with progress("Predicting") as report:
        results = predict_columns(forest, X, Extras(proba, spread, quantile or ()), jobs or os.cpu_count() or 1, report)
    for name in kept.keys() & results.keys():
        raise TickpackError(f"cannot keep column {name!r}, as the output has its own of that name")
    columns = {
        name: (column.astype(str) if column.dtype.kind in "MS" else column).tolist()
        for name, column in (kept | results).items()
    }
    if output or not as_json:
        write_csv(output or sys.stdout, list(columns), zip(*columns.values(), strict=True))
    if as_json:
        print_json(columns)
