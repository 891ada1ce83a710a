"""`tickpack trees`."""

import os
import sys
from enum import StrEnum
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from tickpack.cli.output import ClusterOption, JsonFlag, notice, print_json, progress
from tickpack.common.guard import check_outputs

app = typer.Typer(
    help="Fit and use Extremely Randomized Trees.",
    epilog="Example: tickpack trees fit houses.csv --target price -o houses.forest",
    no_args_is_help=True,
)

SHOWN_IMPORTANCES = 15
MAX_TREES = 100_000

TableArgument = Annotated[Path, typer.Argument(metavar="TABLE", help="CSV, JSON Lines or Parquet, gzipped or not.")]
JobsOption = Annotated[int | None, typer.Option(min=1, help="Threads to use.  [default: every core]")]


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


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
    from tickpack.trees.tabular.columns import read_dataset
    from tickpack.trees.tabular.training import train

    check_outputs([output], [table])
    classify = None if task is None else task == Task.classification
    data = read_dataset(read_table(table), target, classify, ignore or (), categorical or ())
    if data.rows_without_target:
        notice(f"Left out {data.rows_without_target:,} rows with no value for {data.target_name!r}.")
    for name, spellings in data.respellings.items():
        examples = ", ".join(f"{rare!r} as {usual!r}" for rare, usual in islice(spellings.items(), 3))
        notice(f"In {name!r}, read {examples}{', ...' * (len(spellings) > 3)}; --categorical keeps them apart.")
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
        print_json(model | shape | scores | {"importances": training.importances})
        return
    kind = f"classification into {len(classes)} classes" if classes else "regression"
    print(f"{data.target_name}: {kind}, from {data.features.count:,} features of {len(data.y):,} rows")
    if data.features.categories:
        print("Read as categories:", ", ".join(map(data.features.name, data.features.categories)))
    if training.score is not None:
        print(f"Held-out {'accuracy' if classes else 'R2'}: {training.score:.4f} on {training.held_out_rows:,} rows")
    print("Importances:")
    for name, share in islice(training.importances.items(), SHOWN_IMPORTANCES):
        print(f"  {share:6.1%}  {name}")
    print(f"Saved {trees:,} trees, fitted on every row, to {output}")


@app.command(epilog="Example: tickpack trees predict houses.forest new-houses.csv --quantile 0.1 --quantile 0.9")
def predict(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model that `fit` saved.")],
    table: TableArgument,
    proba: Annotated[bool, typer.Option("--proba", help="Add each class's probability.")] = False,
    spread: Annotated[bool, typer.Option("--spread", help="Add the trees' standard deviation.")] = False,
    quantile: Annotated[list[float] | None, typer.Option(min=0, max=1, help="Add this quantile of the trees.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Write the CSV here, not to stdout.")] = None,
    jobs: JobsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Print CSV with a prediction for each row of a table, in order."""
    from tickpack.common.tables import read_table, write_csv
    from tickpack.trees.forest import Forest
    from tickpack.trees.tabular.columns import read_rows
    from tickpack.trees.tabular.predictions import Extras, predict_columns

    check_outputs([output], [table, model])
    forest = Forest.load(model)
    X, unknown = read_rows(read_table(table), forest.features)
    for name, count in unknown.items():
        notice(f"{name!r} has a category unseen in training in {count:,} rows, which counts as missing.")
    with progress("Predicting") as report:
        results = predict_columns(forest, X, Extras(proba, spread, quantile or ()), jobs or os.cpu_count() or 1, report)
    columns = {
        name: (column.astype(str) if column.dtype.kind in "MS" else column).tolist() for name, column in results.items()
    }
    if output or not as_json:
        write_csv(output or sys.stdout, list(columns), zip(*columns.values(), strict=True))
    if as_json:
        print_json(columns)
