import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from tickpack.llm.engine.text import TextStream, Tokenizer

TEXT = st.text("ab \né漢🙂", max_size=16)


@pytest.fixture(scope="module", params=["bytes", "sentencepiece"])
def tokenizer(request, tiny):
    if request.param == "bytes":
        return Tokenizer(transformers.AutoTokenizer.from_pretrained(tiny), 4096)
    tokens = ["<unk>", "<s>", "</s>", "▁", "a", "b", "▁a", "ab", *(f"<0x{byte:02X}>" for byte in range(256))]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    return Tokenizer(transformers.LlamaTokenizer(vocab=vocabulary, merges=[("▁", "a"), ("a", "b")]), 4096)


def stream_all(stream, tokens):
    text = ""
    for count, token in enumerate(tokens, 1):
        text += stream.push([token], last=count == len(tokens))
        if stream.stopped:
            break
    return text


@given(TEXT, TEXT)
def test_the_stream_continues_the_prompt(tokenizer, prompt, output):
    given_tokens, tokens = tokenizer.encode(f"b{prompt}\n"), tokenizer.encode(f"b{prompt}\n{output}")
    assert stream_all(TextStream(tokenizer, given_tokens, []), tokens[len(given_tokens) :]) == output


@given(TEXT, st.lists(st.text("ab é", min_size=1, max_size=3), max_size=3))
def test_the_text_ends_before_the_first_stop_string_to_be_completed(tokenizer, output, stops):
    given_tokens, tokens = tokenizer.encode("b漢漢"), tokenizer.encode(f"b漢漢{output}")
    ended = (
        end - max(len(stop) for stop in stops if output[:end].endswith(stop))
        for end in range(len(output) + 1)
        if output[:end].endswith(tuple(stops))
    )
    stream = TextStream(tokenizer, given_tokens, stops)
    assert stream_all(stream, tokens[len(given_tokens) :]) == output[: next(ended, None)]
    assert stream.stopped == any(stop in output for stop in stops)


def test_half_a_character_at_the_end_is_shown(tokenizer):
    given_tokens, tokens = tokenizer.encode("b"), tokenizer.encode("b aé")
    assert stream_all(TextStream(tokenizer, given_tokens, []), tokens[len(given_tokens) : -1]) == " a\ufffd"


TURNS = "{% for message in messages %}<s><turn>{{ message.content }}</s>{% endfor %}"


@pytest.fixture(scope="module")
def chatting(tiny):
    source = transformers.AutoTokenizer.from_pretrained(tiny, chat_template=TURNS)
    source.add_tokens(["<turn>", "<think>"])  # neither is flagged as special
    return source, Tokenizer(source, 4096)


@given(st.lists(st.sampled_from(["<s>", "</s>", "<turn>", "<", "s>", "a ", "\ue000"]), max_size=6).map("".join))
def test_a_control_tokens_name_in_a_message_stays_text(chatting, content):
    source, tokenizer = chatting
    start, turn, end = source.convert_tokens_to_ids(["<s>", "<turn>", "</s>"])
    spelled = [token for letter in content for token in source.encode(letter, add_special_tokens=False)]
    assert tokenizer.encode_chat([{"role": "user", "content": content}]) == [start, turn, *spelled, end]


def test_other_added_tokens_and_plain_prompts_are_read_as_transformers_does(chatting):
    source, tokenizer = chatting
    assert source.convert_tokens_to_ids("<think>") in tokenizer.encode_chat([{"role": "user", "content": "<s><think>"}])
    assert tokenizer.encode("<s>a</s>") == source.encode("<s>a</s>")
