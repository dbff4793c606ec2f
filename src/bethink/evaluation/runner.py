"""A run, from its options to its report or to the requests that it waits for."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path

from bethink.errors import LLMError
from bethink.evaluation import builtin_systems, files, scores, suites
from bethink.evaluation import plan as evaluation_plan
from bethink.evaluation.files import CachedLLM, Outbox, Record, Records, Replies, RequestFile
from bethink.evaluation.plan import Folder, Options
from bethink.evaluation.prompts import Examiners
from bethink.evaluation.report import Report, report, whole
from bethink.evaluation.scores import holds
from bethink.evaluation.suites import History, Question
from bethink.evaluation.systems import Answered, Factory, Recalled, Setting, System
from bethink.llm import providers, requests
from bethink.llm.protocol import LLM
from bethink.nlp.embeddings import tokens
from bethink.nlp.embeddings.encoder import Encoder
from bethink.nlp.embeddings.tokens import CountTokens
from bethink.progress import Progress, silent

# MERGED evaluation/running: Take one history's questions through one system, as far as the replies at hand allow.

OVER_BUDGET = "The recalled text was over its budget."

_ONE_QUESTIONS_OWN = ("overflow", "refused", "cut_off", "malformed", "failed")


@dataclass(kw_only=True)
class Runner:
    folder: Folder
    records: Records
    outbox: Outbox
    count: CountTokens
    encoder: Encoder | None
    examiners: Examiners | None
    """None where only retrieval is measured."""
    progress: Progress
    _done: int = 0

    def run(self, history: History, factory: Factory) -> None:
        """The system is made only if some question still needs it."""
        with ExitStack() as stack, self._unless_deferred():
            taught = cache(partial(self._taught, history, factory, stack))
            for question, record in self._tasks(history, factory.name):
                is_new = not (record.finished or record.answered or self.folder.held(record.key))
                system = taught() if is_new else None
                with self._unless_deferred(), self._noting_failure(record):
                    if isinstance(system, LLMError):
                        raise system
                    if system:
                        record = self._consult(system, history, question, record)
                    if self.examiners and not record.finished:
                        self._examine(self.examiners, question, record)
                self._done += 1
                self.progress("Evaluating", self._done, self.folder.plan.records)

    def _tasks(self, history: History, system: str) -> Iterator[tuple[Question, Record]]:
        drawn = set(self.folder.plan.sample.questions)
        for question in (each for each in history.questions if each.id in drawn):
            for budget in self.folder.plan.budgets:
                blank = Record(
                    question_id=question.id,
                    system=system,
                    budget=budget,
                    history=history.name,
                    category=question.category,
                    answerable=question.answerable,
                    question=question.text,
                    reference=question.answer,
                )
                yield question, replace(self.records.latest(blank), error=None)

    def _taught(self, history: History, factory: Factory, stack: ExitStack) -> System | LLMError:
        """A request that fails while it learns costs this history's questions, and no others."""
        setting = Setting(
            history=history.alias,
            folder=self.folder.store(factory.module),
            count_tokens=self.count,
            encoder=self.encoder,
            llm=self.examiners.reader if self.examiners else None,
            window=self.folder.plan.window,
            llm_extraction=self.folder.plan.llm_extraction,
        )
        system = stack.enter_context(closing(System(factory, setting)))
        try:
            system.learn(history.unlabelled())
        except LLMError as error:
            if error.kind not in _ONE_QUESTIONS_OWN:
                raise
            return error
        return system

    def _consult(
        self, system: System, history: History, question: Question, record: Record
    ) -> Record:
        """Have the system answer, or else recall for the reader."""
        record = replace(record, extraction_tokens=system.extraction_tokens)
        if self.examiners and system.can("ask"):
            return self._answered(question, record, system.ask(question.text, question.asked_at))
        budget = system.budget(record.budget) if self.examiners else record.budget
        found = system.recall(question.text, budget, question.asked_at)
        if (tokens := self.count(found.text)) > budget:
            found = replace(found, notices=[*found.notices, OVER_BUDGET])
        if self.examiners:
            self.records.put(record)
            self.folder.hold(record.key, found)
            return record
        complete = tokens <= budget and _has_evidence(found, history, question)
        return self.records.put(
            replace(record, tokens=tokens, evidence_complete=complete, notices=found.notices)
        )

    def _examine(self, examiners: Examiners, question: Question, record: Record) -> None:
        if not record.answered and (found := self.folder.held(record.key)):
            text, tokens = examiners.answer(found.text, question.text, question.asked_at)
            record = self._answered(question, record, Answered(text, tokens, None, found.notices))
            self.folder.release(record.key)
        if record.answer is None:
            self.records.put(replace(record, judged_correct=not question.answerable))
            return
        (correct, reason), tokens = examiners.verdict(question, record.answer)
        self.records.put(
            replace(record, judged_correct=correct, judge_reason=reason, judge_tokens=tokens)
        )

    def _answered(self, question: Question, record: Record, answer: Answered) -> Record:
        is_locomo = self.folder.plan.sample.suite == "locomo"
        answered = replace(
            record,
            answered=True,
            answer=answer.text,
            rung=answer.rung,
            tokens=answer.tokens,
            notices=answer.notices,
            token_f1=scores.token_f1(question, answer.text) if is_locomo else None,
        )
        return self.records.put(answered)

    @contextmanager
    def _noting_failure(self, record: Record) -> Iterator[None]:
        """A failure that every later request would meet too ends the run instead."""
        try:
            yield
        except LLMError as error:
            if error.kind not in _ONE_QUESTIONS_OWN:
                raise
            record = self.records.latest(record)
            who = "judge" if record.answered else "reader"
            self.records.put(replace(record, error=f"The {who} failed. {error}"))

    @contextmanager
    def _unless_deferred(self) -> Iterator[None]:
        """Work that waits for a request in the outbox is left for a later round."""
        before = self.outbox.deferrals
        try:
            yield
        except LLMError as error:
            if error.kind != "deferred" or self.outbox.deferrals == before:
                raise


def _has_evidence(found: Recalled, history: History, question: Question) -> bool:
    is_cited = found.message_ids is None or question.evidence <= set(found.message_ids)
    evidence = (each for each in history.messages if each.id in question.evidence)
    return is_cited and all(holds(found.text, each.text, question.answer) for each in evidence)


# MERGED evaluation/evaluating: A run, from its options to its report or to the requests that it waits for.


@dataclass(frozen=True)
class Outcome:
    report: Report | None
    """None while requests wait for their replies."""
    requests: list[RequestFile]
    notes: list[str]


def evaluate(
    options: Options,
    progress: Progress = silent,
    read: Callable[[Path], Iterable[History]] = suites.read,
) -> Outcome:
    """Do what is left to do in the options' folder."""
    factories = [Factory.named(name) for name in options.chosen_systems]
    encoder = builtin_systems.shared(options.encoder)
    count = tokens.default_counter()  # after the encoder, with which the tokenizer is downloaded
    plan, claims = evaluation_plan.plan(options, read(options.file), encoder)
    folder = Folder(options.out, plan)
    records = Records(folder.path / "records.jsonl")
    replies = Replies(folder.path / "cache.jsonl")
    notes = files.take_in(options.replies, replies) if options.replies else []
    if not options.by_batch:
        replies.drop_rejections()
    outbox = Outbox(folder.path / "requests", replies)

    with ExitStack() as stack:

        def cached(given: LLM | str) -> CachedLLM:
            llm = providers.chosen(given)
            name = providers.name_of(llm)
            if options.by_batch:
                return CachedLLM(name, replies, partial(outbox.defer, name.partition(":")[2]))
            if llm is not given:
                stack.callback(providers.close, llm)
            return CachedLLM(name, replies, lambda id, prompt: requests.send(llm, prompt, count))

        examiners = None
        if options.llm and options.judge:
            examiners = Examiners(cached(options.llm), cached(options.judge), count, options.window)
        runner = Runner(
            folder=folder,
            records=records,
            outbox=outbox,
            count=count,
            encoder=encoder,
            examiners=examiners,
            progress=progress,
        )
        for history in read(options.file):
            for factory in factories:
                runner.run(history, factory)

    records.compact()
    if outbox.files:
        return Outcome(None, outbox.files, notes)
    found = report(options.file.name, plan, records, claims)
    files.replace(folder.path / "report.json", json.dumps(asdict(found), indent=2) + "\n")
    files.replace(folder.path / "report.md", whole(found))
    return Outcome(found, [], notes)
