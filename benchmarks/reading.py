"""Measure how the memory and time of an import grow with the size of the file.

Each file is read in a new process as `--dry-run` reads it: parsed, redacted and checked against the
store. A real import reads it once more to write it, which `--store` includes.
"""

import argparse
import csv
import json
import random
import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from importlib.resources import files
from itertools import count, islice
from multiprocessing import get_context
from pathlib import Path
from typing import IO, NamedTuple

from bethink import Memory


class Said(NamedTuple):
    number: int
    at: datetime
    speaker: str
    text: str


def talk(file: IO[str], size: int) -> Iterator[Said]:
    """Lines of the sample history, in new combinations, until the file has this many bytes."""
    sample = files("bethink.cli").joinpath("demo_history.jsonl").read_text(encoding="utf-8")
    texts = [json.loads(line)["text"] for line in sample.splitlines()]
    draw, start = random.Random(1), datetime(2015, 1, 1, tzinfo=UTC)
    for number in count():
        if number % 100 == 0 and file.tell() >= size:
            return
        text = " ".join(draw.choices(texts, k=draw.randint(1, 6)))
        yield Said(number, start + timedelta(minutes=number), draw.choice(["Ann", "Bo"]), text)


def chatgpt(file: IO[str], said: Iterator[Said]) -> None:
    while some := list(islice(said, 20)):
        nodes = {
            str(each.number): {
                "parent": str(each.number - 1),
                "message": {
                    "author": {"role": "assistant" if each.number % 2 else "user"},
                    "create_time": each.at.timestamp(),
                    "content": {"content_type": "text", "parts": [each.text]},
                },
            }
            for each in some
        }
        record = {"id": f"c{some[0].number}", "mapping": nodes}
        file.write(("," if some[0].number else "[") + json.dumps(record))
    file.write("]")


def telegram(file: IO[str], said: Iterator[Said]) -> None:
    """One chat, and so one JSON value."""
    file.write('{"name": "Bo", "type": "personal_chat", "id": 7, "messages": [')
    for number, at, speaker, text in said:
        times = {"date": f"{at:%FT%T}", "date_unixtime": str(int(at.timestamp()))}
        record = {"id": number, "type": "message", **times, "from": speaker, "text": text}
        file.write("," * bool(number) + json.dumps(record))
    file.write("]}")


def whatsapp(file: IO[str], said: Iterator[Said]) -> None:
    for _, at, speaker, text in said:
        file.write(f"{at:%d/%m/%y, %H:%M} - {speaker}: {text}\n")


def table(file: IO[str], said: Iterator[Said]) -> None:
    writer = csv.writer(file)
    writer.writerow(["time", "speaker", "text"])
    writer.writerows((at.isoformat(), speaker, text) for _, at, speaker, text in said)


WRITERS: dict[str, Callable[[IO[str], Iterator[Said]], None]] = {
    "chatgpt.json": chatgpt,
    "telegram.json": telegram,
    "whatsapp.txt": whatsapp,
    "table.csv": table,
}


def imported(path: Path, dry_run: bool) -> tuple[int, float, float]:
    """The messages, the seconds, and the process's peak in MB."""
    with Memory(path.with_name("store.db"), encoder=None) as memory:
        start = time.process_time()
        added = memory.import_files(path, dry_run=dry_run).added
        seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return added, seconds, peak / (10**6 if sys.platform == "darwin" else 10**3)


def measured(name: str, megabytes: int, dry_run: bool) -> tuple[int, float, float]:
    with tempfile.TemporaryDirectory() as folder:
        with Path(folder, name).open("w", encoding="utf-8", newline="") as file:
            WRITERS[name](file, talk(file, megabytes * 10**6))
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            return fresh.submit(imported, Path(folder, name), dry_run).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", default=list(WRITERS), help=", ".join(WRITERS))
    parser.add_argument("--megabytes", type=int, default=50, help="and ten times as many")
    parser.add_argument("--store", action="store_true", help="write the messages too")
    arguments = parser.parse_args()
    for name in arguments.files:
        sizes = (arguments.megabytes, 10 * arguments.megabytes)
        small, large = (measured(name, size, not arguments.store) for size in sizes)
        print(
            f"{name}: {large[0]:,} messages; "
            f"memory {large[2] / small[2]:.2f} times ({small[2]:.0f} MB, {large[2]:.0f} MB); "
            f"time {large[1] / small[1]:.1f} times ({small[1]:.1f} s, {large[1]:.1f} s)",
            flush=True,
        )


if __name__ == "__main__":
    main()
