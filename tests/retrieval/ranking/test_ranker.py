import pytest
from staging import ids

from bethink import InputError, Memory, Message
from bethink.retrieval import retriever

NOTES = {
    "Penicillin gives me a rash": "Am I allergic to any medicine?",
    "The spare key is with Fenwick next door": "Who can let me in if I'm locked out?",
    "I prefer aisle seats": "Where do I like to sit on a plane?",
    "My passport expires in October": "When do I need to renew my travel documents?",
    "We ship on Thursdays": "What day do we ship?",
    "The boiler was serviced in May": "heating maintenance",
    "My bike is green": "What colour is my bicycle?",
    "I teach on Fridays": "When do I give lessons?",
    "My daughter Elspeth is six": "How old is my kid?",
    "I can't stand coriander": "Which herb do I dislike?",
    "The staging database runs on port 6543": "staging port",
    "I drive a blue Skoda": "What car do I have?",
}


@pytest.fixture
def semantic(path, minilm):
    with Memory(path, encoder=minilm) as memory:
        yield memory


def test_a_note_is_found_by_other_words_among_hundreds(semantic):
    things = [
        "invoice",
        "report",
        "meeting",
        "slide deck",
        "budget",
        "contract",
        "survey",
        "roadmap",
    ]
    fates = ["was moved", "needs another review", "is finished", "went to the client", "is late"]
    semantic.add_many(Message(f"The {a} {n} {b}") for n in range(12) for a in things for b in fates)
    semantic.add_many(Message(note) for note in NOTES)
    assert {semantic.search(query, k=1)[0].text: query for query in NOTES.values()} == NOTES


def test_an_unmentioned_subject_scores_low(semantic):
    semantic.add_many(Message(note) for note in NOTES)
    known, unknown = "What colour is my bicycle?", "Who won the chess tournament in Oslo?"
    assert semantic.search(unknown)[0].score < 0.3 < 0.5 < semantic.search(known)[0].score
    assert semantic.recall(unknown).sufficiency < 0.3 < 0.5 < semantic.recall(known).sufficiency


def test_an_exact_match_in_a_tools_output_beats_the_users_chatter(semantic):
    semantic.add_many(Message(note, session="s") for note in NOTES)
    log = "pump checked, all readings normal.\n" * 900 + "fault QX-771 raised\n" + "idle\n" * 900
    semantic.add(log, role="tool", id="log", session="s")
    assert ids(semantic.search("QX-771", k=1)) == ["log"]


def test_an_answer_is_found_through_the_question_before_it(memory):
    memory.add("The weather is grim", speaker="Wren", session="a")
    memory.add("What did you name the kitten?", speaker="Wren", session="b")
    memory.add("Biscuit!", speaker="Marek", session="b", id="answer")
    assert "answer" in ids(memory.search("kitten's name"))


def test_a_named_day_counts_for_more_than_the_name_of_its_month(memory):
    for day in range(1, 29):
        memory.add(f"Swept aisle {day + 40}", at=f"2025-03-{day:02}", id=str(day))
    memory.add("Filed the receipts of March", at="2025-04-20")
    assert ids(memory.search("What did I do on 18 March?", k=1, now="2025-07-01")) == ["18"]


def test_a_named_speaker_and_named_days_choose_between_equals(memory):
    for speaker in ("Isolde", "Marek Dvořák"):
        for day in ("2025-02-03", "2025-04-08", "2025-06-01"):
            memory.add("I went swimming", speaker=speaker, at=day, id=f"{speaker[0]} {day}")
    assert ids(memory.search("Did marek swim in February?", k=1, now="2025-07-01")) == [
        "M 2025-02-03"
    ]
    assert ids(memory.search("Where did Isolde go last week?", k=1, now="2025-04-15")) == [
        "I 2025-04-08"
    ]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("苏州", "zh"),
        ("猫", "zh"),
        ("orbix", "zh"),
        ("ほうじ茶", "ja"),
        ("학교", "ko"),
        ("CREME", "fr"),
    ],
)
def test_keywords_alone_find_any_script(memory, query, found):
    memory.add("我下周要带小猫去苏州看Orbix展览", speaker="Lanying", id="zh", session="1")
    memory.add("毎朝ほうじ茶を飲みます", speaker="Haruto", id="ja", session="2")
    memory.add("내일 학교에 갑니다", id="ko", session="3")
    memory.add("J'adore la crème brûlée", id="fr", session="4")
    assert ids(memory.search(query)) == [found]


def test_a_long_message_is_one_hit_that_shows_its_best_passage(memory):
    memory.add(
        "The walk was long and the day was warm. " * 200 + "I'm colour-blind.", speaker="Isolde"
    )
    [hit] = memory.search("walk colour-blind")
    assert hit.text.startswith("…")
    assert hit.text.endswith("I'm colour-blind.")
    assert hit.speaker == "Isolde"


def test_a_system_prompt_is_kept_but_found_only_when_asked_for(memory):
    memory.add("You are Pellam, a gardening helper", role="system", id="prompt")
    assert memory.search("gardening") == []
    assert ids(memory.search("gardening", role="system")) == ["prompt"]


@pytest.mark.parametrize("query", ["?!", "the", "'; DROP TABLE x; --", "\0\ud800", "why " * 9000])
def test_odd_queries_are_only_text(semantic, query):
    semantic.add("the end")
    assert semantic.recall(query).notices == []


def test_an_empty_query_or_a_negative_size_is_refused(memory):
    with pytest.raises(InputError, match="query is empty"):
        memory.search(" ")
    with pytest.raises(InputError, match="budget must be"):
        memory.recall("rent", budget=-1)


def test_a_question_about_a_kind_of_thing_favours_its_members(memory):
    for text in ("I went surfing all day", "I went shopping all day"):
        memory.add(text, speaker="Ilka", session=text)
    assert memory.search("Which sports does Ilka do?")[0].text == "I went surfing all day"


def test_a_request_for_help_favours_what_the_user_likes(memory):
    memory.add("I love short novels.", session="a", id="preference")
    memory.add("I moved short novels.", session="b")
    assert ids(memory.search("Can you suggest some novels?"))[0] == "preference"


def test_a_reply_reaches_the_shortlist_of_a_large_scope_through_its_question(memory, monkeypatch):
    monkeypatch.setattr(retriever, "_MIN_SHORTLIST", 10)
    memory.add("Where is the kiln?", speaker="Oren", session="talk")
    memory.add("Behind the shed.", speaker="Ilka", session="talk", id="reply")
    memory.add_many(Message(f"Note {n}", speaker="Ilka", session="notes") for n in range(60))
    assert "reply" in memory.recall("What did Ilka say of the kiln?", budget=60).message_ids


CONVERSATION = [
    ("Ilka", "I adopted a greyhound from the shelter, and named her Pilot."),
    ("Oren", "Lovely. I spent the weekend restoring an old canoe in the garage."),
    ("Ilka", "That sounds like hard work. My choir is rehearsing a requiem."),
    ("Oren", "I would come and listen. The canoe needs another coat of varnish first."),
]


@pytest.fixture
def conversation(path, minilm):
    with Memory(path, encoder=minilm) as memory:
        memory.add_many(Message(text, speaker=name, at="2025-03-02") for name, text in CONVERSATION)
        yield memory


@pytest.mark.parametrize(
    ("answered", "unanswered"),
    [
        ("What is Oren restoring in the garage?", "What is Ilka restoring in the garage?"),
        ("What did Ilka name her greyhound?", "What did Ilka name her parrot?"),
        ("What did Ilka adopt in March 2025?", "What did Ilka adopt in October 2024?"),
    ],
    ids=["someone else", "another thing", "other days"],
)
def test_a_question_that_is_wrong_in_one_detail_is_less_sufficient(
    conversation, answered, unanswered
):
    assert (
        conversation.recall(unanswered).sufficiency
        < conversation.recall(answered).sufficiency - 0.05
    )


def test_sufficiency_grows_with_the_budget(conversation):
    found = [
        conversation.recall("What about the canoe?", budget=n).sufficiency for n in (5, 55, 500)
    ]
    assert 0 == found[0] < found[1] < found[2] <= 1
