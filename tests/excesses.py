"""Input at and past each limit of the library, run as one child of `test_limits.py`.

Each case is a function of a `Memory`. The child prints what came of each as JSON.
"""

import gzip
import json
import lzma
import struct
import sys
import zipfile
import zlib
from functools import reduce
from itertools import repeat
from pathlib import Path
from unittest.mock import patch

from bethink import Memory
from bethink.storage.ledger import validation
from bethink.transfer.importers import files, sources

MB = 10**6
WITHIN, PAST = {}, {}
"""By name. What is past a limit comes with the words of its refusal, and how much may be taken."""
taken = 0


def counted(item):
    global taken
    while True:
        taken += 1
        yield item


def deep(levels):
    return reduce(lambda inner, _: {"in": inner}, range(levels), 1)


def multiplied(leaf="x"):
    """A few kilobytes that are 1,000 ** 5 values when written out."""
    return reduce(lambda inner, _: [inner] * 1000, range(5), leaf)


def circular():
    found = []
    found.append(found)
    return found


def file(name, *pieces):
    """Compressed, so that the disk need not hold it. A piece may come with a number of times."""
    with Path(name).open("wb") as stream:
        for piece in pieces:
            text, times = piece if isinstance(piece, tuple) else (piece, 1)
            stream.write(gzip.compress(text.encode(), 1) * times)
    return name


class Endless:
    """JSON text that never ends, counted in characters."""

    def __init__(self, start, then):
        self._start, self._then = start, then

    def read(self, size):
        global taken
        taken += size
        start, self._start = self._start, ""
        return start or self._then * (size // len(self._then))


def past(name, words, case, most_taken=0):
    PAST[name] = (case, words, most_taken)


def adding(**given):
    return lambda memory: memory.add(**{"text": "Hello", **given})


def importing(*given):
    return lambda memory: memory.import_files(file(*given))


def saving(**given):
    return lambda memory: memory.procedures.save(
        **{"name": "p", "description": "Do it.", "steps": ["Go."], **given}
    )


def skill(text):
    def case(memory):
        Path("skill.md").write_text(text)
        memory.procedures.import_skills("skill.md")

    return case


def batch_of_long_texts(memory):
    with patch.object(validation, "redact", str):  # of 200 MB it would take all the tests' time
        memory.add_many(counted({"text": "x" * (10 * MB)}))


def composed(memory, levels, argument):
    procedures = memory.scoped(f"composed {levels}").procedures
    procedures.save("p0", "Do it.", ["Say {x}."], parameters=["x"])
    for n in range(1, levels + 1):
        procedures.compose(f"p{n}", "Do it.", [(f"p{n - 1}", {"x": argument})], parameters=["x"])
    return procedures.check(f"p{levels}", {"x": "word"})


def checking(**given):
    def case(memory):
        procedures = memory.scoped("checking").procedures
        procedures.save("p", "Do it.", ["Say {x}."], parameters=["x"], preconditions=["ready"])
        procedures.check("p", **given)

    return case


def zip_with_directory(entries, size=None):
    """Only a directory, in a sparse file."""

    def case(memory):
        directory = (b"PK\1\2" + bytes(42)) * entries
        with Path("many.zip").open("wb") as stream:
            stream.write(b"PK\3\4" + directory)
            stream.seek(4 + (length := size or len(directory)))
            stream.write(struct.pack("<4s4H2LH", b"PK\5\6", 0, 0, 1, 1, length, 4, 0))
        memory.import_files("many.zip")

    return case


def zipped(method, levels=1):
    def case(memory):
        name, content = "notes.md", b"The kiln is lit."
        for _ in range(levels):
            with zipfile.ZipFile("notes.zip", "w", method) as archive:
                archive.writestr(name, content)
            name, content = "inner.zip", Path("notes.zip").read_bytes()
        memory.import_files("notes.zip")

    return case


def xz_with_a_vast_dictionary(memory):
    packed = bytearray(lzma.compress(b"The kiln is lit.", preset=0))
    packed[16] = 39  # 3 GB, in the header of the first block
    packed[20:24] = struct.pack("<L", zlib.crc32(packed[12:20]))
    Path("notes.md.xz").write_bytes(packed)
    memory.import_files("notes.md.xz")


def restoring(metadata):
    def case(memory):
        source = memory.scoped("exported")
        source.add("Hello", id="one", metadata={"a": 1})
        text = Path(source.export("export.jsonl", overwrite=True).path).read_text("utf-8")
        memory.import_files(file("altered.jsonl", text.replace('{"a":1}', metadata())))

    return case


def adapter(name):
    def opened(memory):
        from bethink.integrations import langgraph, mem0
        from bethink.integrations.openai_agents import items

        adapters = {"graph": langgraph.BethinkStore, "mem0": lambda m: mem0.Memory(store=m)}
        return items if name == "agents" else adapters[name](memory)

    return opened


graph, mem0, agents = map(adapter, ("graph", "mem0", "agents"))
A = "a" * MB
CHAT = '{"text": "Hello"}\n'

WITHIN.update(
    {
        "text": lambda m: validation.clean_text("語" * (10 * MB // 3) + "x"),
        "metadata": adding(metadata={"a": "x " * 32_763}),
        "depth": adding(metadata=deep(100)),
        "id": adding(id="i" * 500),
        "claims": adding(claims=[{"entity": "I", "attribute": "a", "value": "b"}] * 100),
        "query": lambda m: m.recall("kiln " * (4 * MB)),
        "filters": lambda m: m.messages(
            **{name: list(map(str, range(5000))) for name in ("speaker", "actor", "session")}
        ),
        "also": lambda m: m.search("kiln", also=repeat("other", 100_000)),
        "page": lambda m: m.messages(limit=10**30),
        "k and budget": lambda m: (m.search("kiln", k=10**30), m.recall("kiln", budget=10**30)),
        "parts": lambda m: (saving()(m), m.procedures.compose("all", "Do it.", ["p"] * 200)),
        "levels of parts": lambda m: composed(m, 10, "{x}{x}"),
        "arguments": checking(arguments={"x": "a" * (MB - 10)}),
        "a zip in a zip": zipped(zipfile.ZIP_DEFLATED, 2),
        "a record": lambda m: next(files.read_json_records(Endless('{"a":"' + A * 30 + '"}', " "))),
        "a restore": restoring(lambda: '{"a":1}'),
        "a graph's value": lambda m: graph(m).put(("n",), "k", deep(100)),
    }
)

past("text", "10 MB", lambda m: m.add("x" * (10 * MB + 1)))
past("text, far", "10 MB", lambda m: m.add("é" * (130 * MB)))
past("metadata", "64 KB", adding(metadata={"a": "x " * 32_764}))
past("metadata, far", "64 KB", lambda m: m.add("Hello", metadata={"a": [A] * 10_000}))
past("metadata, multiplied", "64 KB", adding(metadata={"a": multiplied()}))
past("depth", "100 deep", adding(metadata=deep(101)))
past("depth, far", "100 deep", lambda m: m.add("Hello", metadata=deep(5000)))
past("depth, endless", "100 deep", adding(metadata={"a": circular()}))
past("id", "500 characters", adding(id="i" * 501))
past("id, a number", "500 characters", adding(id=10**5000))
past("scope", "200 printable", lambda m: m.scoped("s" * 201))
past("observed value", "1000 characters", lambda m: m.observe("I", "motto", "v" * 1001))
past("claims", "100 claims", lambda m: m.add("Hello", claims=counted({})), 101)
past("batch", "100,000 messages", lambda m: m.add_many([{"text": "a"}] * 100_001))
past(
    "batch, endless",
    "100,000 messages",
    lambda m: m.add_many(counted({"role": "user", "content": ""})),
    100_001,
)
past("batch, long", "200,000,000 characters", batch_of_long_texts, 21)
past("chat, deep", "100 deep", lambda m: m.add_many([{"content": circular()}]))
past("chat, long", "100,000,000", lambda m: m.add_many([{"content": [A] * 10_000}]))
past("also", "100,000 scopes", lambda m: m.search("kiln", also=counted("s")), 100_001)
past("a key's scopes", "100,000 scopes", lambda m: m.keys.create("k", scopes=["s"] * 100_001))
past("filter", "5,000 names", lambda m: m.messages(session=["s"] * 5001))
past("filter, deep", "100 deep", lambda m: m.messages(metadata={"a": {"eq": deep(5000)}}))
past("filter, long", "1,000,000", lambda m: m.messages(metadata={"a": {"in": [A, A]}}))
past("grounds", "10,000 entries", lambda m: m.journal.decide("Go", based_on=counted(1)), 10_001)
past("grounds, deep", "100 deep", lambda m: m.journal.decide("Go", based_on=circular()))
past("an action", "64 KB", lambda m: m.journal.act("Go", arguments={"a": multiplied()}))

past("procedure", "500 KB", saving(notes="n" * 500_001))
past("procedure, far", "500 KB", saving(steps=[A] * 10_000))
past("procedure, steps", "500 KB", saving(steps=["a"] * 900_000))
past("precondition", "2,000 characters", saving(preconditions=["p" * 2001]))
past("precondition, deep", "100 deep", saving(preconditions=["a == " + "[" * 600 + "]" * 600]))
past("parts", "200 parts", lambda m: m.procedures.compose("all", "Do it.", ["p"] * 201))
past("parts that double", "1,000,000 characters", lambda m: composed(m, 12, "{x}" * 10))
past("arguments", "1,000,000 characters", checking(arguments={"x": A}))
past("facts", "100 deep", checking(arguments={"x": 1}, facts={"ready": deep(5000)}))
past("skill", "2,000,000 characters", skill(A * 3))
past("skill, lines", "20,000 lines", skill("- a\n" * 20_001))
past("YAML, deep", "12 levels", skill(f"---\na: {'[' * 12}{']' * 12}\n---\nMix."))
ALIASES = "".join(f"k{n + 1}: &k{n + 1} [{f'*k{n}, ' * 9}]\n" for n in range(10))
past("YAML, aliases", "500,000 characters", skill(f"---\nk0: &k0 x\n{ALIASES}---\nMix."))

past(
    "record, endless",
    "100,000,000 characters",
    lambda m: next(files.read_json_records(Endless('{"a":"', "x"))),
    101 * MB,
)
past(
    "record, values",
    "2,000,000 values",
    lambda m: next(files.read_json_records(Endless('{"a":[', "0,"))),
    5 * MB,
)
past("record, deep", "too deep", importing("a.jsonl", CHAT, '{"a":' * 100_000))
past("line", "50,000,000 characters", importing("a.txt", "\ufeffHello\n\n", (A, 1000)))
past("notes", "10 MB", importing("a.md", "\ufeff", (A * 11 + "\n", 60)))
past("row", "25,000,000 characters", importing("a.csv", '\ufefftext,role\n"', (A + "\n", 1000)))
past("row, cells", "2,000,000 delimiters", importing("a.csv", "text,role\n", ("ab," * MB, 15)))
past("zip, files", "1,000,000 files", zip_with_directory(sources.MAX_MEMBERS + 1))
past("zip, directory", "128 MB", zip_with_directory(1, size=3000 * MB))
past("zip, nested", "within 2 others", zipped(zipfile.ZIP_DEFLATED, 3))
past("zip, bzip2", "cannot be limited", zipped(zipfile.ZIP_BZIP2))
past("xz", "more memory", xz_with_a_vast_dictionary)
past("restore, deep", "cut off or damaged", restoring(lambda: '{"a":' * 100_000))

past("a graph's value", "100 deep", lambda m: graph(m).put(("n",), "k", deep(101)))
past("a graph's keys", "10 MB", lambda m: graph(m).put(("n",), "k", {A: [1] * 10_000}))
past("a graph's filter", "100 deep", lambda m: graph(m).search(("n",), filter=deep(5000)))
past("mem0's filter", "100 deep", lambda m: mem0(m).search("kiln", filters={"AND": circular()}))
past("an agent's item", "100,000,000", lambda m: agents(m).validate_item({"content": [A] * 10_000}))


def outcome(case, memory):
    global taken
    taken, error = 0, None
    try:
        case(memory)
    except Exception as raised:  # noqa: BLE001 - the test is of which it was
        error = f"{type(raised).__name__}: {raised}"
    return {"error": error, "taken": taken, "messages": memory.status().messages}


if __name__ == "__main__":
    with Memory("memory.db", encoder=None) as store:
        within = {n: outcome(case, store.scoped(f"within {n}")) for n, case in WITHIN.items()}
        refused = {n: outcome(each[0], store.scoped(n)) for n, each in PAST.items()}
    json.dump({"within": within, "past": refused}, sys.stdout)
