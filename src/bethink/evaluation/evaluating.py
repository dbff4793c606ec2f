"""A run, from its options to its report or to the requests that it waits for."""

import json
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from bethink.evaluation import batches, encoding, files, markdown, planning, suites
from bethink.evaluation.batches import Outbox, RequestFile
from bethink.evaluation.folder import Folder
from bethink.evaluation.options import Options
from bethink.evaluation.questioning import Examiners
from bethink.evaluation.records import Records
from bethink.evaluation.replies import CachedLLM, Replies
from bethink.evaluation.report import Report, report
from bethink.evaluation.running import Runner
from bethink.evaluation.suites import History
from bethink.evaluation.systems import Factory
from bethink.language import tokens
from bethink.llm import choice, requests
from bethink.llm.protocol import LLM
from bethink.progress import Progress, silent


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
    encoder = encoding.shared(options.encoder)
    count = tokens.default_counter()  # after the encoder, with which the tokenizer is downloaded
    plan, claims = planning.plan(options, read(options.file), encoder)
    folder = Folder(options.out, plan)
    records = Records(folder.path / "records.jsonl")
    replies = Replies(folder.path / "cache.jsonl")
    notes = batches.take_in(options.replies, replies) if options.replies else []
    if not options.by_batch:
        replies.drop_rejections()
    outbox = Outbox(folder.path / "requests", replies)

    with ExitStack() as stack:

        def cached(given: LLM | str) -> CachedLLM:
            llm = choice.chosen(given)
            name = choice.name_of(llm)
            if options.by_batch:
                return CachedLLM(name, replies, partial(outbox.defer, name.partition(":")[2]))
            if llm is not given:
                stack.callback(choice.close, llm)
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
    files.replace(folder.path / "report.md", markdown.whole(found))
    return Outcome(found, [], notes)
