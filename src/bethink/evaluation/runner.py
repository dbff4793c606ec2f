"""Carry out a run, from its options to its report or to the batch requests that it waits for."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path

from bethink.errors import LLMError
from bethink.evaluation import files
from bethink.evaluation.builtin_systems import load_shared_encoder
from bethink.evaluation.files import (
    BatchOutbox,
    CachedLLM,
    QuestionRecord,
    RecordLog,
    ReplyCache,
    RequestFile,
)
from bethink.evaluation.plan import EvalOptions, RunFolder, make_plan
from bethink.evaluation.prompts import ReaderAndJudge
from bethink.evaluation.report import EvalReport, build_report, render_full_report
from bethink.evaluation.scores import quotes_evidence, token_f1
from bethink.evaluation.suites import LabelledHistory, LabelledQuestion, read_histories
from bethink.evaluation.systems import (
    RecalledText,
    SystemAdapter,
    SystemAnswer,
    SystemFactory,
    SystemSetting,
)
from bethink.llm import providers, requests
from bethink.llm.protocol import LLM
from bethink.nlp.embeddings import tokens
from bethink.nlp.embeddings.encoder import Encoder
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.progress import Progress, silent

_OVER_BUDGET_NOTICE = "The recalled text was over its budget."

# These kinds of `LLMError` concern a single request, so the run records them and continues. Any
# other kind, such as a wrong key, would affect every later request too, so it ends the run.
_SINGLE_REQUEST_FAILURES = ("overflow", "refused", "cut_off", "malformed", "failed")


@dataclass(frozen=True)
class EvalOutcome:
    """The result of one `bethink eval` command."""

    report: EvalReport | None
    """The report, or None while requests are waiting for their replies."""
    requests: list[RequestFile]
    """The batch files that the user has to submit."""
    notes: list[str]


def evaluate(
    options: EvalOptions,
    progress: Progress = silent,
    read: Callable[[Path], Iterable[LabelledHistory]] = read_histories,
) -> EvalOutcome:
    """Start or resume the run in `options.out`, and write its report if it finishes.

    Args:
        read: Returns the histories in `options.file`. It is called once to plan and once to run.
    """
    factories = [SystemFactory.from_name(name) for name in options.chosen_systems]
    encoder = load_shared_encoder(options.encoder)
    count_tokens = tokens.default_counter()  # Loading the encoder also downloads the tokenizer.
    plan, claims = make_plan(options, read(options.file), encoder)
    folder = RunFolder(options.out, plan)
    records = RecordLog(folder.path / "records.jsonl")
    replies = ReplyCache(folder.path / "cache.jsonl")
    notes = files.import_batch_replies(options.replies, replies) if options.replies else []
    if not options.uses_batch_files:
        replies.drop_rejections()
    outbox = BatchOutbox(folder.path / "requests", replies)

    with _open_models(options, replies, outbox, count_tokens) as models:
        runner = _QuestionRunner(
            folder=folder,
            records=records,
            outbox=outbox,
            count_tokens=count_tokens,
            encoder=encoder,
            models=models,
            progress=progress,
        )
        for history in read(options.file):
            for factory in factories:
                runner.run(history, factory)

    records.compact()
    if outbox.files:
        return EvalOutcome(None, outbox.files, notes)
    report = build_report(options.file.name, plan, records, claims)
    files.replace_text(folder.path / "report.json", json.dumps(asdict(report), indent=2) + "\n")
    files.replace_text(folder.path / "report.md", render_full_report(report))
    return EvalOutcome(report, [], notes)


@contextmanager
def _open_models(
    options: EvalOptions, replies: ReplyCache, outbox: BatchOutbox, count_tokens: TokenCounter
) -> Iterator[ReaderAndJudge | None]:
    """Yield the reader and the judge behind the reply cache, or None if the run uses no models."""
    if not (options.llm and options.judge):
        yield None
        return
    with ExitStack() as stack:

        def open_cached(choice: LLM | str) -> CachedLLM:
            llm = providers.resolve_llm(choice)
            name = providers.get_llm_name(llm)
            if options.uses_batch_files:
                return CachedLLM(name, replies, partial(outbox.defer, name.partition(":")[2]))
            if llm is not choice:  # A caller's own LLM object is the caller's to close.
                stack.callback(providers.close_llm, llm)
            return CachedLLM(
                name, replies, lambda id, prompt: requests.send_prompt(llm, prompt, count_tokens)
            )

        reader, judge = open_cached(options.llm), open_cached(options.judge)
        yield ReaderAndJudge(reader, judge, count_tokens, options.window)


@dataclass(kw_only=True)
class _QuestionRunner:
    """Takes each question as far as the available replies allow, and records every step."""

    folder: RunFolder
    records: RecordLog
    outbox: BatchOutbox
    count_tokens: TokenCounter
    encoder: Encoder | None
    models: ReaderAndJudge | None
    """None if only retrieval is measured."""
    progress: Progress
    _done: int = 0

    def run(self, history: LabelledHistory, factory: SystemFactory) -> None:
        """Put a history's questions to a system, which is built only if a question needs it."""
        with ExitStack() as stack, self._skip_if_deferred():
            get_system = cache(partial(self._build_system, history, factory, stack))
            for question, record in self._load_records(history, factory.name):
                has_result = (
                    record.finished or record.answered or self.folder.load_context(record.key)
                )
                system = None if has_result else get_system()
                with self._skip_if_deferred(), self._record_failure(record):
                    if isinstance(system, LLMError):
                        raise system
                    if system:
                        record = self._query_system(system, history, question, record)
                    if self.models and not record.finished:
                        self._answer_and_grade(self.models, question, record)
                self._done += 1
                self.progress("Evaluating", self._done, self.folder.plan.records)

    def _load_records(
        self, history: LabelledHistory, system: str
    ) -> Iterator[tuple[LabelledQuestion, QuestionRecord]]:
        """Yield each sampled question with its record at each budget, clearing earlier errors."""
        sampled = set(self.folder.plan.sample.questions)
        for question in (each for each in history.questions if each.id in sampled):
            for budget in self.folder.plan.budgets:
                blank = QuestionRecord(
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

    def _build_system(
        self, history: LabelledHistory, factory: SystemFactory, stack: ExitStack
    ) -> SystemAdapter | LLMError:
        """Make a system, and add the history to it.

        If a single request fails meanwhile, its error is returned rather than raised. It then fails
        each of this history's questions, and no others.
        """
        setting = SystemSetting(
            history=history.alias,
            folder=self.folder.store_folder(factory.module),
            count_tokens=self.count_tokens,
            encoder=self.encoder,
            llm=self.models.reader if self.models else None,
            window=self.folder.plan.window,
            llm_extraction=self.folder.plan.llm_extraction,
        )
        system = stack.enter_context(closing(SystemAdapter(factory, setting)))
        try:
            system.ingest(history.unlabelled_messages())
        except LLMError as error:
            if error.kind not in _SINGLE_REQUEST_FAILURES:
                raise
            return error
        return system

    def _query_system(
        self,
        system: SystemAdapter,
        history: LabelledHistory,
        question: LabelledQuestion,
        record: QuestionRecord,
    ) -> QuestionRecord:
        """Have the system answer if it can, or else recall. Return the updated record.

        Recalled text is saved for the reader, or scored at once if only retrieval is measured.
        """
        record = replace(record, extraction_tokens=system.extraction_tokens)
        if self.models and system.has_method("ask"):
            answer = system.ask(question.text, question.asked_at)
            return self._record_answer(question, record, answer)
        budget = system.budget(record.budget) if self.models else record.budget
        recalled = system.recall(question.text, budget, question.asked_at)
        size = self.count_tokens(recalled.text)
        if size > budget:
            recalled = replace(recalled, notices=[*recalled.notices, _OVER_BUDGET_NOTICE])
        if self.models:
            self.records.put(record)
            self.folder.save_context(record.key, recalled)
            return record
        is_complete = size <= budget and _has_all_evidence(recalled, history, question)
        return self.records.put(
            replace(record, tokens=size, evidence_complete=is_complete, notices=recalled.notices)
        )

    def _answer_and_grade(
        self, models: ReaderAndJudge, question: LabelledQuestion, record: QuestionRecord
    ) -> None:
        """Have the reader answer from the saved context, if necessary, then grade the answer."""
        if not record.answered and (recalled := self.folder.load_context(record.key)):
            text, spent = models.answer(recalled.text, question.text, question.asked_at)
            answer = SystemAnswer(text, spent, notices=recalled.notices)
            record = self._record_answer(question, record, answer)
            self.folder.delete_context(record.key)
        if record.answer is None:  # An abstention needs no judge.
            self.records.put(replace(record, judged_correct=not question.answerable))
            return
        (correct, reason), spent = models.grade(question, record.answer)
        self.records.put(
            replace(record, judged_correct=correct, judge_reason=reason, judge_tokens=spent)
        )

    def _record_answer(
        self, question: LabelledQuestion, record: QuestionRecord, answer: SystemAnswer
    ) -> QuestionRecord:
        is_locomo = self.folder.plan.sample.suite == "locomo"
        answered = replace(
            record,
            answered=True,
            answer=answer.text,
            rung=answer.rung,
            tokens=answer.tokens,
            notices=answer.notices,
            token_f1=token_f1(question, answer.text) if is_locomo else None,
        )
        return self.records.put(answered)

    @contextmanager
    def _record_failure(self, record: QuestionRecord) -> Iterator[None]:
        """Store the failure of a single request as the record's error, instead of raising it."""
        try:
            yield
        except LLMError as error:
            if error.kind not in _SINGLE_REQUEST_FAILURES:
                raise
            record = self.records.latest(record)
            model = "judge" if record.answered else "reader"
            self.records.put(replace(record, error=f"The {model} failed. {error}"))

    @contextmanager
    def _skip_if_deferred(self) -> Iterator[None]:
        """Leave the rest of the block to a later round, if it waits for a request in the outbox."""
        deferrals_before = self.outbox.deferrals
        try:
            yield
        except LLMError as error:
            if error.kind != "deferred" or self.outbox.deferrals == deferrals_before:
                raise


def _has_all_evidence(
    recalled: RecalledText, history: LabelledHistory, question: LabelledQuestion
) -> bool:
    """Return whether the text quotes all the evidence, and cites it if the system cites at all."""
    if recalled.message_ids is not None and not question.evidence <= set(recalled.message_ids):
        return False
    evidence = (message for message in history.messages if message.id in question.evidence)
    return all(
        quotes_evidence(recalled.text, message.text, question.answer) for message in evidence
    )
