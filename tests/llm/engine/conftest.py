import functools
import threading
from contextlib import ExitStack, contextmanager

import httpx
import pytest
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from tickpack.llm.engine import Engine
from tickpack.llm.engine.server.serving import Server, reserve_port

torch.set_num_threads(1)  # its threads spin, which is very slow beside another test process

CHAT_TEMPLATE = (
    "{% if messages[-1].role == 'assistant' %}{{ raise_exception('the user speaks last') }}{% endif %}"
    "{{ preamble }}{% if enable_thinking is false %}quick{% endif %}"
    "{% for message in messages %}<s>{{ message.role }}: {{ message.content }}</s>{% endfor %}<s>assistant:"
)
# No size is a whole number of SIMD vectors or tiles.
SIZES = {
    "vocab_size": 258,
    "hidden_size": 72,
    "intermediate_size": 106,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "eos_token_id": 1,
}


def byte_tokenizer():
    tokens = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    backend = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>", chat_template=CHAT_TEMPLATE
    )


@pytest.fixture(scope="session")
def save_model(tmp_path_factory):
    """Save a tiny random model, and return its folder."""

    def save(family="llama", dtype=torch.float32, **config):
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(
            transformers.AutoConfig.for_model(family, **SIZES | config)
        )
        for name, weight in model.named_parameters():  # by default, biases are 0 and norms 1, which would hide faults
            torch.nn.init.normal_(weight, mean=float("norm" in name), std=0.2)
        folder = tmp_path_factory.mktemp(family)
        model.to(dtype).save_pretrained(folder)
        byte_tokenizer().save_pretrained(folder)
        return folder

    return save


@pytest.fixture(scope="session")
def tiny(save_model):
    return save_model()


@pytest.fixture
def engine(tiny):
    return Engine(tiny, num_blocks=1024)


@pytest.fixture(scope="session")
def oracle():
    """The tokens of transformers' greedy `generate`, in float32."""
    load = functools.cache(lambda source: transformers.AutoModelForCausalLM.from_pretrained(source, dtype="float32"))

    def generate(source, prompt, max_tokens, **options):
        ids = torch.tensor([prompt])
        options |= {"attention_mask": torch.ones_like(ids), "do_sample": False, "max_new_tokens": max_tokens}
        return load(source).generate(ids, **options)[0, len(prompt) :].tolist()

    return generate


@pytest.fixture
def serve():
    """Serve an engine on a free loopback port until the test ends, and return a client."""

    @contextmanager
    def serving(engine, api_key=None, max_queue=1024):
        with reserve_port("127.0.0.1", 0, api_key) as listener:
            server = Server(engine, listener, "tiny", api_key, max_queue)
            thread = threading.Thread(target=server.run, daemon=True)
            thread.start()
            with httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client:
                yield client
            server.drain()
            thread.join(60)
            assert not thread.is_alive()

    with ExitStack() as stack:
        yield lambda engine, **options: stack.enter_context(serving(engine, **options))
