import asyncio
import json
import signal
import socket
import subprocess
import sys
import threading
import time

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tickpack.common.errors import TickpackError
from tickpack.llm.engine import Engine
from tickpack.llm.engine.server.guards import MAX_BODY_BYTES
from tickpack.llm.engine.server.serving import reserve_port

ENDLESS = {"prompt": "a" * 40, "max_tokens": 4000, "ignore_eos": True}


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        " ".join([sample.name.removeprefix("tickpack_"), *sample.labels.values()]): sample.value
        for family in families
        for sample in family.samples
    }


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def hold_steps(engine):
    """Make every step wait in its forward pass until the returned event is set."""
    model, release = engine.model, threading.Event()
    engine.model = lambda chunks: release.wait(30) and model(chunks)
    return release


def send_raw(client, body):
    connection = socket.create_connection((client.base_url.host, client.base_url.port))
    content = json.dumps(body)
    head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(content)}\r\n\r\n"
    connection.sendall((head + content).encode())
    return connection


@pytest.mark.parametrize("stream", [True, False])
def test_a_disconnect_frees_its_blocks_when_the_step_in_hand_ends(engine, serve, stream):
    release, client = hold_steps(engine), serve(engine)
    with send_raw(client, ENDLESS | {"stream": stream}):
        wait_until(lambda: metrics(client)["kv_cache_usage_ratio"] > 0)
    for _ in range(3):  # the event loop sees the disconnect before it answers these
        client.get("/health")
    release.set()
    wait_until(lambda: metrics(client).get("requests_total aborted") == 1)
    assert (engine.steps, metrics(client)["kv_cache_usage_ratio"]) == (1, 0)


def test_a_full_queue_gives_429_until_there_is_room(tiny, serve):
    engine = Engine(tiny, max_num_seqs=1)
    release, client = hold_steps(engine), serve(engine, max_queue=1)
    with client.stream("POST", "/v1/completions", json=ENDLESS | {"stream": True, "n": 2}):
        refused = client.post("/v1/completions", json={"prompt": "a"})
    assert (refused.status_code, refused.json()["error"]["type"]) == (429, "rate_limit_error")
    assert refused.headers["Retry-After"] == "1"
    release.set()
    wait_until(lambda: client.post("/v1/completions", json={"prompt": "a"}).status_code == 200)
    assert client.post("/v1/completions", json={"prompt": "a", "n": 3}).status_code == 400  # no retry could help


@pytest.mark.parametrize("content", [b" " * (MAX_BODY_BYTES + 1), iter([b" " * 65_536] * 65)], ids=["sized", "chunked"])
def test_an_oversized_body_gives_413(engine, serve, content):
    reply = serve(engine).post("/v1/completions", content=content)
    assert (reply.status_code, reply.json()["error"]["message"]) == (413, "the body is larger than the limit of 4 MB")


def test_200_at_once_all_end_on_a_small_cache(tiny, serve):
    engine = Engine(tiny, num_blocks=100)
    prompts = [f"request {number} " * (1 + number % 5) for number in range(200)]
    options = {"max_tokens": 24, "seed": 3, "ignore_eos": True}
    expected = [output.text for output in engine.generate(prompts, **options)]
    client = serve(engine)

    async def send_all():
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=0)
        async with httpx.AsyncClient(base_url=client.base_url, limits=limits, timeout=60, trust_env=False) as many:
            return await asyncio.gather(*(many.post("/v1/completions", json={"prompt": p} | options) for p in prompts))

    texts = [reply.json()["choices"][0]["text"] for reply in asyncio.run(send_all())]
    assert texts == expected or engine.device != "cpu"
    figures = metrics(client)
    assert figures["requests_total length"] == figures["time_to_first_token_seconds_count"] == 200
    assert figures["generation_tokens_total"] == figures["inter_token_latency_seconds_count"] + 200 == 4800
    assert figures["prompt_tokens_total"] == sum(map(len, prompts))
    assert figures["num_preemptions_total"] > figures["kv_cache_usage_ratio"] == figures["num_requests_running"] == 0


def test_a_failing_request_gets_an_error_and_the_server_goes_on(engine, serve):
    engine.model.embedding = engine.model.embedding + 0
    engine.model.embedding[7] = float("nan")
    client = serve(engine)
    whole, streamed = (client.post("/v1/completions", json={"prompt": [7], "stream": each}) for each in (False, True))
    assert (whole.status_code, whole.json()["error"]["type"]) == (500, "server_error")
    assert streamed.text == f"data: {json.dumps(whole.json())}\n\ndata: [DONE]\n\n"
    assert client.post("/v1/completions", json={"prompt": [8], "max_tokens": 1}).status_code == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "example.invalid"])
def test_other_addresses_need_a_key(host, monkeypatch):
    monkeypatch.delattr(socket, "socket")  # whatever the guard does, nothing is bound
    with pytest.raises(TickpackError, match="needs an API key"):
        reserve_port(host, 0, "")


def test_a_port_in_use_is_reported():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(TickpackError, match="already in use"):
        reserve_port("127.0.0.1", taken.getsockname()[1], None)


def test_the_command_drains_on_sigterm_and_logs_no_prompt(tiny):
    command = [sys.executable, "-m", "tickpack", "llm", "serve", tiny, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
                assert client.post("/v1/completions", json={"prompt": "confidential", "n": 0}).status_code == 400
                body = ENDLESS | {"prompt": "confidential", "max_tokens": 1000, "stream": True}
                with client.stream("POST", "/v1/completions", json=body) as reply:
                    server.send_signal(signal.SIGTERM)
                    events = [line for line in reply.iter_lines() if line]
            assert (len(events), events[-1]) == (1001, "data: [DONE]")
            assert server.wait(60) == 0
            assert server.stdout.read() == "Finishing the requests in hand; signal again to stop now.\n"
        finally:
            server.kill()
