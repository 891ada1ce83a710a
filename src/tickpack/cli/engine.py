"""`tickpack llm serve`."""

from typing import Annotated

import typer

from tickpack.cli.output import notice

app = typer.Typer()


@app.command(epilog="Example: tickpack llm serve HuggingFaceTB/SmolLM2-135M-Instruct --dtype bfloat16")
def serve(
    model: str,
    port: int = 8000,
    dtype: str = "float32",
    max_num_batched_tokens: Annotated[int | None, typer.Option()] = None,
) -> None:
    """Serve a model behind an OpenAI-compatible endpoint."""
    from tickpack.llm.engine import Engine
    from tickpack.llm.engine.server.serving import Server, reserve_port

    with reserve_port("127.0.0.1", port, None) as listener:
        server = Server(
            Engine(model, dtype, max_num_batched_tokens=max_num_batched_tokens), listener, model, None, 1024
        )
        server.drain_on_signals(notice)
        notice(f"Serving {model} at {server.url}")
        server.run()
