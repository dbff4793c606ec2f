"""From options to a plan. What is wrong with the input shows here, before anything is written."""

from collections.abc import Iterable

from bethink import __version__
from bethink.answering import prompt as answering
from bethink.errors import InputError
from bethink.evaluation import files, hypotheses, questioning, sampling
from bethink.evaluation.encoding import SharedEncoder
from bethink.evaluation.folder import Plan, questions_of
from bethink.evaluation.hypotheses import Hypothesis, Registered
from bethink.evaluation.options import Options
from bethink.evaluation.sampling import Sample
from bethink.evaluation.suites import History
from bethink.extraction.llm import prompt as extraction
from bethink.language import tokens
from bethink.llm import choice


def plan(
    options: Options, histories: Iterable[History], encoder: SharedEncoder | None
) -> tuple[Plan, list[Hypothesis]]:
    if encoder is None and "chunk-rag" in options.chosen_systems:
        raise InputError("chunk-rag needs an encoder. Choose one, or choose other arms with --arm.")
    sample = sampling.draw(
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
        reader=choice.name_of(choice.chosen(options.llm)) if options.llm else None,
        judge=choice.name_of(choice.chosen(options.judge)) if options.judge else None,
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
        claims = hypotheses.read(options.claims)
        hypotheses.require_testable(claims, options.chosen_systems, sample.suite)
        return claims
    if sample.title != sampling.LONGMEMEVAL_S or options.retrieval_only:
        return None
    ours = hypotheses.read(hypotheses.OURS)
    return ours if ours.systems <= set(options.chosen_systems) else None


def _prompts(options: Options) -> dict[str, str]:
    return {
        "the reader, for systems that only recall": questioning.READER,
        "bethink's ask": answering.INSTRUCTIONS,
        **({"bethink's extraction": extraction.INSTRUCTIONS} if options.llm_extraction else {}),
        "the judge": questioning.JUDGE,
        "the judge's rules": "\n".join(map(": ".join, questioning.RULES.items())),
    }
