import pytest

from bethink import InputError

ROWS = [
    ["time", "speaker", "text", "priority"],
    ["2025-03-24 09:00", "Zoë", '"Café at nine, then?\nOr ""ten""."', "2"],
    ["2025-04-02 19:30", "assistant", "Nine it is", "10"],
]
SAID = [
    ("2025-03-24 09:00", "Zoë", "user", 'Café at nine, then?\nOr "ten".', {"priority": 2}),
    ("2025-04-02 19:30", "assistant", "assistant", "Nine it is", {"priority": 10}),
]
CLEAN = "".join(",".join(row) + "\n" for row in ROWS)


def table(delimiter):
    return "".join(delimiter.join(row) + "\n" for row in ROWS)


def dated(first, second):
    return CLEAN.replace("2025-03-24 09:00", first).replace("2025-04-02 19:30", second)


def said(memory):
    return [(f"{m.at:%F %R}", m.speaker, m.role, m.text, m.metadata) for m in memory.messages()]


SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "excel's unicode text": table("\t").replace("\n", "\r\n").encode("utf-16"),
    "semicolons": table(";"),
    "bars": table("|"),
    "spaces after commas": table(", "),
    "a hint for excel": "sep=;\n" + table(";"),
    "headers": CLEAN.replace("time,speaker,text", "Date/Time (local),From,MESSAGE BODY"),
    "a title": "My chats, 2025,,\n\n,,,\n" + CLEAN,
    "empty rows and columns": CLEAN.replace("2\n", "2,,\n\n,,,\n"),
    "a repeated header": CLEAN.replace("2\n", "2\ntime,speaker,text,priority\n"),
    "day first": dated("24/03/25 09:00", "02/04/25 19:30"),
    "month first": dated("3/24/2025 9:00 AM", "4/2/2025 7:30 PM"),
    "full stops": dated("24.03.2025 09.00", "2.4.2025 19.30"),
    "names of months": dated("24-Mar-25 9am", "2. April 2025 um 19:30 Uhr"),
    "other languages": dated("24 de marzo de 2025 9:00", "2025年4月2日 19:30"),
    "a spreadsheet's numbers": dated("45740.375", "45749.8125"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_table_as_people_save_it_is_the_same_history(memory, write, name):
    saved = SAVED[name]
    memory.import_files(write(saved if isinstance(saved, bytes) else saved.encode(), name="a.txt"))
    assert said(memory) == SAID
    assert memory.import_files(write(CLEAN.encode(), name="clean.csv")).added == 0


def test_the_order_of_day_and_month_is_settled_by_any_row(memory, write):
    rows = "date,text\n" + "01/02/2025,early\n" * 3000 + "13/02/2025,late\n"
    memory.import_files(write(rows.encode(), name="a.csv"))
    assert f"{memory.get(1).at:%F}" == "2025-02-01"


def test_an_order_that_the_file_cannot_settle_is_asked_for(memory, write):
    file = write(b"date,time,text\n01/02/2025,10:00,a\n03/02/2025,11:00,b\n", name="a.csv")
    with pytest.raises(InputError, match=r"a\.csv, line 2: .*--date-order dmy or mdy"):
        memory.import_files(file)
    settled = write(b"date,text\n25/12/2025,c\n", name="b.csv")
    memory.import_files(file, settled, date_order="mdy")
    days = [f"{each.at:%F %H}" for each in memory.messages()]
    assert days == ["2025-01-02 10", "2025-03-02 11", "2025-12-25 00"]


def test_a_row_may_hold_a_prompt_and_its_reply(memory, write):
    memory.import_files(write(b"id,Prompt,Response\n7,Dinner ideas?,I love miso\n", name="a.csv"))
    assert [(m.role, m.text) for m in memory.messages()] == [
        ("user", "Dinner ideas?"),
        ("assistant", "I love miso"),
    ]


def test_tabs_need_no_quoting(memory, write):
    memory.import_files(write(b'who\ttext\nAnn\t"No" she said\nBo\t"so\nAnn\tNULL\n', name="a.tsv"))
    assert [each.text for each in memory.messages()] == ['"No" she said', '"so', "NULL"]


def test_a_long_cell_and_a_column_of_metadata_are_read(memory, write):
    rows = f'text,metadata,zip,id\n{"word " * 50_000},"{{""a"": 1}}",01234,N/A\n'
    memory.import_files(write(rows.encode(), name="a.csv"))
    assert memory.get(1).metadata == {"a": 1, "zip": "01234"}


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ('text,who\nfine,Ann\n"open,Bo\nmore,Ann\n', "line 3: .*quotes do not pair up"),
        ("text,who\nfine,Ann\nyes, please,Bo\n", "line 3: .*3 cells, but the header has 2"),
        ("text,date\na,25/12/2025\nb,12/26/2025\n", "line 3: .*not a valid date if read as dmy"),
        ("price,count\n1,2\n", 'no conversation: it has no header row with a column "text"'),
        ("text,who\n", "has no messages"),
    ],
)
def test_a_broken_table_changes_nothing(memory, write, rows, cause):
    with pytest.raises(InputError, match=cause):
        memory.import_files(write(rows.encode(), name="a.csv"))
    assert memory.status().entries == 0
