import json

import pytest
from chat_exports import EXPORTS, mutated, needs_exports, packed, reads_or_refuses, said, sessions
from hypothesis import given

from bethink import InputError

USERS = [
    {"id": "U1", "name": "ines", "profile": {"real_name": "Ines Vaz"}, "tz_offset": -18000},
    {"id": "U2", "name": "teo", "real_name": "Teo", "tz": "Europe/Rome", "tz_offset": 7200},
    {"id": "U3", "name": "builds", "is_bot": True},
]


def stamp(second):
    return f"{1711184400 + second}.000100"


def message(second, text, user="U1", **extra):
    return {"type": "message", "user": user, "text": text, "ts": stamp(second), **extra}


def export(*messages, channel="garden", users=USERS, **others):
    channels = [{"id": "C1", "name": channel}]
    day = f"{channel}/2024-03-23.json"
    return {"users.json": users, "channels.json": channels, day: list(messages), **others}


@pytest.fixture
def load(memory, tmp_path):
    return lambda files: memory.import_files(packed(tmp_path / "export.zip", files))


INLINE = [{"type": "text", "text": "a<b, "}, {"type": "user", "user_id": "U2"}]
RICH = {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": INLINE}]}
ALERT = {"title": "Build 7", "fields": [{"title": "State", "value": "red"}]}
VARIED = export(
    message(0, "joined", subtype="channel_join"),
    message(
        1, "<@U2> <!here> see <#C1> &amp;lt; <https://a.org/?x&amp;y|this> <http://b.org|b.org>"
    ),
    message(2, "", "U2", blocks=[RICH]),
    message(3, "", None, subtype="bot_message", username="CI", attachments=[ALERT]),
    message(4, "New", "U3", blocks=[{"type": "section", "text": {"type": "mrkdwn", "text": "v2"}}]),
    message(5, "Hello", "U7", user_profile={"real_name": "Guest"}, files=[{"name": "plan.pdf"}]),
    message(6, "By app", bot_id="B1", attachments=[{"from_url": "https://a.org", "text": "Ad"}]),
    message(7, "This message was deleted.", "USLACKBOT", subtype="tombstone"),
)


def test_names_markup_and_roles_are_resolved(memory, load):
    summary = load(VARIED)
    assert [(m.speaker, m.role, m.text) for m in memory.messages()] == [
        ("Ines Vaz", "user", "@Teo @here see #garden &lt; this (https://a.org/?x&y) b.org"),
        ("Teo", "user", "a<b, @Teo"),
        ("CI", "tool", "Build 7\nState: red"),
        ("builds", "tool", "New\nv2"),
        ("Guest", "user", "Hello\n[file: plan.pdf]"),
        ("Ines Vaz", "user", "By app"),
    ]
    assert (summary.left_out["system notices"], summary.left_out["deleted messages"]) == (1, 1)
    assert not summary.skipped
    assert [f"{m.at:%H:%M%z}" for m in memory.messages()][:2] == ["04:00-0500", "10:00+0100"]


def test_a_thread_is_one_session_across_days(memory, load):
    later = {"garden/2024-03-25.json": [message(180_000, "Done", "U2", thread_ts=stamp(2))]}
    today = message(1, "Hi"), message(2, "Prune?", thread_ts=stamp(2)), message(3, "Lunch")
    load(export(*today, **later))
    assert sessions(memory) == [["Hi", "Lunch"], ["Prune?", "Done"]]


def test_direct_messages_are_named_after_their_members(memory, load):
    load(
        {
            "org_users.json": [*USERS, {"id": "U4", "name": "teo.b", "real_name": "Teo"}],
            "dms.json": [{"id": "D1", "members": ["U1", "U2"]}],
            "mpims.json": [{"id": "G1", "name": "mpdm-a--b-1", "members": ["U2", "U4"]}],
            "D1/2024-03-23.json": [message(1, "One")],
            "mpdm-a--b-1/2024-03-23.json": [message(1, "Two", "U4")],
        }
    )
    assert [(m.speaker, m.metadata["chat"]) for m in memory.messages()] == [
        ("Ines Vaz", "Ines Vaz, Teo (teo)"),
        ("Teo (teo.b)", "Teo (teo), Teo (teo.b)"),
    ]


def test_renaming_doubles_nothing_and_an_edit_corrects(memory, load):
    parent = message(1, "Ask <@U2>", thread_ts=stamp(1))
    load(export(parent, message(2, "At ten")))
    newer = parent, message(2, "At noon", edited={"ts": stamp(9)}), {**parent, "ts": stamp(3)}
    summary = load(export(*newer, channel="yard", users=[USERS[0], {"id": "U2", "name": "t"}]))
    assert (summary.added, summary.edited, summary.known) == (1, 1, 1)
    assert sessions(memory) == [["Ask @Teo", "Ask @t"], ["At noon"]]


def test_records_of_edits_give_each_message_once_as_it_ended(memory, load):
    files = export(
        message(1, "Draft"),
        message(2, None, subtype="message_changed", message=message(1, "Final")),
        message(3, "Last", edited={}),
        message(4, "Middle", subtype="message_changed", original=message(3, "First")),
    )
    load(files)
    assert load(files).edited == 0
    assert said(memory) == [("Ines Vaz", "Final"), ("Ines Vaz", "Last")]


def test_a_shared_message_is_not_believed_of_its_sharer(memory, load):
    shared = {"is_share": True, "author_name": "Teo", "text": "I live in Oslo."}
    load(export(message(1, "I work at Acme.", attachments=[shared])))
    memory.settle()
    assert [belief.value for belief in memory.beliefs()] == ["Acme"]


def test_one_day_imports_in_its_folder_or_alone(memory, write, tmp_path):
    for name, content in export(message(1, "Hi")).items():
        day = write(content, name=f"in/{name}")
    memory.import_files(day)
    assert memory.import_files(tmp_path / "in").added == 0
    memory.import_files(write([message(2, "Alone", "U9")], name="else/where/day.json"))
    assert said(memory) == [("Ines Vaz", "Hi"), ("U9", "Alone")]


def test_errors_name_the_file_and_the_place(load):
    with pytest.raises(InputError, match=r"23\.json.*item 2.*'ts'"):
        load(export(message(1, "Hi"), message(2, "Hi", ts="soon")))
    with pytest.raises(InputError, match=r"users\.json, line 1"):
        load(export(message(1, "Hi"), users="[{"))


@given(mutated(VARIED))
def test_any_record_gives_messages_or_an_input_error(memory, tmp_path, files):
    dumped = {name: json.dumps(content) for name, content in files.items()}
    reads_or_refuses(memory, packed(tmp_path / "export.zip", dumped))


@needs_exports
def test_a_real_export_imports(memory):
    folder = EXPORTS / "slack" / "lab-hub"
    records = [each for day in folder.glob("*/*.json") for each in json.loads(day.read_text())]
    summary = memory.import_files(folder)
    assert summary.formats == {"Slack": len(records) - summary.left_out["system notices"]}
    assert sorted(map(len, sessions(memory))) == [1, 3, 4]


def test_a_history_from_the_api_is_not_taken_for_plain_messages(memory, write):
    write({"members": USERS}, name="users.json")
    joined = {"type": "message", "subtype": "channel_join", "user": "U2", "text": "joined"}
    memory.import_files(write({"messages": [joined, message(1, "Hi <@U2>")]}, name="garden.json"))
    assert said(memory) == [("Ines Vaz", "Hi @Teo")]


def test_a_parent_that_does_not_name_its_thread_is_in_it(memory, write):
    memory.import_files(write([message(1, "Lunch?"), message(2, "Yes", thread_ts=stamp(1))]))
    assert memory.get(1).session == memory.get(2).session


@pytest.mark.parametrize("name", ["users.json", "users (1).json"])
@pytest.mark.parametrize("step", [1, -1])
def test_a_list_of_people_that_is_chosen_with_a_day_gives_the_names(memory, write, name, step):
    day = write([message(1, "Hi <@U2>")], name="one/2024-03-23.json")
    summary = memory.import_files(*[write(USERS, name=f"other/place/{name}"), day][::step])
    assert (said(memory), summary.skipped) == ([("Ines Vaz", "Hi @Teo")], {})
