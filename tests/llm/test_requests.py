"""The JSON in a reply, as models really write it."""

import json

import pytest
from hypothesis import given, strategies

from bethink import Completion, LLMError
from bethink.llm.requests import json_object

WANTED = {"answer": 'Ana\'s "cat", }', "sure": True, "lines": [1, -2.5e-3]}
TEXT = json.dumps(WANTED)


def read(text):
    return json_object(Completion(text), ["answer", "sure"])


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
    ],
    ids=range(11),
)
def test_what_a_model_meant_as_the_object_is_read(text):
    assert read(text) == WANTED


def test_text_that_quotes_the_end_of_reasoning_is_only_text():
    assert read('```\n{"answer": "end with </think>"}\n```') == {"answer": "end with </think>"}


@pytest.mark.parametrize(
    "text",
    [TEXT[:-1], '{"answer": 1 2}', '<think>{"answer": "a draft"}</think>Hm.', '{"answer":' * 5000],
    ids=range(4),
)
def test_nothing_is_made_up_for_a_reply_that_is_broken(text):
    with pytest.raises(LLMError, match="not the JSON"):
        read(text)


@given(strategies.text() | strategies.integers() | strategies.floats(allow_nan=False))
def test_valid_json_is_never_altered(value):
    assert read(json.dumps({"answer": value}, ensure_ascii=False)) == {"answer": value}
