import pytest
from evaluation.fakes import locomo, longmemeval, model, save_records

from bethink import InputError
from bethink.evaluation.plan import BUILTIN_CLAIMS_PATH, read_claims_file

FULL = {"arms": ["full-context"]}

CLAIM = """
[[claim]]
text = "No worse"
measure = "accuracy"
system = "bethink"
against = "full-context"
at_least = -2
"""


@pytest.fixture
def claims(tmp_path):
    def write(text=CLAIM, encoding="utf-8"):
        (tmp_path / "claims.toml").write_bytes(text.encode(encoding))
        return tmp_path / "claims.toml"

    return write


def test_the_builtin_claims_are_tested_on_longmemeval_s_alone(run, file, out, tmp_path):
    report = run(file=save_records(file, longmemeval(sessions=40)), llm_extraction=False).report
    assert [each.verdict for each in report.claims] == ["CONFIRMED", "REFUTED", "REFUTED"]
    text = (out / "report.md").read_text(encoding="utf-8")
    assert read_claims_file(BUILTIN_CLAIMS_PATH).sha256 in text
    assert text.count("a sample of 1 is too small") == 3
    assert run(file=save_records(file, longmemeval()), out=tmp_path / "oracle").report.claims == []


def test_claims_cannot_be_changed_once_a_run_has_begun(run, claims):
    run(claims=claims())
    with pytest.raises(InputError, match="differs in claims_sha256"):
        run(claims=claims(CLAIM.replace("-2", "-20")))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_claims_are_the_same_however_they_were_saved(claims, encoding):
    plain = read_claims_file(claims())
    assert read_claims_file(claims(CLAIM.replace("\n", "\r\n"), encoding)) == plain


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-2", "-2%", "not valid TOML"),
        ("-2", '"-2"', "claim 1: expected exactly one bound"),
        ("-2", "nan", "exactly one bound"),
        ("-2", "-2\nat_most = 2", "exactly one bound"),
        ("at_least", "atleast", "unknown key 'atleast'"),
        ("[[claim]]", "[claim]", "not a file of claims"),
        ('"accuracy"', '"f1"', "unknown measure 'f1'"),
        ('system = "bethink"', "", "system is missing"),
        ("full-context", "no-decay", "about no-decay, which this run leaves out"),
    ],
)
def test_a_bad_claim_is_refused_before_the_run_begins(run, out, claims, old, new, message):
    with pytest.raises(InputError, match=message):
        run(claims=claims(CLAIM.replace(old, new)))
    assert not out.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"llm": model("other")}, r"reader \(was reader, is other\)"),
        ({"budgets": [500]}, "budgets"),
        ({"sample": 2}, "sample"),
    ],
)
def test_a_folder_of_other_settings_is_refused(run, change, message):
    run(**FULL)
    with pytest.raises(InputError, match=message):
        run(**FULL, **change)


def test_a_folder_of_another_file_or_of_no_run_is_refused(run, file, tmp_path):
    run(**FULL)
    with pytest.raises(InputError, match="differs in file_sha256"):
        run(file=save_records(file, locomo() | {"note": 1}), **FULL)
    with pytest.raises(InputError, match="holds other files"):
        run(out=tmp_path, **FULL)


def test_a_sample_can_exclude_an_earlier_runs_questions(run, out, tmp_path):
    first = run(sample=3, **FULL).report.plan.sample.questions
    second = run(exclude=[out], out=tmp_path / "next", **FULL).report.plan.sample.questions
    assert sorted(first + second) == [f"conv-a/{n}" for n in (1, 2, 3, 4)]
    with pytest.raises(InputError, match="holds no run"):
        run(exclude=[tmp_path])


def test_the_report_counts_what_was_excluded_and_another_files_run_is_refused(run, out, tmp_path):
    run(sample=3, **FULL)
    following = run(exclude=[out], out=tmp_path / "next", **FULL)
    assert following.report.plan.sample.excluded == 3
    assert "Questions excluded" in (tmp_path / "next" / "report.md").read_text(encoding="utf-8")
    other = save_records(tmp_path / "other.json", longmemeval())
    with pytest.raises(InputError, match="no question from this file"):
        run(file=other, exclude=[out], out=tmp_path / "other", **FULL)
