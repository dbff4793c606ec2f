import json
import sys
from functools import partial

import pytest
from evaluation.staged import lines, longmemeval, model, output_line, saved

from bethink import InputError
from bethink.evaluation import files


@pytest.fixture
def round_of(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    return partial(run, llm="openai:small", judge="openai:org/big:8b", batch=True)


@pytest.fixture
def reading(round_of):
    return partial(round_of, arms=["full-context"])


@pytest.fixture
def returned(tmp_path):
    def write(outputs, encoding="utf-8", end="\n"):
        text = "".join(json.dumps(line) + end for line in outputs)
        (tmp_path / "output.jsonl").write_bytes(text.encode(encoding))
        return [tmp_path / "output.jsonl"]

    return write


def asked(outcome):
    return [line for file in outcome.requests for line in lines(file.path)]


def purposes(outcome):
    return {line["custom_id"].split("-")[0] for line in asked(outcome)}


def failed(request, status, message):
    response = {"status_code": status, "body": {"error": {"message": message}}}
    return {"custom_id": request["custom_id"], "response": response, "error": None}


def test_rounds_cover_extraction_answers_and_verdicts_with_no_sdk(
    round_of, returned, run, tmp_path
):
    outcome, rounds = round_of(), []
    while outcome.report is None:
        rounds.append(purposes(outcome))
        for file in outcome.requests:
            assert {line["body"]["model"] for line in lines(file.path)} == {file.model}
        assert len({line["custom_id"] for line in asked(outcome)}) == len(asked(outcome))
        outcome = round_of(replies=returned(map(output_line, reversed(asked(outcome)))))
    assert rounds[:2] == [{"extract", "read"}, {"ask", "judge"}]
    live = run(out=tmp_path / "live").report
    assert [each.judge_accuracy for each in outcome.report.scores] == [
        each.judge_accuracy for each in live.scores
    ]
    assert outcome.report.scores[0].tokens.value == 110
    assert list((tmp_path / "run" / "requests").iterdir()) == []


def test_the_ladder_is_climbed_round_by_round(round_of, returned, file):
    record = longmemeval(sessions=20, question="Which cat fact is dull?")
    for number, session in enumerate(record["haystack_sessions"][1:]):
        session[0]["content"] = " ".join(f"Cat fact {number}x{n} is dull." for n in range(110))
    go = partial(round_of, file=saved(file, record), arms=["bethink"], llm_extraction=False)
    outcome, rounds = go(), 0
    while outcome.report is None:
        (line,) = map(output_line, asked(outcome))
        line["response"]["body"]["choices"][0]["message"]["content"] = '{"verdict": "incomplete"}'
        outcome, rounds = go(replies=returned([line])), rounds + 1
    (scores,) = outcome.report.scores
    assert (rounds, scores.rungs, scores.tokens.value) == (3, {3: 1}, 330)


def test_a_round_without_replies_asks_the_same_even_of_a_fickle_system(round_of, guest):
    options = guest("def recall(self, query, **options): return str(len(seen))")
    assert asked(round_of(**options)) == asked(round_of(**options))


@pytest.mark.parametrize(("limit", "most"), [("MOST_REQUESTS", 2), ("MOST_BYTES", 5000)])
def test_requests_are_split_at_the_limits_of_a_file(reading, monkeypatch, limit, most):
    monkeypatch.setattr(files, limit, most)
    assert [len(lines(file.path)) for file in reading().requests] == [2, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_replies_are_read_as_windows_saves_them(reading, returned, encoding):
    replies = returned(map(output_line, asked(reading())), encoding, "\r\n")
    assert reading(replies=replies).notes == ["New replies: 4."]
    assert reading(replies=replies).notes == ["New replies: 0."]


def test_what_may_yet_succeed_is_asked_again_and_the_rest_is_an_error(reading, returned):
    expired, limited, too_long, missing = asked(reading())
    outputs = [
        {"custom_id": expired["custom_id"], "response": None, "error": {"code": "batch_expired"}},
        failed(limited, 429, "Slow down"),
        failed(too_long, 400, "context_length_exceeded"),
        output_line(missing) | {"custom_id": "stranger"},
    ]
    outcome = reading(replies=returned(outputs))
    assert asked(outcome) == [expired, limited, missing]
    for told in ("batch_expired", "rate limit", "1 failed. The prompt is too long", "1 passed"):
        assert told in " ".join(outcome.notes)
    while outcome.report is None:
        outcome = reading(replies=returned(map(output_line, asked(outcome))))
    assert outcome.report.scores[0].errors == 1


def test_a_reply_outranks_an_error_for_the_same_request(reading, returned):
    first = asked(reading())[0]
    outcome = reading(replies=returned([failed(first, 400, "No"), output_line(first)]))
    assert outcome.notes == ["New replies: 1."]


def test_a_wrong_file_is_refused_whole(reading, returned):
    requests = asked(reading())
    good = output_line(requests[0])
    for outputs, told in [
        (requests, "line 1: this is a request"),
        ([good, {"custom_id": "x"}], "line 2: this is not a batch's output"),
        ([good | {"custom_id": "stranger"}], "answers no request of this run"),
        ([], "answers no request of this run"),
    ]:
        with pytest.raises(InputError, match=told):
            reading(replies=returned(outputs))
    assert asked(reading()) == requests


def test_an_api_is_asked_for_what_a_batch_rejected(reading, returned, run):
    rejected = (failed(each, 400, "No such parameter") for each in asked(reading()))
    assert reading(replies=returned(rejected)).report.scores[0].errors == 4
    live = run(llm=model("openai:small"), judge=model("openai:org/big:8b"), arms=["full-context"])
    assert live.report.scores[0].errors == 0
