"""A server's life: listen, serve, drain."""

import asyncio
import signal
import socket
import threading
from collections.abc import Callable

import uvicorn

from tickpack.common.errors import TickpackError
from tickpack.llm.engine.core import Engine
from tickpack.llm.engine.server.app import Endpoint
from tickpack.llm.engine.server.driver import Driver
from tickpack.llm.engine.server.guards import is_loopback


def reserve_port(host: str, port: int, api_key: str | None) -> socket.socket:
    """Bind without listening, so that a port in use is reported before a model is loaded."""
    if not api_key and not is_loopback(host):
        raise TickpackError(f"serving on {host!r} needs an API key: set TICKPACK_API_KEY, or pass --api-key")
    # asyncio turns off Nagle's delay only on sockets that name their protocol.
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise TickpackError(f"cannot serve on {host} port {port}: {error.strerror}") from None
    return listener


class Server:
    def __init__(self, engine: Engine, listener: socket.socket, name: str, api_key: str | None, max_queue: int) -> None:
        self._driver = Driver(engine, max_queue)
        app = Endpoint(self._driver, name, api_key).app
        self._http = uvicorn.Server(uvicorn.Config(app, log_level="warning", access_log=False, lifespan="off"))
        self._listener = listener
        listener.listen(self._http.config.backlog)
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

    def drain_on_signals(self, announce: Callable[[str], None]) -> None:
        """The first SIGTERM or Ctrl-C drains, and a second ends the process."""
        signals = signal.SIGTERM, signal.SIGINT

        def on_signal(*_: object) -> None:
            for number in signals:
                signal.signal(number, signal.SIG_DFL)
            self.drain()
            announce("Finishing the requests in hand; signal again to stop now.")

        for number in signals:
            signal.signal(number, on_signal)

    def drain(self) -> None:
        """Take no more connections, and let `run` return when every request has its reply."""
        self._http.should_exit = True

    def run(self) -> None:
        """Step on this thread, and speak HTTP on another, until drained."""
        loop = asyncio.new_event_loop()
        http = threading.Thread(target=self._serve_http, args=[loop], name="http", daemon=True)
        http.start()
        self._driver.run(loop.call_soon_threadsafe)
        http.join()
        loop.close()

    def _serve_http(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            loop.run_until_complete(self._http.serve([self._listener]))
        finally:
            self._driver.close()
