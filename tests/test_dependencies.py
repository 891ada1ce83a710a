import re
import sys
import tomllib
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]


def imported_packages():
    for path in (ROOT / "src").rglob("*.py"):
        for statement in re.findall(r"^ *((?:import|from) [\w.]+)(?: import | as |$)", path.read_text("utf-8"), re.M):
            yield statement.split()[1].partition(".")[0]


def test_all_that_we_import_is_declared_with_a_lower_bound():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    requirements = [*project["dependencies"], *extras["engine"], *extras["cluster"]]
    declared = {each.partition(">=")[0] for each in requirements if ">=" in each}
    distributions = packages_distributions()
    unneeded = {"tickpack", "typing_extensions"}  # the second is for type checkers alone, which bring their own
    for package in set(imported_packages()) - sys.stdlib_module_names - unneeded:
        assert declared & {name.lower().replace("_", "-") for name in distributions[package]}, package


def test_the_kernel_language_has_no_circle_of_imports():
    graph = grimp.build_graph("tickpack", cache_dir=None)  # it counts imports in functions and for type checkers too
    language = {"tickpack.vliw.lang", *graph.find_descendants("tickpack.vliw.lang")}
    imports = {module: graph.find_modules_directly_imported_by(module) & language for module in language}
    order = list(TopologicalSorter(imports).static_order())  # a circle raises an error that lists it
    assert order.index("tickpack.vliw.lang.values") < order.index("tickpack.vliw.lang")
