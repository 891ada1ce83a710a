"""The scheduler. A step is `schedule`, run the plan, `update`."""

from collections.abc import Collection, Hashable
from itertools import count
from operator import attrgetter

from tickpack.common.errors import TickpackError
from tickpack.llm.scheduler.decoders import Decoders
from tickpack.llm.scheduler.page_tables import NumberedPool
from tickpack.llm.scheduler.plan import Plan
from tickpack.llm.scheduler.policies import Policy
from tickpack.llm.scheduler.pool import Pool
from tickpack.llm.scheduler.prompts import Prompt
from tickpack.llm.scheduler.request import DECODING, FINISHED, PREFILLING, WAITING, FinishReason, Request
from tickpack.llm.scheduler.settings import MAX_TOKENS, Settings, check_count
from tickpack.llm.scheduler.waiting import WaitingQueue

BY_ADMISSION = attrgetter("admission")
MOST_FUTILE_PREEMPTIONS = 200_000


class Scheduler:
    def __init__(
        self, settings: Settings | None = None, policy: Policy | None = None, page_tables: bool = True
    ) -> None:
        """Without `page_tables` it decides the same, and sooner, but has no `block_ids`."""
        self.settings = settings = settings or Settings()
        self.policy = policy or Policy()
        self.requests: dict[Hashable, Request] = {}  # the unfinished ones
        self.waiting = WaitingQueue()
        self.running: dict[Request, None] = {}  # in order of admission
        self.decoders = Decoders(settings.block_size)
        pool = NumberedPool if page_tables else Pool
        self.pool = pool(settings.num_blocks, settings.block_size, settings.enable_prefix_caching)
        self._prefilling: list[Request] = []
        self._plan: Plan | None = None
        self._aborted_in_flight: list[Request] = []
        self._futile_preemptions = 0  # since any request last got a token
        self._serials = count()
        self._seats = min(settings.max_num_seqs, settings.max_num_batched_tokens)
        self._longest = settings.longest_sequence
        self._watermark = int(settings.watermark * settings.num_blocks)

    def add(
        self,
        request_id: Hashable,
        prompt: Prompt,
        max_tokens: int | None = None,
        priority: int = 0,
        arrival: float = 0.0,
        state_blocks: int = 0,
    ) -> Request:
        """Queue a request. One that can never fit comes back finished, as `rejected` with its `cause`."""
        if request_id in self.requests:
            raise TickpackError(f"there is already a request with the id {request_id!r}")
        if prompt.length < 1:
            raise TickpackError(f"request {request_id!r} has an empty prompt")
        limit = self._longest
        if max_tokens is not None:
            check_count(f"max_tokens of request {request_id!r}", max_tokens, 1, MAX_TOKENS)
            limit = min(limit, prompt.length + max_tokens)
        request = Request(request_id, prompt, limit, priority, arrival)
        if cause := self.settings.refusal(prompt.length):
            request.move(FINISHED)
            request.finish_reason, request.cause = "rejected", cause
            return request
        request.state_blocks = state_blocks
        request.rank = (self.policy.rank(request), next(self._serials))
        self.waiting.push(request)
        self.requests[request_id] = request
        return request

    def abort(self, request_id: Hashable) -> Request | None:
        """End a request, if it is unfinished. While a plan is out, a running one keeps its blocks until `update`."""
        request = self.requests.get(request_id)
        if request is not None and self._plan is not None and request in self.running:
            self._aborted_in_flight.append(request)
        elif request is not None:
            self._finish(request, "aborted")
        return request

    def schedule(self) -> Plan:
        """Decide the next step and take its blocks. Every plan, even an empty one, must go back to `update`."""
        if self._plan is not None:
            raise RuntimeError("the last plan has not been passed to update")
        plan, decoders = Plan(self.running, self.settings.max_num_batched_tokens), self.decoders
        displaced = self._make_room() if len(self.running) >= self._seats else None
        if self.policy.prefill_first:
            self._schedule_prefills(plan, self._prefilling.copy())
            if not plan.prefills:
                self._schedule_prefills(plan, self._schedule_decodes(plan), admit=False)
        elif (visits := self._schedule_decodes(plan)) or len(self.requests) > len(self.running) or decoders.sharing:
            self._schedule_prefills(plan, visits)
        if displaced:
            plan.preempted.append(displaced)
        if plan.decodes and not (plan.prefills or plan.preempted or self._prefilling or decoders.sharing):
            plan.repeats = decoders.steady_steps(self.pool.free)
        elif self.requests and not (plan.prefills or plan.decodes or plan.preempted):
            raise self._policy_error("schedules nothing although requests wait")
        self._plan = plan
        return plan

    def update(self, plan: Plan, stopped: Collection[Request] = (), steps: int = 1) -> list[Request]:
        """Commit `steps` runs of the plan, whose last made `stopped` emit a stop token. Return those that ended."""
        if plan is not self._plan:
            raise RuntimeError("update needs the plan that schedule last returned, once")
        if not 1 <= steps <= plan.repeats:
            raise RuntimeError(f"this plan may run 1 to {plan.repeats} times, not {steps}")
        ending: dict[Request, FinishReason] = {}
        for request in stopped:
            ends_prefill = plan.prefills.get(request) == request.known - request.computed
            if not (plan.decodes if request.decoders else ends_prefill):
                raise RuntimeError(f"request {request.id!r} emitted no token in this step, so it cannot have stopped")
            ending[request] = "stop"
        self._plan = None
        if steps > 1 and (blocks := self.decoders.blocks_for_repeats(steps - 1)):
            self.pool.reserve(blocks)
        if plan.decodes:
            self._futile_preemptions = 0
            for request in self.decoders.advance(steps):
                ending.setdefault(request, "length")
        for request, tokens in plan.prefills.items():
            request.computed += tokens
            if request.computed == request.known:
                request.known += 1
                self._futile_preemptions = 0
                if request.known == request.limit:
                    ending.setdefault(request, "length")
                elif request not in ending:
                    request.move(DECODING)
                    self._prefilling.remove(request)
                    self.decoders.join(request)
        while self._aborted_in_flight:
            ending[self._aborted_in_flight.pop()] = "aborted"
        finished = sorted(ending, key=BY_ADMISSION) if len(ending) > 1 else list(ending)
        for request in finished:
            self._finish(request, ending[request])
        return finished

    def block_ids(self, request: Request) -> list[int]:
        """The request's page table, with room for its tokens in the plan in hand. Do not change it."""
        if not isinstance(self.pool, NumberedPool):
            raise RuntimeError("this scheduler was made without page tables")
        if request.decoders:
            self.pool.collect(request, request.num_computed_tokens + bool(self._plan and self._plan.decodes))
        return request.blocks

    def _schedule_decodes(self, plan: Plan) -> list[Request]:
        """Give every decoding request a token. Return the running requests that must be visited one by one."""
        plan.decodes, plan.context, plan.longest = self.decoders.load()
        growing = self.decoders.at_block_start()
        prefill_blocks = plan.budget // self.settings.block_size + len(self._prefilling) if self._prefilling else 0
        # Requests with real tokens have real page tables, which they fill in order.
        if len(growing) + prefill_blocks > self.pool.free or self.decoders.sharing:
            return sorted([*growing, *self._prefilling], key=BY_ADMISSION)
        if growing:
            self.pool.reserve(len(growing))
        return self._prefilling.copy()

    def _schedule_prefills(self, plan: Plan, visits: list[Request], admit: bool = True) -> None:
        if self.policy.overtaking and len(visits) > 1:
            visits.sort(key=lambda request: (request.state is PREFILLING, request.rank))
        for request in visits:
            if self.policy.overtaking and admit and request.state is PREFILLING:
                self._admit_waiting(plan, before=request)
            if request.state is not WAITING:
                self._continue(request, plan)
        if plan.prefills or self.decoders.sharing:
            self._publish_running(plan)
        if admit:
            self._admit_waiting(plan)

    def _continue(self, request: Request, plan: Plan) -> None:
        """Find a running request the blocks for its next tokens, preempting if need be."""
        computed = request.num_computed_tokens
        if request.decoders:
            tokens = 1
            self.pool.collect(request, computed)
        elif not (tokens := self._chunk(request, computed, plan)):
            return
        while not self.pool.grow(request, computed + tokens):
            if plan.admitted:  # a newcomer may already rely on blocks that a victim has published
                return
            victim = self.policy.victim(self.running)
            self._preempt(victim)
            plan.preempted.append(victim)
            plan.budget += plan.prefills.pop(victim, 0)
            if plan.decodes:
                plan.decodes, plan.context, plan.longest = self.decoders.load()
            if victim is request:
                return
        if not request.decoders:
            plan.prefills[request] = tokens
            plan.budget -= tokens

    def _publish_running(self, plan: Plan) -> None:
        """Only after preemption is over: a victim's tokens are never computed, so they must never be cached."""
        for request, tokens in plan.prefills.items():
            if request.computed < request.prompt.shared_tokens:
                self.pool.publish(request, min(request.computed + tokens, request.prompt.shared_tokens))
        if plan.decodes and self.decoders.sharing:
            for request in self.decoders.at_block_start(ahead=1):
                self.pool.collect(request, request.num_tokens)
                self.pool.publish(request, request.num_tokens)

    def _admit_waiting(self, plan: Plan, before: Request | None = None) -> None:
        settings, pool = self.settings, self.pool
        while plan.budget > plan.decodes and len(self.running) < self._seats and (request := self.waiting.head()):
            if plan.preempted or (before and before.rank < request.rank) or not self.policy.may_admit(self):
                return
            hits, cached_blocks, idle_blocks = pool.lookup(request)
            cached = max(cached_blocks * settings.block_size, 0 if request.preemptions else request.prompt.supplied)
            tokens = self._chunk(request, cached, plan)
            room = request.known if settings.scheduler_reserve_full_isl else cached + tokens
            needed = -(-room // settings.block_size) - cached_blocks + idle_blocks + request.state_blocks
            if not tokens or needed + (self._watermark if self.running else 0) > pool.free:
                return
            self.waiting.remove(request)
            request.move(PREFILLING)
            request.admission, request.computed = next(self._serials), cached
            self.running[request] = None
            self._prefilling.append(request)
            if hits:
                pool.claim(request, hits)
            pool.reserve(request.state_blocks)
            pool.grow(request, cached + tokens)
            if request.prompt.shared_tokens:
                pool.publish(request, min(cached + tokens, request.prompt.shared_tokens))
            plan.admitted.append(request)
            plan.prefills[request] = tokens
            plan.budget -= tokens

    def _chunk(self, request: Request, cached: int, plan: Plan) -> int:
        settings = self.settings
        tokens, left = request.known - cached, plan.budget - plan.decodes
        if 0 < settings.long_prefill_token_threshold < tokens and len(self.requests) > 1:
            tokens = settings.long_prefill_token_threshold
        if tokens > left:
            # A preempted request may have outgrown the whole budget; only chunks can bring it back.
            whole = not settings.enable_chunked_prefill and tokens <= settings.max_num_batched_tokens
            tokens = 0 if whole and request.state is WAITING else left
        chosen = tokens and self.policy.chunk(request, cached, tokens, plan)
        if chosen is None:
            raise self._policy_error("returned None from chunk, not a number of tokens")
        return tokens if chosen >= tokens else max(0, int(chosen))

    def _make_room(self) -> Request | None:
        head = self.waiting.head()
        if victim := head and self.policy.make_room(head, self.running):
            self._preempt(victim)
        return victim

    def _policy_error(self, problem: str) -> TickpackError:
        return TickpackError(f"the policy {type(self.policy).__name__} {problem}")

    def _preempt(self, request: Request) -> None:
        if request not in self.running:
            raise self._policy_error(f"chose to preempt {request!r}, which is not a running request")
        self._futile_preemptions += 1
        if self._futile_preemptions > MOST_FUTILE_PREEMPTIONS + len(self.requests):
            raise self._policy_error("preempts again and again, so that no request gets a token")
        self._leave(request, for_good=False)
        request.move(WAITING)
        request.computed = 0
        request.preemptions += 1
        self.waiting.push(request)

    def _finish(self, request: Request, reason: FinishReason) -> None:
        self._leave(request, for_good=True)
        request.move(FINISHED)
        request.finish_reason = reason
        if reason == "length" and request.known > self.settings.cache_tokens:
            request.cause = f"it outgrew the KV cache ({self.settings.cache_tokens:,} tokens)"
        del self.requests[request.id]

    def _leave(self, request: Request, for_good: bool) -> None:
        if request.state is WAITING:
            self.waiting.remove(request)
            return
        if request.decoders:
            self.decoders.leave(request)
            self.pool.collect(request, request.computed)
        else:
            self._prefilling.remove(request)
        del self.running[request]
        self.pool.release(request, for_good)
