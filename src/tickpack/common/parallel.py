"""One switch that sends joblib's work to a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager

from tickpack.common.errors import TickpackError, require_extra

CONNECT_SECONDS = 10


@contextmanager
def cluster(address: str | None) -> Iterator[None]:
    """Inside this block `joblib.Parallel` runs on the Dask scheduler at `address`; with None, on this machine."""
    if address is None:
        yield
        return
    require_extra("cluster", "distributed")
    import joblib
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise TickpackError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client, joblib.parallel_config(backend="dask"):
        yield
