import asyncio
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from anthropic import Anthropic, AsyncAnthropic
from anthropic.lib.tools import ToolError
from anthropic.tools.memory import BetaLocalFilesystemMemoryTool
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from llm_server import KEY, LLMServer, Reply, Said

from bethink import Memory
from bethink.integrations.anthropic import AsyncMemoryTool, MemoryTool

NOTES = "/memories/notes.md"
LISTING = (
    "Here're the files and directories up to 2 levels deep in {}, "
    "excluding hidden items and node_modules:\n"
)


@pytest.fixture
def tool(local):
    return MemoryTool(local)


def view(path, lines=None):
    return {"command": "view", "path": path, **({"view_range": lines} if lines else {})}


def create(path, text="text"):
    return {"command": "create", "path": path, "file_text": text}


def replace(path, old, new):
    return {"command": "str_replace", "path": path, "old_str": old, "new_str": new}


def insert(path, line, text):
    return {"command": "insert", "path": path, "insert_line": line, "insert_text": text}


def delete(path):
    return {"command": "delete", "path": path}


def rename(old, new):
    return {"command": "rename", "old_path": old, "new_path": new}


def tool_use_reply(number, command):
    use = {"type": "tool_use", "id": f"toolu_{number}", "name": "memory", "input": command}
    said = Said("", stop="tool_use").body("anthropic")
    return Reply(200, said | {"id": f"msg_{number}", "content": [use]})


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_the_sdks_runner_carries_out_every_command(memory, monkeypatch, mode):
    moved = "/memories/user/tastes.md"
    script = [
        (create(NOTES, "Likes tea\n"), f"File created successfully at: {NOTES}"),
        (insert(NOTES, 1, "Rows on Saturdays\n"), f"The file {NOTES} has been edited."),
        (
            replace(NOTES, "tea", "cocoa"),
            "The memory file has been edited. Here is the snippet showing the change (with line "
            "numbers):\n     1\tLikes cocoa\n     2\tRows on Saturdays\n     3\t",
        ),
        (rename(NOTES, moved), f"Successfully renamed {NOTES} to {moved}"),
        (
            view(moved, [2, 2]),
            f"Here's the content of {moved} with line numbers:\n     2\tRows on Saturdays",
        ),
        (create(NOTES), f"File created successfully at: {NOTES}"),
        (delete(NOTES), f"Successfully deleted {NOTES}"),
        (view(NOTES), f"The path {NOTES} does not exist. Please provide a valid path."),
    ]
    cache = {"type": "ephemeral"}
    asked = {"model": "claude", "max_tokens": 99, "messages": [{"role": "user", "content": "Hi"}]}

    async def run_async(url):
        tool = AsyncMemoryTool(memory, cache_control=cache)
        async with AsyncAnthropic(base_url=url, api_key=KEY) as client:
            await client.beta.messages.tool_runner(**asked, tools=[tool]).until_done()
        return await tool.message_id(moved)

    def run(url):
        tool = MemoryTool(memory, cache_control=cache)
        with Anthropic(base_url=url, api_key=KEY) as client:
            client.beta.messages.tool_runner(**asked, tools=[tool]).until_done()
        return tool.message_id(moved)

    with LLMServer(
        *(tool_use_reply(n, step[0]) for n, step in enumerate(script)), "Done."
    ) as server:
        server.stand_in(monkeypatch)
        id = run(server.url) if mode == "sync" else asyncio.run(run_async(server.url))
    first, *later = (request.body for request in server.requests)
    assert first["tools"] == [{"type": "memory_20250818", "name": "memory", "cache_control": cache}]
    results = [body["messages"][-1]["content"][0] for body in later]
    assert [result["content"] for result in results] == [reply for _, reply in script]
    assert [bool(result.get("is_error")) for result in results] == [False] * 7 + [True]
    assert [hit.message_id for hit in memory.search("tea cocoa text")] == [id]


NAMES = st.sampled_from(["a", "a.md", "b c", ".hidden"])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map(lambda names: "/".join(["/memories", *names]))
TEXTS = st.lists(st.sampled_from(["a", "b", "é", "\n", "\n", "\r\n", " "]), max_size=9).map("".join)


def outcome(tool, command):
    """Return the reply without the parts that differ by design, or None for an error."""
    try:
        reply = tool.call(command)
    except ToolError:
        return None
    lines = reply.replace(" and node_modules", "").split("\n")
    if not reply.startswith("Here're"):
        return lines
    sizeless = (re.sub(r"^\S+(?=\t.*/$)", "", line) for line in lines[2:])  # those of folders
    return sorted([lines[0], *(line for line in sizeless if "/memories/bethink" not in line)])


class LikeTheSdksFiles(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.memory, self.folder = Memory(":memory:", encoder=None), TemporaryDirectory()
        self.ours = MemoryTool(self.memory)
        self.theirs = BetaLocalFilesystemMemoryTool(self.folder.name)

    def teardown(self):
        for path in ["/memories", *self.paths()]:
            self.agree(view(path))
        self.memory.close()
        self.folder.cleanup()

    def paths(self):
        found = Path(self.folder.name, "memories").rglob("*")
        return sorted(f"/{each.relative_to(self.folder.name).as_posix()}" for each in found)

    def some(self, data):
        return data.draw(st.sampled_from([*self.paths(), "/memories/none"]))

    def agree(self, command):
        assert outcome(self.ours, command) == outcome(self.theirs, command)
        for path in reversed(self.paths()):  # we keep no empty folder
            if (each := Path(self.folder.name + path)).is_dir() and not any(each.iterdir()):
                each.rmdir()

    @rule(files=st.dictionaries(PATHS, TEXTS, min_size=1, max_size=3))
    def creates(self, files):
        for path, text in files.items():
            self.agree(create(path, text))

    @precondition(paths)
    @rule(data=st.data(), lines=st.sampled_from([None, [1, -1], [0, 2], [1, 99]]))
    def views(self, data, lines):
        self.agree(view(self.some(data), lines))

    @precondition(paths)
    @rule(data=st.data(), old=st.sampled_from(["a", "b", "é", "\n", "aa", "\na", ""]), new=TEXTS)
    def replaces(self, data, old, new):
        self.agree(replace(self.some(data), old, new))

    @precondition(paths)
    @rule(data=st.data(), line=st.integers(-1, 3), text=TEXTS)
    def inserts(self, data, line, text):
        self.agree(insert(path := self.some(data), line, text))
        self.agree(view(path))

    @precondition(paths)
    @rule(data=st.data())
    def deletes(self, data):
        self.agree(delete(self.some(data)))

    @precondition(paths)
    @rule(data=st.data(), new=PATHS)
    def renames(self, data, new):
        self.agree(rename(self.some(data), new))


TestLikeTheSdksFiles = LikeTheSdksFiles.TestCase
TestLikeTheSdksFiles.settings = settings(max_examples=8, stateful_step_count=25)

GONE, FOLDER = "/memories/gone", "/memories/work"
ERRORS = [
    (view(GONE), f"The path {GONE} does not exist. Please provide a valid path."),
    (create(NOTES), f"Error: File {NOTES} already exists"),
    (create(FOLDER), f"Error: File {FOLDER} already exists"),
    (
        replace(FOLDER, "a", "b"),
        f"Error: The path {FOLDER} does not exist. Please provide a valid path.",
    ),
    (
        replace(NOTES, "gin", "b"),
        f"No replacement was performed, old_str `gin` did not appear verbatim in {NOTES}.",
    ),
    (
        replace(NOTES, "tea", "b"),
        "No replacement was performed. Multiple occurrences of old_str `tea` in lines: 1, 3. "
        "Please ensure it is unique",
    ),
    (insert(GONE, 0, "a"), f"Error: The path {GONE} does not exist"),
    (
        insert(NOTES, 4, "a"),
        "Error: Invalid `insert_line` parameter: 4. "
        "It should be within the range of lines of the file: [0, 3]",
    ),
    (delete(GONE), f"Error: The path {GONE} does not exist"),
    (rename(GONE, "/memories/new"), f"Error: The path {GONE} does not exist"),
    (rename(NOTES, FOLDER), f"Error: The destination {FOLDER} already exists"),
]
MISTAKES = [
    (view(NOTES, [3, 2]), "view_range"),
    (view(NOTES, [9, 12]), "view_range"),
    (view(NOTES, [1]), "view_range"),
    ({"command": "create", "path": GONE}, "Invalid `file_text`"),
    (insert(NOTES, "last", "a"), "Invalid `insert_line`"),
    (view(7), "Invalid `path`"),
    (replace(NOTES, "rum", 7), "Invalid `new_str`"),
    ({"command": "undo_edit", "path": NOTES}, "Invalid `command`"),
    ({"path": NOTES}, "Invalid `command`"),
    (create(f"{NOTES}/inner"), "is a file, not a folder"),
    (create("/memories/" + "n" * 1000), "too long a name"),
    (rename(FOLDER, "/memories/" + "n" * 985), "too long a name"),
    (create("/memories/two\nlines"), "printable"),
    (create("/memories"), "already exists"),
    (delete("/memories/"), "must stay"),
    (rename("/memories", GONE), "must stay"),
    (rename(FOLDER, f"{FOLDER}/inner"), "into itself"),
    (create("/memories/bethink/mine.md"), "read-only"),
    (replace("/memories/bethink/README.md", "a", "b"), "read-only"),
    (delete("/memories//bethink/messages/1"), "read-only"),
    (rename(NOTES, "/memories/./bethink"), "read-only"),
]


def test_errors_have_the_documented_words_and_change_nothing(local, tool):
    for path in (NOTES, f"{FOLDER}/longer.md", f"{FOLDER}/a"):
        tool.call(create(path, "tea\nrum\ntea or tea\n"))
    for command, words in ERRORS + MISTAKES:
        with pytest.raises(ToolError) as raised:
            tool.call(command)
        assert words in raised.value.content
        assert (command, words) in MISTAKES or words == raised.value.content
    assert [each.state for each in local.messages()] == ["current"] * 3


def test_no_command_takes_a_path_outside_memories(local, tool):
    tool.call(create(NOTES))
    outside = ["", "/", "memories/a", "/memoriesX/a", "/notes.md", "/memories/../a"]
    for path in [*outside, "/memories/a/..", "/memories/..\\a", "/memories/%2e%2e%2fa"]:
        edits = [replace(path, "a", "b"), insert(path, 0, "a"), delete(path)]
        for command in (view(path), create(path), rename(NOTES, path), rename(path, GONE), *edits):
            with pytest.raises(ToolError, match="is not allowed"):
                tool.call(command)
    assert local.status().messages == 1


def test_a_listing_has_sizes_and_two_levels_and_no_hidden_items(tool):
    sizes = {"b.md": 1536, "a/x.md": 0, "a/deep/y.md": 2048, ".seen": 1, "node_modules/z": 1}
    for name, size in sizes.items():
        tool.call(create(f"{FOLDER}/{name}", "x" * size))
    assert tool.call(view(FOLDER)) == LISTING.format(FOLDER) + (
        f"3.5K\t{FOLDER}\n2K\t{FOLDER}/a/\n2K\t{FOLDER}/a/deep/\n0B\t{FOLDER}/a/x.md\n"
        f"1.5K\t{FOLDER}/b.md"
    )


def test_a_file_of_a_million_lines_is_not_shown(tool):
    tool.call(create(NOTES, "\n" * 999_999))
    with pytest.raises(ToolError, match="exceeds maximum line limit of 999,999 lines"):
        tool.call(view(NOTES))


@pytest.mark.parametrize("omitted", [{}, {"new_str": None}])
def test_a_replacement_without_new_text_deletes_the_old(local, tool, omitted):
    tool.call(create(NOTES, "tea, rum, gin"))
    command = {"command": "str_replace", "path": NOTES, **omitted}
    assert tool.call({**command, "old_str": "rum, "}).endswith("1\ttea, gin")
    reply = asyncio.run(AsyncMemoryTool(local).call({**command, "old_str": ", gin"}))
    assert reply.endswith("1\ttea")


def test_a_file_of_16000_characters_is_shown_whole(tool):
    tool.call(create(NOTES, "tea\n" * 3999 + "rum!"))
    assert tool.call(view(NOTES)).endswith("4000\trum!")


@pytest.mark.parametrize(
    "text",
    [
        "".join(f"Note {number}\n" for number in range(5000)),
        " ".join(f"word{number}" for number in range(5000)),
        "\n".join(["first", "é\t" * 20_000, "", "x " * 7996 + "y", "z " * 9000, "last"]),
    ],
    ids=["short lines", "one line", "both"],
)
def test_a_long_view_is_truncated_and_its_directions_lead_to_all_the_rest(tool, text):
    tool.call(create(NOTES, text))
    lines, command, views = {}, view(NOTES), 0
    while command:
        _, *rows = tool.call(command).split("\n")
        command, views = None, views + 1
        if rows[-1].startswith("[Truncated"):
            notice = rows.pop()
            assert len("\n".join(rows)) <= 16_000
            if more := re.search(r"view_range \[(\d+), (\d+)\]", notice):
                command = view(NOTES, [int(more[1]), int(more[2])])
            else:
                command = view(re.search(r"view (/.*)\]", notice)[1])
        for number, _, part in (row.partition("\t") for row in rows):
            lines[int(number)] = lines.get(int(number), "") + part
    assert views > 2
    assert lines == dict(enumerate(text.split("\n"), 1))


def test_a_snippet_and_a_message_are_truncated_like_a_file(local, tool):
    said = local.add("la " * 20_000)
    tool.call(create(NOTES, "tea " + "la " * 20_000))
    for command in (replace(NOTES, "tea", "rum"), view(f"/memories/bethink/messages/{said.id}")):
        reply = tool.call(command)
        assert "[Truncated" in reply
        assert len(reply) < 16_300


def test_a_cited_number_shows_that_message_where_ids_are_numbers_too(local, tool):
    for id, text in [("2", "first"), ("9", "second")]:
        local.add(text, id=id, role="assistant")
    for name, text in [("1", "first"), ("2", "second"), ("9", "second")]:
        assert tool.call(view(f"/memories/bethink/messages/{name}")).endswith(text)


def test_a_file_is_recalled_as_the_assistants_word_and_never_believed(local, tool):
    tool.call(create(NOTES, "# Sefa\nI live in Leith. Sefa works at Norvane.\n"))
    context = local.recall("Where does Sefa work?")
    assert context.message_ids == [tool.message_id(NOTES)]
    assert f"assistant: {NOTES} — # Sefa I live in Leith." in context.text
    assert (local.beliefs(), tool.message_id(GONE)) == ([], None)
    assert "notes" not in MemoryTool(local.scoped("other")).call(view("/memories"))


def test_the_model_is_notified_when_a_secret_was_removed(tool):
    secret = "sk-" + "A1" * 15
    assert "Markers took" in tool.call(create(NOTES, f"First {secret}\n"))
    reply = tool.call(replace(NOTES, "First", f"Second {secret} after"))
    assert "1\tSecond [secret removed] after [secret removed]\n" in reply
    assert "Markers took" in reply
    assert "Markers took" not in tool.call(insert(NOTES, 0, "Plain"))


def test_deleting_a_moved_folder_destroys_what_it_ever_held(local, path, tool):
    tool.call(create(f"{FOLDER}/clinic.md", "Zyxmoor House"))
    tool.call(replace(f"{FOLDER}/clinic.md", "Zyxmoor", "Vantry"))
    tool.call(rename(FOLDER, "/memories/old"))
    tool.call(delete("/memories/old"))
    held = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert [word for word in (b"Zyxmoor", b"Vantry", b"clinic") if word in held] == []
    assert tool.call(create(f"{FOLDER}/clinic.md")).startswith("File created")


def test_clearing_destroys_the_files_and_no_other_message(local, tool):
    said = local.add("Bins go out on Tuesday")
    tool.call(create(NOTES))
    assert asyncio.run(AsyncMemoryTool(local).clear_all_memory()) == "All memory cleared"
    assert local.messages().items == [said]


def test_the_reserved_folder_recalls_and_reads_the_scopes_other_messages(local, tool):
    assert "\t/memories/bethink/README.md" in tool.call(view("/memories"))
    assert "/recall/QUESTION" in tool.call(view("/memories/bethink/README.md"))
    assert "Nothing in memory" in tool.call(view("/memories/bethink/recall/keys"))
    local.add("I live in Leith.", speaker="Ilka", id="chat/../1", at="2025-02-17")
    recalled = tool.call(view("/memories/bethink/recall/Where does Ilka live and/or work?"))
    assert "[1] Ilka: I live in Leith." in recalled
    for name in ("1", "[1]", "chat/../1"):
        assert tool.call(view(f"/memories/bethink/messages/{name}")).endswith(
            "[1] Ilka (user), 2025-02-17 00:00, id chat/../1\n     2\tI live in Leith."
        )
    hidden = [local.add("Be brief", role="system"), local.retract(local.add("Wrong").id)]
    for name in ("99", *(each.id for each in hidden)):
        with pytest.raises(ToolError, match="does not exist"):
            tool.call(view(f"/memories/bethink/messages/{name}"))


def test_no_concurrent_edit_is_lost(memory):
    tool = MemoryTool(memory)
    tool.call(create(NOTES, ""))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: tool.call(insert(NOTES, 0, f"line {n}")), range(12)))
    assert len(set(re.findall(r"\tline \d+", tool.call(view(NOTES))))) == 12


def test_without_the_sdk_the_import_names_the_extra():
    code = "import sys; sys.modules['anthropic'] = None; import bethink.integrations.anthropic"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "extra `anthropic`" in run.stderr
