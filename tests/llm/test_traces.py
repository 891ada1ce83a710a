import gzip

import pytest

from tickpack.common.errors import TickpackError
from tickpack.llm.sim import read_trace

SAME_TRACE = [
    "TIMESTAMP,ContextTokens,GeneratedTokens\n2023-11-16 18:15:48.0000000,30,3\n2023-11-16 18:15:46.5000000,20,2\n",
    '{"timestamp": 1500, "input_length": 30, "output_length": 3}\n'
    '{"timestamp": 0, "input_length": 20, "output_length": 2}',
    "arrived_at,num_prefill_tokens,num_decode_tokens\n11.5,30,3\n10,20,2\n",
    "Timestamp,Model,Request tokens,Response tokens,Total tokens\n6.5,a,30,3,33\n5,b,20,2,22\n",
    "\ufeffMy trace\r\n\r\nArrival (ms);Prompt Tokens;Completion Tokens\r\n1500,0;30;3\r\n;;\r\n0,0;20;2\r\n",
    "timestamp,input_length,output_length\n1700000001.5,30,3\n1700000000,20,2\n",
    "osl\tisl\tts\n3\t30\t1700000001500\n2\t20\t1700000000000\n",
]


def read(tmp_path, text, **options):
    (tmp_path / "trace").write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_trace(tmp_path / "trace", **options)


@pytest.mark.parametrize("text", [*SAME_TRACE, gzip.compress(SAME_TRACE[1].encode(), mtime=0)], ids=range(8))
def test_usual_layouts_give_the_same_trace(tmp_path, text):
    trace = read(tmp_path, text)
    assert [trace.arrivals.tolist(), trace.input_tokens.tolist(), trace.output_tokens.tolist()] == [
        [1.5, 0],
        [30, 20],
        [3, 2],
    ]


@pytest.mark.parametrize("row", ["2,0,5", "2,10,", "2,ten,5", "2,10.5,5", ",10,5", "soon,10,5", "2,-1,5", "1e30,10,5"])
def test_a_bad_row_is_named_by_its_line(tmp_path, row):
    with pytest.raises(TickpackError, match="line 4"):
        read(tmp_path, f"time,input_len,output_len\n0,10,5\n1,10,5\n{row}\n3,10,5\n")


def test_mooncakes_names_with_what_look_like_seconds_need_a_unit(tmp_path):
    text = "timestamp,input_length,output_length\n0,10,5\n0.25,10,5\n41.5,10,5\n"
    with pytest.raises(TickpackError, match="seconds or milliseconds: give --time-unit"):
        read(tmp_path, text)
    assert read(tmp_path, text, time_unit="s").arrivals.tolist() == [0, 0.25, 41.5]


@pytest.mark.parametrize(
    "other",
    ["arrival_rate", "end_timestamp", "time_to_first_token", "request_count", "context_length", "output_tokens_per_s"],
)
def test_a_column_with_a_like_name_is_not_taken(tmp_path, other):
    trace = read(tmp_path, f"{other},sent_at,prompt,osl\n7,0,10,5\n7,2,20,6\n")
    assert [trace.arrivals[1], trace.input_tokens[1], trace.output_tokens[1]] == [2, 20, 6]


@pytest.mark.parametrize(
    ("name", "seconds"),
    [("arrival_min", 120), ("Time (hours)", 7200), ("time (µs)", 2e-6), ("time_msec", 2e-3), ("msTimestamp", 2e-3)],
)
def test_a_unit_in_the_name_is_used(tmp_path, name, seconds):
    assert read(tmp_path, f"{name},isl,osl\n0,10,5\n2,20,6\n").arrivals.tolist() == [0, seconds]


@pytest.mark.parametrize(
    ("name", "times", "cause"),
    [
        ("inter_arrival_time", (1, 1), "no column for the arrival time"),
        ("timestamp", (45246.76095, 45246.76199), "a spreadsheet's dates"),
        ("timestamp", (20240131235959, 20240201000000), "no Unix time"),
    ],
)
def test_times_that_would_be_misread_are_refused(tmp_path, name, times, cause):
    with pytest.raises(TickpackError, match=cause):
        read(tmp_path, f"{name},isl,osl\n{times[0]},10,5\n{times[1]},20,6\n")


def test_unknown_columns_can_be_named(tmp_path):
    with pytest.raises(TickpackError, match="--columns"):
        read(tmp_path, "a,b,c\n0,2,3\n500,5,6\n")
    assert read(tmp_path, "a,b,c\n0,2,3\n500,5,6\n", columns="abc", time_unit="ms").arrivals.tolist() == [0, 0.5]


def test_hashes_are_shared_only_as_a_prefix_and_must_fit_the_prompt(tmp_path):
    rows = [[1, 2, 3], [1, 2, 4], [9, 2, 3]]
    text = "\n".join(f'{{"timestamp": 0, "input_length": 40, "output_length": 1, "hash_ids": {row}}}' for row in rows)
    trace = read(tmp_path, text, block_size=16)
    assert [trace.prompt(index).shared_tokens for index in range(3)] == [32, 32, 0]
    with pytest.raises(TickpackError, match=r"line 1.*--trace-block-size"):
        read(tmp_path, text)


def test_a_comma_in_a_count_of_tokens_marks_thousands(tmp_path):
    trace = read(tmp_path, 'time,input_len,output_len\n0,"1,313",5\n1,20,5\n')
    assert trace.input_tokens.tolist() == [1313, 20]


def test_json_lines_may_start_with_a_comment(tmp_path):
    assert read(tmp_path, "// exported on Monday\n" + SAME_TRACE[1]).input_tokens.tolist() == [30, 20]
