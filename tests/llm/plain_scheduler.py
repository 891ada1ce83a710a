"""vLLM's rules restated block by block and request by request, as an independent check on the real scheduler."""

from dataclasses import dataclass, field


@dataclass(eq=False)
class Job:
    id: int
    tokens: list
    limit: int
    priority: int
    computed: int = 0
    blocks: list = field(default_factory=list)


class PlainScheduler:
    def __init__(self, settings):
        self.settings = settings
        self.free = list(range(1, settings.num_blocks))
        self.holders = dict.fromkeys(self.free, 0)
        self.content = {}  # block -> all the tokens up to its end, oldest first
        self.waiting, self.running = [], []

    def step(self):
        """Return the scheduled tokens, the cache hits of the admitted, and the preempted and finished ids."""
        scheduled, preempted = {}, set()
        for job in list(self.running):
            count = self.chunk(job, job.computed, scheduled)
            while job in self.running and not self.grow(job, job.computed + count):
                victim = max(self.running, key=rank)
                self.release(victim)
                self.waiting.append(victim)
                preempted.add(victim.id)
                scheduled.pop(victim, None)
            if job in self.running and count:
                scheduled[job] = count
        for job, count in scheduled.items():
            self.publish(job, job.computed + count)
        hits = {} if preempted else self.admit(scheduled)
        finished = []
        for job, count in scheduled.items():
            job.computed += count
            if job.computed == len(job.tokens):
                job.tokens.append(("output", job.id))
                if len(job.tokens) == job.limit:
                    self.release(job)
                    finished.append(job.id)
        return {job.id: count for job, count in scheduled.items()}, hits, preempted, finished

    def admit(self, scheduled):
        settings, size, admitted = self.settings, self.settings.block_size, {}
        for job in sorted(self.waiting, key=rank):
            hits = []
            for end in range(size, len(job.tokens), size):
                copies = [block for block, tokens in self.content.items() if tokens == job.tokens[:end]]
                if not copies:
                    break
                hits.append(copies[0])
            count = self.chunk(job, len(hits) * size, scheduled)
            room = len(job.tokens) if settings.scheduler_reserve_full_isl else len(hits) * size + count
            needed = -(-room // size) - sum(block not in self.free for block in hits)
            needed += int(settings.watermark * settings.num_blocks) if self.running else 0
            if not count or len(self.running) == settings.max_num_seqs or needed > len(self.free):
                break
            self.free = [block for block in self.free if block not in hits]
            for block in hits:
                self.holders[block] += 1
            job.blocks, job.computed = list(hits), len(hits) * size
            self.grow(job, job.computed + count)
            self.publish(job, job.computed + count)
            self.waiting.remove(job)
            self.running.append(job)
            scheduled[job], admitted[job.id] = count, job.computed
        return admitted

    def chunk(self, job, computed, scheduled):
        threshold = self.settings.long_prefill_token_threshold if len(self.waiting + self.running) > 1 else 0
        left = self.settings.max_num_batched_tokens - sum(scheduled.values())
        return min(len(job.tokens) - computed, threshold or left, left)

    def grow(self, job, tokens):
        count = -(-tokens // self.settings.block_size) - len(job.blocks)
        if count > len(self.free):
            return False
        for _ in range(count):
            job.blocks.append(self.free.pop(0))
            self.content.pop(job.blocks[-1], None)
            self.holders[job.blocks[-1]] = 1
        return True

    def publish(self, job, tokens):
        size = self.settings.block_size
        for index in range(tokens // size if self.settings.enable_prefix_caching else 0):
            self.content.setdefault(job.blocks[index], job.tokens[: (index + 1) * size])

    def release(self, job):
        for block in reversed(job.blocks):
            self.holders[block] -= 1
            if not self.holders[block]:
                self.free.insert(len(self.free) if block in self.content else 0, block)
        job.blocks, job.computed = [], 0
        self.running.remove(job)


def rank(job):
    return job.priority, job.id
