"""The routes."""

import asyncio
import time
from functools import partial

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from tickpack.llm.engine.generation import Generation
from tickpack.llm.engine.sampling import FieldError
from tickpack.llm.engine.server.driver import Driver
from tickpack.llm.engine.server.guards import authorise, read_body
from tickpack.llm.engine.server.replies import Reply, error_body
from tickpack.llm.engine.server.requests import ChatBody, CompletionBody
from tickpack.llm.scheduler import Policy


class Endpoint:
    def __init__(self, driver: Driver, name: str, api_key: str | None) -> None:
        self._driver, self._name, self._api_key = driver, name, api_key
        self._created = int(time.time())
        self._watchers: set[asyncio.Future[object]] = set()
        self.app = Starlette(
            routes=[
                Route("/v1/completions", partial(self._complete, CompletionBody), methods=["POST"]),
                Route("/v1/chat/completions", partial(self._complete, ChatBody), methods=["POST"]),
                Route("/v1/models", self._models),
                Route("/v1/models/{name:path}", self._models),
                Route("/metrics", self._metrics),
                Route("/health", self._health),
            ],
            exception_handlers=dict.fromkeys((HTTPException, FieldError, Exception), self._error),
        )

    async def _complete(self, kind: type[CompletionBody | ChatBody], request: Request) -> Response:
        authorise(request, self._api_key)
        self._require_room(1)
        content = await read_body(request)
        body, generations = await asyncio.to_thread(self._prepare, kind, content)
        self._require_room(len(generations))
        deltas = self._driver.submit(generations)
        # Once the body is read, the next message comes when the client leaves or the reply is complete.
        watcher: asyncio.Future[object] = asyncio.ensure_future(request.receive())
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.remove)
        watcher.add_done_callback(lambda _: self._driver.abort(generations))
        reply = Reply(body, generations, self._name)
        if body.stream:
            return StreamingResponse(reply.events(deltas), 200, {"Cache-Control": "no-cache"}, "text/event-stream")
        return JSONResponse(*await reply.whole(deltas))

    def _prepare(
        self, kind: type[CompletionBody | ChatBody], content: bytearray
    ) -> tuple[CompletionBody | ChatBody, list[Generation]]:
        engine = self._driver.engine
        try:
            body = kind.model_validate_json(content)
        except ValidationError as error:
            raise FieldError.first_of(error) from None
        self._require_name(body.model)
        if body.priority and type(engine.scheduler.policy).rank is Policy.rank:
            problem = "this server's policy has no priorities; start it with --policy priority"
            raise FieldError("priority", problem, "unsupported_value")
        if isinstance(body, ChatBody):
            messages = [each.for_template() for each in body.messages]
            field, prompts = "messages", [engine.tokenizer.encode_chat(messages, body.template_variables())]
        else:
            field, prompts = "prompt", body.prompt
        if len(prompts) * body.n > self._driver.capacity:
            raise FieldError("n", f"this server holds at most {self._driver.capacity} choices at once")
        return body, [
            engine.prepare(prompt, body, choice, body.priority, field) for prompt in prompts for choice in range(body.n)
        ]

    async def _models(self, request: Request) -> Response:
        authorise(request, self._api_key)
        self._require_name(name := request.path_params.get("name"))
        card = {"id": self._name, "object": "model", "created": self._created, "owned_by": "tickpack"}
        card["max_model_len"] = self._driver.engine.settings.longest_sequence
        return JSONResponse(card if name else {"object": "list", "data": [card]})

    async def _metrics(self, request: Request) -> Response:
        authorise(request, self._api_key)
        return Response(generate_latest(self._driver.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def _health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok"})

    async def _error(self, request: Request, error: Exception) -> Response:
        status, message, field, code, headers = 500, "the server failed", None, None, None
        if isinstance(error, FieldError):
            message, field, code = str(error), error.field, error.code
            status = 404 if code == "model_not_found" else 400
        elif isinstance(error, HTTPException):
            status, message, headers = error.status_code, error.detail, error.headers
        self._driver.metrics.turned_away.labels(status).inc()
        return JSONResponse(error_body(status, message, field, code), status, headers)

    def _require_name(self, name: str | None) -> None:
        if name not in (None, self._name):
            raise FieldError("model", f"there is no such model; this server has only {self._name!r}", "model_not_found")

    def _require_room(self, generations: int) -> None:
        if generations > self._driver.room:
            raise HTTPException(429, "the queue is full", {"Retry-After": "1"})
