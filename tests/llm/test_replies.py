"""Test the parsing of JSON replies, as models really write them."""

import json
import time

import pytest
from hypothesis import given, strategies

from bethink import Completion, LLMError
from bethink.llm.replies import parse_json_reply

WANTED = {"answer": 'Ana\'s "cat", }', "sure": True, "lines": [1, -2.5e-3]}
TEXT = json.dumps(WANTED)


def parse(text):
    return parse_json_reply(Completion(text), ["answer", "sure"])


@pytest.mark.parametrize(
    "text",
    [
        f"Here's the JSON:\n```json\n{TEXT}\n```\nThat's all.",
        repr(WANTED),
        TEXT.replace("]}", ",],\n}"),
        TEXT.replace("{", "{ // it's short\n"),
        TEXT.replace("answer", "Answer"),
        json.dumps({"response": WANTED}),
        f"[{TEXT}]",
        TEXT.replace(', "sure"', '}\n{"sure"'),
        f'{{"answer": "a draft"}} No: {TEXT}',
        f'Perhaps {{"sure": false, "draft": 1}}</think>{TEXT}',
        "<think>" + '{"a" ' * 300 + f"</think>{TEXT}",
        TEXT.replace(', "sure"', '\n"sure"'),
    ],
    ids=range(12),
)
def test_what_a_model_meant_as_the_object_is_read(text):
    assert parse(text) == WANTED


def test_text_that_quotes_the_end_of_reasoning_is_only_text():
    assert parse('```\n{"answer": "end with </think>"}\n```') == {"answer": "end with </think>"}


@pytest.mark.parametrize(
    "text",
    [
        TEXT[:-1],
        '{"answer": "Lis',
        '{"answer": 1 2}',
        '{"answer": 1,000}',
        '{"answer": "he said "hi" to me"}',
        '{"answer": <your answer>}',
        '{"answer": }',
        '{"answer" is the key that I need}',
        'The keys are {"answer", "sure"}.',
        '<think>{"answer": "a draft"}</think>Hm.',
        '{"answer":' * 5000,
    ],
    ids=range(11),
)
def test_nothing_is_made_up_for_a_reply_that_is_broken(text):
    with pytest.raises(LLMError, match="not the JSON"):
        parse(text)


@given(strategies.text() | strategies.integers() | strategies.floats(allow_nan=False))
def test_valid_json_is_never_altered(value):
    assert parse(json.dumps({"answer": value}, ensure_ascii=False)) == {"answer": value}


@pytest.mark.parametrize(
    "value", ["😀 a/b\f", " padded \n", '```json\n{"a": 1}\n```', '"cat", }', ""]
)
def test_a_repair_alters_no_string(value):
    assert parse(f'{{"answer": {json.dumps(value)},}}') == {"answer": value}


@pytest.mark.parametrize(
    "make_text",
    [
        lambda: '{"answer":' + "[" * 4_000_000,
        lambda: '{"answer":' + "{" * 20_000 + "}" * 20_001,
        lambda: '{"answer":[' + "{]" * 20_000 + "]}",
        lambda: ('{"answer":[' + "{{}}" * 490 + "]}") * 40,
        lambda: '{"answer":' + "(" * 90_000 + "}",
        lambda: '{"answer":' + '\\"' * 45_000,
        lambda: '{"answer" </think>' * 200_000,
        lambda: '{"a": 1,}' * 400_000,
    ],
    ids=[
        "brackets",
        "braces",
        "mismatched",
        "keyless",
        "parentheses",
        "quotes",
        "reasoning",
        "objects",
    ],
)
def test_a_hostile_reply_is_rejected_in_bounded_time(make_text):
    text, started = make_text(), time.process_time()
    with pytest.raises(LLMError, match="not the JSON"):
        parse(text)
    assert time.process_time() - started < 20
