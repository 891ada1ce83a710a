import json

import openai
import pytest
import transformers
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tickpack.llm.engine import Engine
from tickpack.llm.engine.server.requests import ChatBody, CompletionBody
from tickpack.llm.scheduler.policies import Priority

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client, of /v1/completions
HELLO = [{"role": "user", "content": "hello"}]
GREEDY = {"model": "tiny", "temperature": 0, "extra_body": {"ignore_eos": True}}


def openai_client(client, api_key="none"):
    return openai.OpenAI(base_url=f"{client.base_url}/v1", api_key=api_key, max_retries=0, http_client=client)


def test_completions_through_the_openai_client(engine, serve):
    (expected,) = engine.generate(["a" * 20], max_tokens=60, temperature=0, ignore_eos=True)
    client = openai_client(serve(engine))
    assert [model.id for model in client.models.list()] == [client.models.retrieve("tiny").id] == ["tiny"]

    for prompt in ("a" * 20, engine.tokenizer.encode("a" * 20)):
        reply = client.completions.create(prompt=prompt, max_tokens=60, **GREEDY)
        assert (reply.choices[0].text, reply.choices[0].finish_reason) == (expected.text, "length")
        assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (20, 60, 80)
        assert reply.usage.prompt_tokens_details.cached_tokens == 16
    assert client.completions.create(prompt="a", **GREEDY).usage.completion_tokens == 16

    stop = next(letter for letter in expected.text[10:] if letter.isascii())
    chunks = list(client.completions.create(prompt="a" * 20, max_tokens=60, stop=stop, stream=True, **GREEDY))
    assert "".join(chunk.choices[0].text for chunk in chunks) == expected.text.partition(stop)[0]
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]


def test_several_prompts_and_choices(engine, serve):
    client = openai_client(serve(engine))
    options = {"model": "tiny", "n": 2, "seed": 1, "top_p": 0.9, "extra_body": {"ignore_eos": True}}
    reply = client.completions.create(prompt=["ab", "cde"], **options)
    texts = [choice.text for choice in reply.choices]
    assert [choice.index for choice in reply.choices] == [0, 1, 2, 3]
    assert (len(set(texts)), reply.usage.prompt_tokens, reply.usage.completion_tokens) == (4, 5, 64)
    assert [choice.text for choice in client.completions.create(prompt="cde", **options).choices] == texts[2:]


def test_chat_through_the_openai_client(engine, serve, tiny, oracle):
    tokenizer = transformers.AutoTokenizer.from_pretrained(tiny)
    prompt = tokenizer.apply_chat_template(HELLO, add_generation_prompt=True)["input_ids"]
    expected = tokenizer.decode(oracle(tiny, prompt, 8), skip_special_tokens=True)
    create = openai_client(serve(engine)).chat.completions.create
    reply = create(messages=HELLO, max_tokens=8, **GREEDY)
    assert (reply.choices[0].message.content, reply.usage.prompt_tokens) == (expected, len(prompt))
    follow_up = [*HELLO, reply.choices[0].message.model_dump(), *HELLO]
    assert create(messages=follow_up, max_tokens=1, **GREEDY).usage.prompt_tokens > 2 * len(prompt)

    parts = [{"role": "user", "content": [{"type": "text", "text": "hello"}]}]
    options = {"include_usage": True, "continuous_usage_stats": True}
    *chunks, last = create(messages=parts, max_completion_tokens=8, stream=True, stream_options=options, **GREEDY)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == expected
    assert [chunk.choices[0].delta.role for chunk in chunks] == ["assistant"] + [None] * 7
    assert [chunk.usage.completion_tokens for chunk in chunks] == list(range(1, 9))
    assert (last.choices, last.usage.completion_tokens) == ([], 8)


def test_values_that_ask_for_nothing_are_accepted(engine, serve):
    habits = {"logprobs": None, "stop": None, "best_of": 1, "echo": False, "logit_bias": {}, "repetition_penalty": 1.0}
    assert serve(engine).post("/v1/completions", json={"prompt": "a", **habits}).status_code == 200


NEUTRAL = {
    **{"store": False, "metadata": {"team": "a"}, "tools": [], "functions": [], "tool_choice": "auto"},
    **{"function_call": "none", "parallel_tool_calls": False, "modalities": ["text"], "top_logprobs": 0},
    **{"service_tier": "auto", "prompt_cache_key": "a", "safety_identifier": "a", "verbosity": "medium"},
    **{"prompt_cache_retention": "in_memory", "prompt_cache_options": {"mode": "implicit"}, "user": "a"},
    **{"stream_options": {"include_usage": False, "include_obfuscation": False}},
}


def test_labels_and_neutral_values_leave_a_chat_as_it_was(engine, serve):
    create = openai_client(serve(engine)).chat.completions.create
    plain = create(messages=[*HELLO, {"role": "assistant", "content": "no"}, *HELLO], max_tokens=4, **GREEDY)
    for said in ({"content": "no"}, {"refusal": "no"}, {"content": [{"type": "refusal", "refusal": "no"}]}):
        earlier = {"role": "assistant", "content": None, "annotations": [], "tool_calls": [], "audio": None} | said
        reply = create(messages=[HELLO[0] | {"name": "ann"}, earlier, *HELLO], max_tokens=4, **NEUTRAL, **GREEDY)
        assert (reply.choices, reply.usage.prompt_tokens) == (plain.choices, plain.usage.prompt_tokens)


def test_the_template_gets_its_variables(engine, serve):
    client = serve(engine)
    changes = [{}, {"chat_template_kwargs": {"preamble": "<s>"}}, {"reasoning_effort": "none"}]
    replies = [client.post("/v1/chat/completions", json={"messages": HELLO, "max_tokens": 1} | c) for c in changes]
    plain, *longer = [reply.json()["usage"]["prompt_tokens"] for reply in replies]
    assert longer == [plain + len("<s>"), plain + len("quick")]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"model": "other"}, "model_not_found"),
        ({"max_tokens": 4096}, "context_length_exceeded"),
        ({"messages": [{"role": "user", "content": "a" * 99_999}]}, "context_length_exceeded"),
        ({"store": True}, "unsupported_value"),
        ({"web_search_options": {}}, "unsupported_parameter"),
        ({"messages": None}, "missing_required_parameter"),
        ({"n": "two"}, "invalid_type"),
        ({"n": 0}, "invalid_value"),
    ],
)
def test_errors_carry_openais_codes(engine, serve, change, code):
    assert serve(engine).post("/v1/chat/completions", json={"messages": HELLO} | change).json()["error"]["code"] == code


BAD_COMPLETIONS = [
    ({"max_tokens": "ten"}, "max_tokens"),
    ({"max_tokens": "10"}, "max_tokens"),
    ({"max_tokens": True}, "max_tokens"),
    ({"max_tokens": 0}, "max_tokens"),
    ({"max_tokens": 4096}, "prompt"),
    ({"temperature": -1}, "temperature"),
    ({"temperature": float("nan")}, "temperature"),
    ({"top_p": 0}, "top_p"),
    ({"seed": 2**64}, "seed"),
    ({"stop": [""]}, "stop.0"),
    ({"n": 0}, "n"),
    ({"n": 100, "prompt": ["a", "b"]}, None),
    ({"echo": True}, "echo"),
    ({"logprobs": 0}, "logprobs"),
    ({"logit_bias": {"5": 1}}, "logit_bias"),
    ({"suffix": "x"}, "suffix"),
    ({"priority": 1}, "priority"),
    ({"stream_options": {"include_usage": True}}, None),
    *[({"prompt": prompt}, "prompt") for prompt in (None, "", [], [258], [-1], [True], [1, "a"], [[]], "a" * 99_999)],
]
BAD_CHATS = [
    ({"messages": []}, "messages"),
    ({"messages": [{"role": "tool", "content": "a"}]}, "messages.0.role"),
    ({"messages": [{"role": "user"}]}, "messages.0.content"),
    ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "messages.0.content.0.type"),
    ({"messages": [{"role": "assistant", "content": "the template refuses this"}]}, "messages"),
    ({"messages": [{"role": "user", "content": "a" * 5000}]}, "messages"),
    ({"tools": [{"type": "function"}]}, "tools"),
    ({"response_format": {"type": "json_object"}}, "response_format"),
    ({"tool_choice": "required"}, "tool_choice"),
    ({"reasoning_effort": "high"}, "reasoning_effort"),
    ({"messages": [{"role": "assistant", "content": "", "tool_calls": [{}]}, *HELLO]}, "messages.0.tool_calls"),
    ({"chat_template_kwargs": {"chat_template": "mine"}}, "chat_template_kwargs.chat_template"),
    ({"chat_template_kwargs": {"tokenize": True}}, "chat_template_kwargs.tokenize"),
    ({"max_tokens": 1, "max_completion_tokens": 2}, None),
]


def test_a_bad_field_gets_a_400_that_names_it(engine, serve):
    client = serve(engine)
    cases = [("/v1/completions", json.dumps({"prompt": "a"} | change), field) for change, field in BAD_COMPLETIONS]
    cases += [("/v1/chat/completions", json.dumps({"messages": HELLO} | change), field) for change, field in BAD_CHATS]
    cases += [
        ("/v1/completions", text, None) for text in ("", "{", "[]", b"\xff", "[" * 99_999, '{"prompt":"\\ud800"}')
    ]
    for path, content, field in cases:
        reply = client.post(path, content=content)
        error = reply.json()["error"]
        assert (reply.status_code, error["type"], error["param"]) == (400, "invalid_request_error", field), content[:99]
    assert engine.steps == 0


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | st.sampled_from([1, 2, 0.5, HELLO]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["role", "content", "type"]), inner),
    max_leaves=4,
)


@pytest.mark.parametrize(
    ("path", "kind", "body"),
    [("/v1/completions", CompletionBody, {"prompt": "a"}), ("/v1/chat/completions", ChatBody, {"messages": HELLO})],
)
def test_no_body_gets_a_500(tiny, serve, path, kind, body):
    client = serve(Engine(tiny, policy=Priority(), max_model_len=32, num_blocks=64))

    @settings(max_examples=100, suppress_health_check=list(HealthCheck))
    @given(st.dictionaries(st.sampled_from(sorted(kind.model_fields.keys() - {"model"})), VALUES, max_size=2))
    def check(change):
        assert client.post(path, content=json.dumps(body | change)).status_code in (200, 400)

    check()


def test_unknown_models_paths_and_methods(engine, serve):
    client = serve(engine)
    replies = [
        client.post("/v1/completions", json={"prompt": "a", "model": "other"}),
        client.get("/v1/models/other"),
        client.get("/v1/embeddings"),
        client.get("/v1/completions"),
    ]
    assert [reply.status_code for reply in replies] == [404, 404, 404, 405]
    assert all(reply.json()["error"]["message"] for reply in replies)


def test_an_api_key_guards_all_but_health(engine, serve):
    client = serve(engine, api_key="secret")
    assert [client.get(path).status_code for path in ("/health", "/metrics", "/v1/models")] == [200, 401, 401]
    with pytest.raises(openai.AuthenticationError):
        openai_client(client, "wrong").completions.create(prompt="a", **GREEDY)
    assert openai_client(client, "secret").completions.create(prompt="a", **GREEDY).choices


def test_without_a_key_web_pages_cannot_call(engine, serve):
    client = serve(engine)
    headers = [
        {"Host": "localhost:1"},
        {"Host": "example.invalid"},
        {"Origin": "http://example.invalid"},
        {"Host": "["},
    ]
    assert [client.get("/v1/models", headers=each).status_code for each in headers[:3]] == [200, 403, 403]
    assert client.get("/v1/models", headers=headers[3]).status_code != 500
