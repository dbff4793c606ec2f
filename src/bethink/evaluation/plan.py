"""From options to a plan. What is wrong with the input shows here, before anything is written."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from bethink import __version__
from bethink.errors import InputError
from bethink.evaluation import files, prompts, scores, suites
from bethink.evaluation.builtin_systems import SharedEncoder
from bethink.evaluation.scores import Hypothesis, Registered
from bethink.evaluation.suites import History, Sample
from bethink.evaluation.systems import ARMS, Recalled
from bethink.extraction.llm import prompt
from bethink.llm import providers
from bethink.llm.protocol import LLM
from bethink.nlp.embeddings import tokens
from bethink.nlp.embeddings.encoder import EncoderChoice
from bethink.retrieval.ask.prompt import INSTRUCTIONS
from bethink.settings import DEFAULT_WINDOW
from bethink.transfer.importers.turns import fingerprint

# MERGED evaluation/options: What a run is asked to do.

_ANSWERING_ARMS = ("full-context", "chunk-rag", "bethink")
_RETRIEVAL_ARMS = ("chunk-rag", "bethink")
_RETRIEVAL_BUDGETS = (1000, 4000)
# Above the 5% of LongMemEval_S's histories that bethink claims to need, so that chunk RAG never
# loses for having been given less.
_ANSWERING_BUDGET = 6000


@dataclass(frozen=True, kw_only=True)
class Options:
    """Those of `bethink eval`, which docs/evaluation.md describes."""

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
            if self.llm or self.judge or self.claims or self.by_batch:
                raise InputError(
                    "--retrieval-only uses no model and tests no claims. "
                    "Leave out --llm, --judge, --claims, --batch and --replies."
                )
        elif not (self.llm and self.judge):
            raise InputError(
                "One model must answer and another judge. Give --llm and --judge, each as "
                "openai:MODEL or anthropic:MODEL, or use --retrieval-only, which needs none."
            )
        elif len(self.chosen_budgets) > 1:
            raise InputError("Only --retrieval-only takes several budgets. Give --budget once.")
        for name in (
            providers.name_of(providers.chosen(llm)) for llm in (self.llm, self.judge) if llm
        ):
            if self.by_batch and not name.startswith("openai:"):
                raise InputError(f"Batch files are OpenAI's, and not for {name}. Use openai:MODEL.")
        if not self.chosen_systems:
            raise InputError("There is no system to test. Give --arm or --system.")

    @property
    def by_batch(self) -> bool:
        return self.batch or bool(self.replies)

    @property
    def chosen_budgets(self) -> list[int]:
        usual = _RETRIEVAL_BUDGETS if self.retrieval_only else [_ANSWERING_BUDGET]
        return sorted(set(self.budgets or usual))

    @property
    def chosen_systems(self) -> list[str]:
        """In an order of their own, so that a command with its options in another still resumes."""
        usual = _RETRIEVAL_ARMS if self.retrieval_only else _ANSWERING_ARMS
        arms = {name.strip() for names in self.arms or usual for name in names.split(",")}
        if unknown := sorted(arms - {*ARMS, "all", "none"}):
            raise InputError(f"{unknown[0]!r} is no arm. Use all, none, or {', '.join(ARMS)}.")
        ours = [name for name in ARMS if name in {*arms, *self.systems} or "all" in arms]
        return ours + sorted(set(self.systems) - ARMS.keys())


# MERGED evaluation/folder: A run's folder, and the plan that binds it.

_PLAN = "plan.json"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that results depend on. It is written before the first question, and never changes."""

    file_sha256: str
    claims_sha256: str | None
    reader: str | None
    """None where only retrieval is measured."""
    judge: str | None
    systems: list[str]
    budgets: list[int]
    window: int
    llm_extraction: bool
    encoder: str | None
    tokenizer: str
    seed: int
    sample: Sample
    version: str
    prompts: dict[str, str]

    @property
    def records(self) -> int:
        return len(self.sample.questions) * len(self.systems) * len(self.budgets)

    def name(self, system: str, budget: int) -> str:
        """In a report. Only retrieval can have several budgets."""
        return system if self.reader else f"{system} at {budget:,}"


class Folder:
    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.plan = path, plan
        with files.writing(path / _PLAN):
            is_new = not any(path.glob("[!.]*"))
        if is_new:
            files.replace(path / _PLAN, json.dumps(asdict(plan), indent=2) + "\n")
        _require_same(path, plan)

    def store(self, module: str) -> Path:
        path = self.path / "stores" / module
        with files.writing(path):
            path.mkdir(exist_ok=True)
        return path

    def hold(self, key: object, recalled: Recalled) -> None:
        """Keep what a waiting prompt was made of: another round's recall might not repeat it."""
        files.replace(self._held(key), files.line_of(asdict(recalled)))

    def held(self, key: object) -> Recalled | None:
        for value, place in files.journal(self._held(key)):
            with files.own_format(place):
                return Recalled(**value)
        return None

    def release(self, key: object) -> None:
        self._held(key).unlink(missing_ok=True)

    def _held(self, key: object) -> Path:
        return self.path / "contexts" / f"{fingerprint(key)}.json"


def questions_of(path: Path) -> list[str]:
    """The ids that an earlier run drew."""
    if not (path / _PLAN).is_file():
        raise InputError(f"{path} holds no run. Give the --out folder of an earlier one.")
    with files.own_format(str(path / _PLAN)):
        return list(json.loads((path / _PLAN).read_bytes())["sample"]["questions"])


def _require_same(path: Path, plan: Plan) -> None:
    if not (path / _PLAN).is_file():
        raise InputError(f"{path} holds other files. Give a new or empty folder as --out.")
    with files.own_format(str(path / _PLAN)):
        earlier = dict(json.loads((path / _PLAN).read_bytes()))
    changes = [
        name if isinstance(now, dict) else f"{name} (was {earlier.get(name)}, is {now})"
        for name, now in asdict(plan).items()
        if earlier.get(name) != now
    ]
    if changes:
        raise InputError(
            f"{path} holds a run that differs in {'; '.join(changes)}. "
            "Repeat that run's command to go on with it, or give another --out."
        )


# MERGED evaluation/planning: From options to a plan. What is wrong with the input shows here, before anything is written.


def plan(
    options: Options, histories: Iterable[History], encoder: SharedEncoder | None
) -> tuple[Plan, list[Hypothesis]]:
    if encoder is None and "chunk-rag" in options.chosen_systems:
        raise InputError("chunk-rag needs an encoder. Choose one, or choose other arms with --arm.")
    sample = suites.draw(
        histories,
        size=options.sample,
        seed=options.seed,
        excluded={folder: questions_of(folder) for folder in options.exclude},
        exclude_fitted=options.exclude_fitted,
        need_evidence=options.retrieval_only,
    )
    claims = _claims(options, sample)
    is_estimated = tokens.default_counter() is tokens.estimate
    planned = Plan(
        file_sha256=files.sha256(options.file),
        claims_sha256=claims.sha256 if claims else None,
        reader=providers.name_of(providers.chosen(options.llm)) if options.llm else None,
        judge=providers.name_of(providers.chosen(options.judge)) if options.judge else None,
        systems=options.chosen_systems,
        budgets=options.chosen_budgets,
        window=options.window,
        llm_extraction=options.llm_extraction and not options.retrieval_only,
        encoder=encoder.name if encoder else None,
        tokenizer="an estimate" if is_estimated else "GPT-2's tokenizer",
        seed=options.seed,
        sample=sample,
        version=__version__,
        prompts={} if options.retrieval_only else _prompts(options),
    )
    return planned, claims.hypotheses if claims else []


def _claims(options: Options, sample: Sample) -> Registered | None:
    if options.claims:
        claims = scores.read(options.claims)
        scores.require_testable(claims, options.chosen_systems, sample.suite)
        return claims
    if sample.title != suites.LONGMEMEVAL_S or options.retrieval_only:
        return None
    ours = scores.read(scores.OURS)
    return ours if ours.systems <= set(options.chosen_systems) else None


def _prompts(options: Options) -> dict[str, str]:
    return {
        "the reader, for systems that only recall": prompts.READER,
        "bethink's ask": INSTRUCTIONS,
        **({"bethink's extraction": prompt.INSTRUCTIONS} if options.llm_extraction else {}),
        "the judge": prompts.JUDGE,
        "the judge's rules": "\n".join(map(": ".join, prompts.RULES.items())),
    }
