"""The texts of this folder, and memories that hold them."""

import json
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

from bethink import Memory

SPLITS = ("dev", "held-out")
NOW = datetime(2025, 6, 30, 12, tzinfo=UTC)


class Question(NamedTuple):
    text: str
    answer: str
    """The id of the one entry that holds it."""
    kind: str
    split: str


def lines(name: str) -> Iterator[dict[str, Any]]:
    text = Path(__file__).with_name(f"{name}.jsonl").read_text(encoding="utf-8")
    return map(json.loads, text.splitlines())


def add_facts(memory: Memory, random: Random) -> list[Question]:
    """In a random order and over three years, so that no entry's neighbour helps."""
    facts = list(lines("facts"))
    random.shuffle(facts)
    stored = memory.add_many(
        {"text": each["text"], "at": NOW - timedelta(days=len(facts) - number)}
        for number, each in enumerate(facts)
    )
    return [
        Question(each["question"], message.id, "semantic", each["split"])
        for each, message in zip(facts, stored, strict=True)
        if "question" in each
    ]


def add_episodes(memory: Memory) -> list[Question]:
    """A day is one session, so nothing tells where an episode ends."""
    questions, at = [], NOW
    for episode in lines("episodes"):
        morning = datetime.combine(date.fromisoformat(episode["day"]), time(9), UTC)
        at, ids = at if at.date() == morning.date() else morning, list[str]()
        for kind, actor, text, rests_on, *outcome in episode["entries"]:
            at += timedelta(minutes=20)
            source: dict[str, Any] = {"actor": actor, "at": at, "session": episode["day"]}
            grounds = [ids[position] for position in rests_on]
            if kind == "message":
                ids.append(memory.add(text, speaker=actor, **source).id)
            elif kind == "result":
                ids.append(memory.journal.result(grounds, text, outcome=outcome[0], **source).id)
            else:
                record = memory.journal.act if kind == "action" else memory.journal.decide
                ids.append(record(text, based_on=grounds, **source).id)
        if asked := episode.get("question"):
            answer = ids[asked["answer"]]
            questions.append(Question(asked["text"], answer, asked["kind"], asked["split"]))
    return questions
