import pytest
from evaluation.staged import longmemeval, saved

from bethink import InputError
from bethink.evaluation import scores
from bethink.evaluation.files import Record

CLAIM = """
[[claim]]
text = "No worse"
measure = "accuracy"
system = "bethink"
against = "full-context"
at_least = -2
"""


def records(wrong, n, tokens):
    same = {"system": "s", "budget": 1, "history": "h", "category": "c", "answerable": True}
    same |= {"question": "?", "reference": "!", "tokens": tokens}
    return [Record(question_id=str(k), judged_correct=k >= wrong, **same) for k in range(n)]


@pytest.fixture
def claims(tmp_path):
    def write(text=CLAIM, encoding="utf-8"):
        (tmp_path / "claims.toml").write_bytes(text.encode(encoding))
        return tmp_path / "claims.toml"

    return write


@pytest.mark.parametrize(
    ("behind", "n", "verdict", "settled"),
    [
        (2, 100, "CONFIRMED", False),
        (3, 100, "REFUTED", False),
        (0, 100, "CONFIRMED", False),
        (0, 500, "CONFIRMED", True),
        (20, 100, "REFUTED", True),
    ],
)
def test_a_verdict_follows_the_estimate_and_a_warning_its_interval(behind, n, verdict, settled):
    parity = scores.read(scores.OURS).hypotheses[0]
    found = scores.verdict(parity, scores.compare(records(behind, n, 1), records(0, n, 1)))
    assert (found.verdict, found.settled) == (verdict, settled)


@pytest.mark.parametrize(
    ("tokens", "n", "verdict", "settled"),
    [
        (50, 40, "CONFIRMED", True),
        (51, 40, "REFUTED", True),
        (10, 3, "CONFIRMED", False),
        (None, 40, "UNTESTED", False),
    ],
)
def test_tokens_are_claimed_as_a_share_of_the_other_systems(tokens, n, verdict, settled):
    cost = scores.read(scores.OURS).hypotheses[1]
    found = scores.verdict(cost, scores.compare(records(0, n, tokens), records(0, n, 1000)))
    assert (found.verdict, found.settled) == (verdict, settled)


def test_our_claims_are_tested_on_longmemeval_s_alone(run, file, out, tmp_path):
    report = run(file=saved(file, longmemeval(sessions=40)), llm_extraction=False).report
    assert [each.verdict for each in report.claims] == ["CONFIRMED", "REFUTED", "REFUTED"]
    text = (out / "report.md").read_text(encoding="utf-8")
    assert scores.read(scores.OURS).sha256 in text
    assert text.count("a sample of 1 is too small") == 3
    assert run(file=saved(file, longmemeval()), out=tmp_path / "oracle").report.claims == []


def test_claims_cannot_be_changed_once_a_run_has_begun(run, claims):
    run(claims=claims())
    with pytest.raises(InputError, match="differs in claims_sha256"):
        run(claims=claims(CLAIM.replace("-2", "-20")))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_claims_are_the_same_however_they_were_saved(claims, encoding):
    plain = scores.read(claims())
    assert scores.read(claims(CLAIM.replace("\n", "\r\n"), encoding)) == plain


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("-2", "-2%", "not valid TOML"),
        ("-2", '"-2"', "claim 1: it has no single bound"),
        ("-2", "nan", "no single bound"),
        ("-2", "-2\nat_most = 2", "no single bound"),
        ("at_least", "atleast", "'atleast' is no key"),
        ("[[claim]]", "[claim]", "not a file of claims"),
        ('"accuracy"', '"f1"', "'f1' is no measure"),
        ('system = "bethink"', "", "system is missing"),
        ("full-context", "no-decay", "about no-decay, which this run leaves out"),
    ],
)
def test_a_bad_claim_is_refused_before_the_run_begins(run, out, claims, old, new, told):
    with pytest.raises(InputError, match=told):
        run(claims=claims(CLAIM.replace(old, new)))
    assert not out.exists()
