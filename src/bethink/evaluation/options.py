"""What a run is asked to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bethink.errors import InputError
from bethink.evaluation.systems import ARMS
from bethink.language.encoder import EncoderChoice
from bethink.llm import choice
from bethink.llm.protocol import LLM
from bethink.settings import DEFAULT_WINDOW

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
        for name in (choice.name_of(choice.chosen(llm)) for llm in (self.llm, self.judge) if llm):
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
