"""Print each run-time dependency pinned at its lower bound, for `make oldest`."""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
for requirement in [*project["dependencies"], *extras["engine"], *extras["cluster"]]:
    name, bound = requirement.split(">=")
    if name != "torch":  # its old releases are CUDA builds of several gigabytes
        print(f"{name}=={bound}")
