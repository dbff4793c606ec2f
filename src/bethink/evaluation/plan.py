"""Turn the options of `bethink eval` into a plan, and tie a run's folder to that plan.

The options, the benchmark's file and the claims file are all checked here, before anything is
written.
"""

import hashlib
import json
import math
import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bethink import __version__
from bethink.errors import InputError, prefix_errors
from bethink.evaluation import files, prompts, suites
from bethink.evaluation.builtin_systems import SharedEncoder
from bethink.evaluation.scores import Hypothesis
from bethink.evaluation.suites import LabelledHistory, QuestionSample
from bethink.evaluation.systems import ARMS, RecalledText
from bethink.extraction.llm import prompt
from bethink.llm import providers
from bethink.llm.protocol import LLM
from bethink.nlp.embeddings import tokens
from bethink.nlp.embeddings.encoder import EncoderChoice
from bethink.nlp.text import decoding
from bethink.retrieval.ask.prompt import INSTRUCTIONS
from bethink.settings import DEFAULT_WINDOW
from bethink.transfer.importers.sources import SourceFile
from bethink.transfer.importers.turns import fingerprint

BUILTIN_CLAIMS_PATH = Path(__file__).with_name("longmemeval_s.toml")
"""The claims that are tested on LongMemEval_S, unless the user passes others."""

_PLAN_FILE = "plan.json"

_DEFAULT_ANSWERING_ARMS = ("full-context", "chunk-rag", "bethink")
_DEFAULT_RETRIEVAL_ARMS = ("chunk-rag", "bethink")
_DEFAULT_RETRIEVAL_BUDGETS = (1000, 4000)
# bethink claims to need at most 5% of a LongMemEval_S history. This budget is above that, so chunk
# RAG never loses merely because it was allowed fewer tokens.
_DEFAULT_ANSWERING_BUDGET = 6000

_CLAIM_TEXT_KEYS = ("text", "measure", "system", "against")
_CLAIM_BOUND_KEYS = ("at_least", "at_most")
_CLAIM_MEASURES = ("accuracy", "token_f1", "tokens")


@dataclass(frozen=True, kw_only=True)
class EvalOptions:
    """The options of `bethink eval`, which docs/evaluation.md describes.

    Raises:
        InputError: The options do not make sense together.
    """

    file: Path
    out: Path
    llm: LLM | str | None = None
    judge: LLM | str | None = None
    retrieval_only: bool = False
    arms: Sequence[str] = ()
    systems: Sequence[str] = ()
    budgets: Sequence[int] = ()
    window: int = DEFAULT_WINDOW
    llm_extraction: bool = True
    encoder: EncoderChoice | None = "auto"
    sample: int | None = None
    seed: int = 0
    exclude: Sequence[Path] = ()
    exclude_fitted: bool = False
    claims: Path | None = None
    batch: bool = False
    replies: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if self.retrieval_only:
            if self.llm or self.judge or self.claims or self.uses_batch_files:
                raise InputError(
                    "--retrieval-only uses no model and tests no claims. "
                    "Leave out --llm, --judge, --claims, --batch and --replies."
                )
        elif not (self.llm and self.judge):
            raise InputError(
                "A run needs one model to answer and one to grade. Pass --llm and --judge, each as "
                "openai:MODEL or anthropic:MODEL, or pass --retrieval-only, which needs neither."
            )
        elif len(self.chosen_budgets) > 1:
            raise InputError("Only --retrieval-only takes several budgets. Pass --budget once.")
        for name in map(_model_name, (self.llm, self.judge)):
            if name is not None and self.uses_batch_files and not name.startswith("openai:"):
                raise InputError(
                    f"Batch files use OpenAI's format, so they do not work with {name}. "
                    "Name both models as openai:MODEL."
                )
        if not self.chosen_systems:
            raise InputError("There is no system to test. Pass --arm or --system.")

    @property
    def uses_batch_files(self) -> bool:
        """Whether requests are written to batch files, instead of being sent to an API."""
        return self.batch or bool(self.replies)

    @property
    def chosen_budgets(self) -> list[int]:
        """The budgets to test, in ascending order."""
        default = _DEFAULT_RETRIEVAL_BUDGETS if self.retrieval_only else [_DEFAULT_ANSWERING_BUDGET]
        return sorted(set(self.budgets or default))

    @property
    def chosen_systems(self) -> list[str]:
        """The systems to test, in a fixed order, so that a run resumes if options are reordered."""
        default = _DEFAULT_RETRIEVAL_ARMS if self.retrieval_only else _DEFAULT_ANSWERING_ARMS
        arms = {name.strip() for names in self.arms or default for name in names.split(",")}
        if unknown := sorted(arms - {*ARMS, "all", "none"}):
            raise InputError(f"Unknown arm {unknown[0]!r}. Use all, none, or {', '.join(ARMS)}.")
        builtin = [name for name in ARMS if name in {*arms, *self.systems} or "all" in arms]
        return builtin + sorted(set(self.systems) - ARMS.keys())


@dataclass(frozen=True, kw_only=True)
class RunPlan:
    """Everything that a run's results depend on.

    It is saved as plan.json before the first question is asked, and never changes.
    """

    file_sha256: str
    claims_sha256: str | None
    reader: str | None
    """The model that answers. It is None if only retrieval is measured."""
    judge: str | None
    systems: list[str]
    budgets: list[int]
    window: int
    llm_extraction: bool
    encoder: str | None
    tokenizer: str
    seed: int
    sample: QuestionSample
    version: str
    prompts: dict[str, str]

    @property
    def records(self) -> int:
        """The number of records that the finished run has."""
        return len(self.sample.questions) * len(self.systems) * len(self.budgets)

    def label(self, system: str, budget: int) -> str:
        """Return a system's name for a report. In retrieval, it includes the budget."""
        return system if self.reader else f"{system} at {budget:,}"


@dataclass(frozen=True)
class ClaimsFile:
    """The results that the user expects, stated before the run starts, and the file's hash."""

    hypotheses: list[Hypothesis]
    sha256: str

    @property
    def systems(self) -> set[str]:
        """The systems that the claims compare."""
        return {name for claim in self.hypotheses for name in (claim.system, claim.against)}


class RunFolder:
    """A run's folder. Opening an empty one saves the plan, and any other must hold that plan."""

    def __init__(self, path: Path, plan: RunPlan) -> None:
        self.path, self.plan = path, plan
        with files.writing_run_file(path / _PLAN_FILE):
            is_empty = not any(path.glob("[!.]*"))
        if is_empty:
            files.replace_text(path / _PLAN_FILE, json.dumps(asdict(plan), indent=2) + "\n")
        self._require_same_plan()

    def store_folder(self, module: str) -> Path:
        """Create and return the folder in which the systems of a module keep their files."""
        path = self.path / "stores" / module
        with files.writing_run_file(path):
            path.mkdir(exist_ok=True)
        return path

    def save_context(self, key: object, recalled: RecalledText) -> None:
        """Save what was recalled for a record, until the reader has answered from it.

        A later round must build the same prompt, and a second recall might return something else.
        """
        files.replace_text(self._context_path(key), files.to_json_line(asdict(recalled)))

    def load_context(self, key: object) -> RecalledText | None:
        """Return the context that is saved for a record, if any."""
        for value, place in files.read_appended_lines(self._context_path(key)):
            with files.parsing_run_file(place):
                return RecalledText(**value)
        return None

    def delete_context(self, key: object) -> None:
        """Delete the context that is saved for a record, if any."""
        self._context_path(key).unlink(missing_ok=True)

    def _context_path(self, key: object) -> Path:
        return self.path / "contexts" / f"{fingerprint(key)}.json"

    def _require_same_plan(self) -> None:
        plan_path = self.path / _PLAN_FILE
        if not plan_path.is_file():
            raise InputError(f"{self.path} holds other files. Pass a new or empty folder as --out.")
        with files.parsing_run_file(str(plan_path)):
            saved = dict(json.loads(plan_path.read_bytes()))
        changes = [
            name if isinstance(value, dict) else f"{name} (was {saved.get(name)}, is {value})"
            for name, value in asdict(self.plan).items()
            if saved.get(name) != value
        ]
        if changes:
            raise InputError(
                f"{self.path} holds a run that differs in {'; '.join(changes)}. "
                "Repeat that run's command to continue it, or pass another --out."
            )


def make_plan(
    options: EvalOptions, histories: Iterable[LabelledHistory], encoder: SharedEncoder | None
) -> tuple[RunPlan, list[Hypothesis]]:
    """Draw the questions and load the claims. Return the run's plan, and the claims to test."""
    if encoder is None and "chunk-rag" in options.chosen_systems:
        raise InputError(
            "chunk-rag needs an encoder. Choose one with --encoder, or other arms with --arm."
        )
    sample = suites.draw_sample(
        histories,
        size=options.sample,
        seed=options.seed,
        excluded={folder: _read_question_ids(folder) for folder in options.exclude},
        exclude_fitted=options.exclude_fitted,
        need_evidence=options.retrieval_only,
    )
    claims = _choose_claims(options, sample)
    is_estimated = tokens.default_counter() is tokens.estimate_tokens
    plan = RunPlan(
        file_sha256=files.content_sha256(options.file),
        claims_sha256=claims.sha256 if claims else None,
        reader=_model_name(options.llm),
        judge=_model_name(options.judge),
        systems=options.chosen_systems,
        budgets=options.chosen_budgets,
        window=options.window,
        llm_extraction=options.llm_extraction and not options.retrieval_only,
        encoder=encoder.name if encoder else None,
        tokenizer="an estimate" if is_estimated else "GPT-2's tokenizer",
        seed=options.seed,
        sample=sample,
        version=__version__,
        prompts={} if options.retrieval_only else _collect_prompts(options),
    )
    return plan, claims.hypotheses if claims else []


def read_claims_file(path: Path) -> ClaimsFile:
    """Read and validate a TOML file of claims.

    The hash is of the decoded text, so it does not depend on the encoding or the line endings.
    """
    with SourceFile(path).open() as stream, prefix_errors(str(path)):
        with decoding.open_text(stream) as decoded:
            text = decoded.read()
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"this is not valid TOML ({error}). Fix it, and try again.") from error
    tables = document.get("claim")
    if document.keys() != {"claim"} or not isinstance(tables, list) or not tables:
        raise InputError(f"{path} is not a file of claims. Start each claim with a line [[claim]].")
    hypotheses = []
    for number, table in enumerate(tables, 1):
        with prefix_errors(f"{path}, claim {number}"):
            hypotheses.append(_parse_hypothesis(table if isinstance(table, Mapping) else {}))
    return ClaimsFile(hypotheses, hashlib.sha256(text.encode()).hexdigest())


def _parse_hypothesis(table: Mapping[str, Any]) -> Hypothesis:
    keys = _CLAIM_TEXT_KEYS + _CLAIM_BOUND_KEYS
    if unknown := sorted(table.keys() - keys):
        raise InputError(f"unknown key {unknown[0]!r}. Use {', '.join(keys)}.")
    for key in _CLAIM_TEXT_KEYS:
        if not isinstance(table.get(key), str):
            raise InputError(f"{key} is missing. Add it, as text in quotes.")
    if table["measure"] not in _CLAIM_MEASURES:
        raise InputError(
            f"unknown measure {table['measure']!r}. Use one of {', '.join(_CLAIM_MEASURES)}."
        )
    match [table[key] for key in _CLAIM_BOUND_KEYS if key in table]:
        case [int() | float() as bound] if not isinstance(bound, bool) and abs(bound) < math.inf:
            return Hypothesis(**table)
    raise InputError("expected exactly one bound. Set at_least or at_most to a plain number.")


def _choose_claims(options: EvalOptions, sample: QuestionSample) -> ClaimsFile | None:
    """Return the user's claims, or else the built-in ones if this run can test them."""
    if options.claims:
        claims = read_claims_file(options.claims)
        _require_testable(claims, options.chosen_systems, sample.suite)
        return claims
    if sample.title != suites.LONGMEMEVAL_S or options.retrieval_only:
        return None
    builtin = read_claims_file(BUILTIN_CLAIMS_PATH)
    return builtin if builtin.systems <= set(options.chosen_systems) else None


def _require_testable(claims: ClaimsFile, systems: Iterable[str], suite: str) -> None:
    if missing := sorted(claims.systems - set(systems)):
        raise InputError(
            f"The claims are about {missing[0]}, which this run leaves out. "
            "Add it with --arm or --system."
        )
    if suite != "locomo" and any(claim.measure == "token_f1" for claim in claims.hypotheses):
        raise InputError("A claim is about token_f1, which only LoCoMo has. Use accuracy.")


def _read_question_ids(folder: Path) -> list[str]:
    """Return the ids of the questions that the run in a folder drew."""
    plan_path = folder / _PLAN_FILE
    if not plan_path.is_file():
        raise InputError(f"{folder} holds no run. Pass the --out folder of an earlier run.")
    with files.parsing_run_file(str(plan_path)):
        return list(json.loads(plan_path.read_bytes())["sample"]["questions"])


def _model_name(llm: LLM | str | None) -> str | None:
    return providers.get_llm_name(providers.resolve_llm(llm)) if llm else None


def _collect_prompts(options: EvalOptions) -> dict[str, str]:
    """Return every prompt that the run may send, by its title in the report."""
    texts = {
        "the reader, for systems that only recall": prompts.READER_PROMPT,
        "bethink's ask": INSTRUCTIONS,
    }
    if options.llm_extraction:
        texts["bethink's extraction"] = prompt.INSTRUCTIONS
    texts["the judge"] = prompts.JUDGE_PROMPT
    texts["the judge's rules"] = "\n".join(map(": ".join, prompts.JUDGE_RULES.items()))
    return texts
