"""One scheduler on a virtual clock."""

from array import array
from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable, Generator
from math import ceil, inf, sqrt

from tickpack.llm.scheduler import Plan, Request, Scheduler
from tickpack.llm.scheduler.loading import load_policy
from tickpack.llm.sim.deployment import Deployment
from tickpack.llm.sim.records import RequestRecords
from tickpack.llm.sim.speculation import Speculation, SpeculativeTimes
from tickpack.llm.sim.workload import Workload


class Replica:
    def __init__(
        self, workload: Workload, deployment: Deployment, records: RequestRecords, ended: Callable[[int], None] | None
    ) -> None:
        model, drafts = deployment.step_model, deployment.num_speculative_tokens
        acceptance_rate = deployment.acceptance_rate or 0.0
        self._times = SpeculativeTimes(model, drafts, acceptance_rate) if drafts else model
        policy = load_policy(deployment.policy, self._times.seconds, deployment.limits)
        self._speculation = Speculation(policy, drafts, acceptance_rate) if drafts else None
        self.scheduler = Scheduler(deployment.scheduler_settings, self._speculation or policy, page_tables=False)
        self.inbox: deque[int] = deque()  # requests that the scheduler has not seen yet
        self.due = -inf  # nothing here changes before this time, unless a request arrives
        self.load = 0  # unfinished requests
        self.finished = 0
        self.backlog = 0  # prompt tokens of those that have no first token yet
        self.runs = array("d")  # flat entries of `records.RUN`
        self.stalls = array("d")  # flat entries of `records.STALL`
        self._workload, self._deployment, self._records, self._ended = workload, deployment, records, ended
        # Only the driver knows output lengths: these are the decode steps at which stop tokens come.
        self._stops: list[tuple[int, int, Request]] = []
        self._stop_of: dict[Request, tuple[int, int, Request]] = {}
        self._paused_at: float | None = None  # since when no stream has flowed, if that is so
        self._stalled_since: dict[Request, float] = {}  # for streams whose last token came at another time
        self._loop = self._run()
        next(self._loop)

    def submit(self, index: int) -> None:
        self.inbox.append(index)
        self.load += 1
        self.backlog += self._workload.input_tokens.item(index)
        self.due = -inf

    def advance(self, time: float) -> None:
        """Run the steps that end before `time`. Every request that arrives before it must have been submitted."""
        self.due = self._loop.send(time)

    def _run(self) -> Generator[float, float, None]:
        scheduler, inbox, arrival, stops = self.scheduler, self.inbox, self._records.arrival, self._stops
        decoders, times, lookahead = scheduler.decoders, self._times, self._deployment.async_scheduling
        speculation = self._speculation
        horizon = yield -inf
        now = planned_at = 0.0
        while True:
            if not scheduler.requests:
                while not inbox or max(now, arrival[inbox[0]]) >= horizon:
                    horizon = yield max(now, arrival[inbox[0]]) if inbox else inf
                now = planned_at = max(now, arrival[inbox[0]])
            while inbox and arrival[inbox[0]] <= planned_at:
                self._add(inbox.popleft())
            plan = scheduler.schedule()
            streams, tokens = plan.decodes, plan.decodes + scheduler.settings.max_num_batched_tokens - plan.budget
            if plan.preempted or self._paused_at is not None or not streams:
                streams = self._note_stalls(plan, now)
            if plan.prefills:
                first, slope, steps = times.seconds(plan.decodes, plan.context, plan.longest, plan.chunks()), 0.0, 1
            elif plan.decodes:
                first, slope, steps = times.decode_series(plan.decodes, plan.context, plan.longest)
                steady = min(plan.repeats, stops[0][0] - decoders.steps) if streams else 1
                steps = min(steps, speculation.steps_for(steady) if speculation else steady)
            else:
                first, slope, steps = 0.0, 0.0, 1
            while True:
                if steps > 1 and inbox:
                    steps = min(steps, _steps_to_pass(arrival[inbox[0]] - now, first, slope) + lookahead)
                end = now + steps * (first + slope * (steps - 1) / 2)
                if end < horizon:
                    break
                horizon = yield end
            free = scheduler.pool.free - (decoders.blocks_for_repeats(steps - 1) if steps > 1 else 0)
            self.runs.fromlist([now, first, slope, steps, streams, tokens, len(scheduler.running), free])
            if speculation:
                self._verify(speculation, plan, steps, now, end)
            elif plan.prefills or self._paused_at is not None or (stops and stops[0][0] == decoders.steps + steps):
                self._emit(plan, steps, now, end)
            else:
                scheduler.update(plan, (), steps)
            planned_at = (end - first - slope * (steps - 1) if steps > 1 else now) if lookahead else end
            now = end

    def _add(self, index: int) -> None:
        workload = self._workload
        priority = 0 if workload.priorities is None else workload.priorities.item(index)
        prompt = workload.prompt(index)
        state_blocks = self._deployment.state_blocks(prompt.length + workload.output_tokens.item(index))
        # A policy that aims at a deadline must leave room for the server's own time.
        arrival = self._records.arrival[index] - self._deployment.step_model.server_seconds(prompt.length)
        self.scheduler.add(index, prompt, None, priority, arrival, state_blocks)

    def _note_stalls(self, plan: Plan, now: float) -> int:
        """Remember the last token of each stream that stops flowing. Return how many flow on undisturbed."""
        for request in plan.preempted:
            self._records.preemptions[request.id] += 1
            if self._forget_stop(request):
                self._stalled_since.setdefault(request, now if self._paused_at is None else self._paused_at)
        if not plan.decodes and self._stops and self._paused_at is None:
            self._paused_at = now
        return plan.decodes if self._paused_at is None else 0

    def _resume(self, paused_at: float, now: float) -> None:
        """Every stream gets a token after a pause."""
        newcomers = [request for request in self._stalled_since if request in self._stop_of]
        for request in newcomers:
            self.stalls.fromlist([now - self._stalled_since.pop(request), 1])
        if others := len(self._stop_of) - len(newcomers):
            self.stalls.fromlist([now - paused_at, others])
        self._paused_at = None

    def _verify(self, speculation: Speculation, plan: Plan, steps: int, start: float, end: float) -> None:
        """Commit a plan, and then the drafts that it accepted."""
        accepted, decoders = speculation.accepted(steps) if plan.decodes else 0, self.scheduler.decoders
        self._emit(plan, steps, start, end, unearned=accepted)
        speculation.accepting = True
        while accepted and decoders.count:
            plan = self.scheduler.schedule()
            self._note_stalls(plan, end)
            steps = min(accepted, plan.repeats, self._stops[0][0] - decoders.steps) if plan.decodes else 1
            self._emit(plan, steps, end, end)
            accepted -= steps
        speculation.accepting = False

    def _emit(self, plan: Plan, steps: int, start: float, end: float, unearned: int = 0) -> None:
        """Commit a plan in which some request starts, resumes or ends.

        One that starts to decode will get the `unearned` tokens that the others drafted, so it stops that much later.
        """
        records, stops, server_seconds = self._records, self._stops, self._deployment.step_model.server_seconds
        decoded = self.scheduler.decoders.steps + (steps if plan.decodes else 0)
        if self._paused_at is not None and plan.decodes:
            self._resume(self._paused_at, end)
        stopped = []
        while stops and stops[0][0] == decoded:
            stopped.append(self._stop_of.pop(stops.pop(0)[2])[2])
        for request in plan.admitted:
            if not request.preemptions:
                records.scheduled[request.id], records.cached_tokens[request.id] = start, request.computed
        for request, tokens in plan.prefills.items():
            if request.computed + tokens < request.known:
                continue
            emitted = request.known - request.prompt.length
            if emitted:
                self.stalls.fromlist([end - self._stalled_since.pop(request), 1])
            else:
                records.first_token[request.id] = end + server_seconds(request.prompt.length)
                self.backlog -= request.prompt.length
            if (left := self._workload.output_tokens.item(request.id) - emitted - 1) > 0:
                self._stop_of[request] = stop = (decoded + unearned + left, request.admission, request)
                insort(stops, stop)
                if self._paused_at is not None:
                    self._stalled_since[request] = end
            else:
                stopped.append(request)
        for request in self.scheduler.update(plan, stopped, steps):
            records.end[request.id] = end + server_seconds(request.prompt.length)
            self.load -= 1
            self.finished += 1
            if self._speculation:  # unearned tokens can bring it to the end of the context before its stop
                self._forget_stop(request)
            if self._ended:
                self._ended(request.id)

    def _forget_stop(self, request: Request) -> bool:
        """Whether it had one."""
        if stop := self._stop_of.pop(request, None):
            del self._stops[bisect_left(self._stops, stop[:2])]
        return stop is not None


def _steps_to_pass(seconds: float, first: float, slope: float) -> int:
    """The fewest steps, each `slope` longer than the last, that take this long."""
    if seconds <= 0:
        return 0
    base = first - slope / 2
    return ceil(2 * seconds / (base + sqrt(base * base + 2 * slope * seconds)))
