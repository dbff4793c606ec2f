"""One scope in which everything grows: entities, values, repeated claims, events and runs."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from benchmarks.load.filling import SAMPLE
from bethink import Memory

_START = datetime.fromisoformat("2021-01-04")
_SYLLABLES = ("ba", "del", "fi", "gor", "ka", "lun", "mo", "pra", "sev", "tu", "vin")
_APART = timedelta(days=2)
_FRIENDS = 8  # new ones in each round


def fill(memory: Memory, messages: int) -> None:
    """With at least so many, in rounds of the sample history and some news."""
    number = 0
    while memory.status().messages < messages:
        for each in range(number, number := number + 5):
            _round(memory, each)
    memory.settle()


def name(number: int) -> str:
    digits = (number // len(_SYLLABLES) ** place % len(_SYLLABLES) for place in range(4))
    return "".join(_SYLLABLES[digit] for digit in digits).title()


def _round(memory: Memory, number: int) -> None:
    day = _START + number * _APART
    memory.add_many(
        each | {"at": day + timedelta(minutes=minute), "session": f"{each['session']}-{number}"}
        for minute, each in enumerate([*SAMPLE, *_news(number)])
    )
    unfounded = {"entity": "Ilka", "attribute": "job", "value": "editor"}
    memory.add("The wiki is down.", role="tool", at=day, claims=[unfounded])
    action = memory.journal.act(f"Deploy build {number}", tool="shell", at=day)
    memory.journal.result(action, "It is live.", at=day)
    memory.procedures.save(f"check-{name(number).lower()}", "Check a feed", ["Read it"], at=day)
    memory.procedures.save("deploy", "Deploy the service", [f"Ship {number // 10}"], at=day)
    memory.procedures.report("deploy", "success" if number % 7 else "timeout", at=day)
    memory.procedures.report(f"check-{name(0).lower()}", at=day)


def _news(number: int) -> Iterator[dict[str, Any]]:
    for friend in range(number * _FRIENDS, (number + 1) * _FRIENDS):
        who, where, what = (name(3 * friend + each) for each in range(3))
        for text in (
            f"My friend {who} Ilves lives in {where}.",
            f"{who} Ilves works at {what} Labs. I visited {where} yesterday.",
            f"I like {what} cheese.",
        ):
            yield {"session": "news", "speaker": "Ilka", "text": text}
