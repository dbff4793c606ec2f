import json
import sys
from functools import partial

import pytest
from evaluation.fakes import longmemeval, model, output_line, read_lines, save_records

from bethink import InputError
from bethink.evaluation import files


@pytest.fixture
def run_round(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "openai", None)
    return partial(run, llm="openai:small", judge="openai:org/big:8b", batch=True)


@pytest.fixture
def run_full_context(run_round):
    return partial(run_round, arms=["full-context"])


@pytest.fixture
def write_output(tmp_path):
    def write(outputs, encoding="utf-8", end="\n"):
        text = "".join(json.dumps(line) + end for line in outputs)
        (tmp_path / "output.jsonl").write_bytes(text.encode(encoding))
        return [tmp_path / "output.jsonl"]

    return write


def pending_requests(outcome):
    return [line for file in outcome.requests for line in read_lines(file.path)]


def purposes(outcome):
    return {line["custom_id"].split("-")[0] for line in pending_requests(outcome)}


def failed(request, status, message):
    response = {"status_code": status, "body": {"error": {"message": message}}}
    return {"custom_id": request["custom_id"], "response": response, "error": None}


def test_rounds_cover_extraction_answers_and_verdicts_with_no_sdk(
    run_round, write_output, run, tmp_path
):
    outcome, rounds = run_round(), []
    while outcome.report is None:
        rounds.append(purposes(outcome))
        for file in outcome.requests:
            assert {line["body"]["model"] for line in read_lines(file.path)} == {file.model}
        assert len({line["custom_id"] for line in pending_requests(outcome)}) == len(
            pending_requests(outcome)
        )
        outcome = run_round(
            replies=write_output(map(output_line, reversed(pending_requests(outcome))))
        )
    assert rounds[:2] == [{"extract", "read"}, {"ask", "judge"}]
    live = run(out=tmp_path / "live").report
    assert [each.judge_accuracy for each in outcome.report.scores] == [
        each.judge_accuracy for each in live.scores
    ]
    assert outcome.report.scores[0].tokens.value == 110
    assert list((tmp_path / "run" / "requests").iterdir()) == []


def test_ask_tries_one_rung_in_each_round(run_round, write_output, file):
    record = longmemeval(sessions=20, question="Which cat fact is dull?")
    for number, session in enumerate(record["haystack_sessions"][1:]):
        session[0]["content"] = " ".join(f"Cat fact {number}x{n} is dull." for n in range(110))
    run_next = partial(
        run_round, file=save_records(file, record), arms=["bethink"], llm_extraction=False
    )
    outcome, rounds = run_next(), 0
    while outcome.report is None:
        (line,) = map(output_line, pending_requests(outcome))
        line["response"]["body"]["choices"][0]["message"]["content"] = '{"verdict": "incomplete"}'
        outcome, rounds = run_next(replies=write_output([line])), rounds + 1
    (scores,) = outcome.report.scores
    assert (rounds, scores.rungs, scores.tokens.value) == (3, {3: 1}, 330)


def test_a_round_without_replies_repeats_its_requests_even_if_recall_varies(
    run_round, custom_system
):
    options = custom_system("def recall(self, query, **options): return str(len(seen))")
    assert pending_requests(run_round(**options)) == pending_requests(run_round(**options))


@pytest.mark.parametrize(("limit", "value"), [("MAX_BATCH_REQUESTS", 2), ("MAX_BATCH_BYTES", 5000)])
def test_requests_are_split_at_the_limits_of_a_file(run_full_context, monkeypatch, limit, value):
    monkeypatch.setattr(files, limit, value)
    assert [len(read_lines(file.path)) for file in run_full_context().requests] == [2, 2]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_replies_are_read_as_windows_saves_them(run_full_context, write_output, encoding):
    replies = write_output(map(output_line, pending_requests(run_full_context())), encoding, "\r\n")
    assert run_full_context(replies=replies).notes == ["New replies: 4."]
    assert run_full_context(replies=replies).notes == ["New replies: 0."]


def test_transient_failures_are_sent_again_and_others_become_errors(run_full_context, write_output):
    expired, limited, too_long, missing = pending_requests(run_full_context())
    outputs = [
        {"custom_id": expired["custom_id"], "response": None, "error": {"code": "batch_expired"}},
        failed(limited, 429, "Slow down"),
        failed(too_long, 400, "context_length_exceeded"),
        output_line(missing) | {"custom_id": "stranger"},
    ]
    outcome = run_full_context(replies=write_output(outputs))
    assert pending_requests(outcome) == [expired, limited, missing]
    for message in ("batch_expired", "rate limit", "1 failed. The prompt is too long", "1 ignored"):
        assert message in " ".join(outcome.notes)
    while outcome.report is None:
        outcome = run_full_context(
            replies=write_output(map(output_line, pending_requests(outcome)))
        )
    assert outcome.report.scores[0].errors == 1


def test_a_reply_outranks_an_error_for_the_same_request(run_full_context, write_output):
    first = pending_requests(run_full_context())[0]
    outcome = run_full_context(replies=write_output([failed(first, 400, "No"), output_line(first)]))
    assert outcome.notes == ["New replies: 1."]


def test_a_wrong_file_is_refused_whole(run_full_context, write_output):
    requests = pending_requests(run_full_context())
    good = output_line(requests[0])
    for outputs, message in [
        (requests, "line 1: this is a request"),
        ([good, {"custom_id": "x"}], "line 2: this is not a batch's output"),
        ([good | {"custom_id": "stranger"}], "has no reply to any request"),
        ([], "has no reply to any request"),
    ]:
        with pytest.raises(InputError, match=message):
            run_full_context(replies=write_output(outputs))
    assert pending_requests(run_full_context()) == requests


def test_an_api_is_asked_for_what_a_batch_rejected(run_full_context, write_output, run):
    rejected = (
        failed(each, 400, "No such parameter") for each in pending_requests(run_full_context())
    )
    assert run_full_context(replies=write_output(rejected)).report.scores[0].errors == 4
    live = run(llm=model("openai:small"), judge=model("openai:org/big:8b"), arms=["full-context"])
    assert live.report.scores[0].errors == 0
