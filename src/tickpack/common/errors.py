"""The errors that are the user's to fix."""

import importlib.util


class TickpackError(ValueError):
    """Bad input. The command line prints the message as one line, without a traceback."""


def require_extra(extra: str, *modules: str) -> None:
    """Say what to install if one of an optional feature's modules is absent."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise TickpackError(f"this needs {module}: in tickpack's folder, run pip install '.[{extra}]'")
