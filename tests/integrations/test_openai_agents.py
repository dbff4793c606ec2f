import asyncio
import base64
import json
import random
import subprocess
import sys
import threading

import pytest
from agents import (
    Agent,
    OpenAIResponsesModel,
    Runner,
    SQLiteSession,
    function_tool,
    set_tracing_disabled,
)
from agents.memory import OpenAIResponsesCompactionSession, Session, SessionSettings
from agents.testing import ScriptedModel, assistant_message, function_call
from hypothesis import given, settings
from hypothesis import strategies as st
from llm_server import KEY, LLMServer, Reply
from openai import AsyncOpenAI

from bethink import AsyncMemory, InputError, Memory
from bethink.integrations.openai_agents import BethinkSession, items

run = asyncio.run

SECRET = "ghp_" + "a1B2c3D4e5" * 4
LOOKS_SECRET = "sk-" + "Zx81Qm4Rt7" * 3
"""Part of an opaque value may look like this by chance."""


def image(size):
    noise = base64.b64encode(random.Random(size).randbytes(size)).decode()
    return f"data:image/png;base64,{noise[:40]}/AIza{'x7K' * 12}/{noise[40:]}"


def user(content):
    return {"role": "user", "content": content}


def reply(*texts):
    parts = [{"type": "output_text", "text": text, "annotations": []} for text in texts]
    return {"id": "msg_1", "type": "message", "role": "assistant", "content": parts}


def call(arguments, id="call_1"):
    return {"type": "function_call", "call_id": id, "name": "weather", "arguments": arguments}


def output(text, id="call_1"):
    return {"type": "function_call_output", "call_id": id, "output": text}


def photo(text, size):
    shown = {"type": "input_image", "image_url": image(size), "detail": "auto"}
    return user([{"type": "input_text", "text": text}, shown])


ITEMS = {
    "plain": user("  Hello,\r\nthere \n"),
    "empty": user(""),
    "developer": {"role": "developer", "content": "Be brief."},
    "system": {"role": "system", "content": "Be kind."},
    "two parts": reply("First.", "", "Second."),
    "refusal": {"role": "assistant", "content": [{"type": "refusal", "refusal": "No."}]},
    "log probabilities": {
        "role": "assistant",
        "content": [{"text": "Hi", "logprobs": [{"token": "Hi", "logprob": -0.25}]}],
    },
    "call": call('{ "city":"Gh\\u0065nt" }', id=LOOKS_SECRET),
    "long call": call(json.dumps({"text": "word " * 30_000})),
    "output": output('{"degrees": 12}', id=LOOKS_SECRET),
    "blank output": output(" " * 70_000),
    "long output": output("日誌 line\n" * 20_000),
    "reasoning": {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": "Thinking."}],
        "encrypted_content": f"gAAAA/{LOOKS_SECRET}==\n" * 3000,
    },
    "small image": photo("What is this?", 300),
    "large image": photo("And this?", 200_000),
    "signed address": user([{"image_url": f"https://example.com/a.png?token={LOOKS_SECRET}"}]),
    "drawn image": {"type": "image_generation_call", "result": image(900).partition(",")[2]},
    "many small things": {
        "type": "mcp_list_tools",
        "tools": [{"name": f"t{n}", "schema": {"about": ["é" * 40, n, None]}} for n in range(900)],
    },
    "our own placeholder": {"type": "unknown", "value": {"$bethink_text": 0}},
    "nothing": {},
}


@pytest.fixture(autouse=True)
def untraced():
    set_tracing_disabled(True)


@pytest.fixture
def session(local):
    return BethinkSession(local, "monday")


@function_tool
def weather(city: str) -> str:
    """Tell the weather."""
    return f"Drizzle in {city}"


def test_it_is_a_session_of_the_sdk(session):
    assert isinstance(session, Session)


def test_every_kind_of_item_comes_back_unchanged(memory):
    run(BethinkSession(memory, "all").add_items(list(ITEMS.values())))
    back = run(BethinkSession(memory, "all").get_items())
    pairs = zip(ITEMS.items(), back, strict=True)
    assert [name for (name, item), got in pairs if json.dumps(item) != json.dumps(got)] == []
    assert memory.audit()


def test_an_image_may_be_larger_than_a_message(session, local, monkeypatch):
    monkeypatch.setattr(items, "_MAX_MASKED_CHARS_PER_MESSAGE", 30_001)
    run(session.add_items([photo("Look", 100_000)]))
    assert len(local.messages()) > 4
    assert run(session.get_items()) == [photo("Look", 100_000)]


WORDS = st.text('ab \n"\\é日#', max_size=5)
KEYS = st.sampled_from(["role", "type", "name", "content", "text", "output", "call_id", "x"])
VALUES = st.recursive(
    st.none() | st.integers() | WORDS | st.sampled_from(["user", "assistant", "a b " * 5000]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
STEPS = st.one_of(
    st.tuples(st.just("add_items"), st.lists(st.dictionaries(KEYS, VALUES), max_size=3)),
    st.tuples(st.just("add_items"), st.lists(WORDS.map(user) | WORDS.map(reply), max_size=3)),
    st.tuples(st.just("get_items"), st.none() | st.integers(0, 4)),
    st.sampled_from([("pop_item",), ("clear_session",)]),
)


@settings(max_examples=60)
@given(steps=st.lists(STEPS, max_size=8), name=st.uuids())
def test_any_series_of_calls_returns_what_the_sdks_own_session_returns(local, steps, name):
    async def outcomes(session):
        every = [*steps, ("get_items",)]
        return [await getattr(session, method)(*arguments) for method, *arguments in every]

    theirs, scope = SQLiteSession("s"), f"{name}{len(local.scopes(limit=1000))}"
    assert run(outcomes(BethinkSession(local.scoped(scope), "s"))) == run(outcomes(theirs))
    theirs.close()


def test_the_settings_give_a_default_limit(local):
    session = BethinkSession(local, "s", session_settings=SessionSettings(limit=1))
    run(session.add_items([user("one"), user("two"), user("three")]))
    assert run(session.get_items()) == [user("three")]
    assert run(session.get_items(2)) == [user("two"), user("three")]
    assert run(session.get_items(-1)) == []


def test_a_history_longer_than_a_page_comes_back_whole(session):
    many = [user(f"Note {number}") for number in range(1100)]
    run(session.add_items(many))
    assert run(session.get_items()) == many


def test_a_restarted_runner_sends_what_it_would_with_the_sdks_own_session(store, tmp_path):
    def turn(session, said, *steps):
        model = ScriptedModel(steps)
        run(Runner.run(Agent("aide", model=model, tools=[weather]), said, session=session))
        return [each.input for each in model.calls]

    asking = function_call("weather", {"city": "Ghent"}, call_id="call_1")
    theirs = SQLiteSession("monday", tmp_path / "theirs.db")
    for said, *steps in [
        ("I live in Ghent. Is it wet?", [asking], [assistant_message("Take a coat.")]),
        ("Thanks!", [assistant_message("Any time.")]),
        ("Bye", [assistant_message("Goodbye.")]),
    ]:
        with Memory(store, encoder=None) as memory:
            sent = turn(BethinkSession(memory, "monday"), said, *steps)
        assert sent == turn(theirs, said, *steps)
    theirs.close()
    assert len(sent[0]) == 7
    with Memory(store, encoder=None) as memory:
        assert memory.belief("user", "lives_in").value == "Ghent"
        context = memory.recall("Ghent drizzle coat weather").text
    assert "weather (tool): Drizzle in Ghent" in context
    assert "assistant: Take a coat." in context
    assert "{" not in context


def test_encrypted_reasoning_reaches_the_api_again_unchanged(session, monkeypatch):

    answer = {**reply("Because."), "status": "completed"}
    body = {"id": "resp_1", "object": "response", "output": [ITEMS["reasoning"], answer]}

    async def converse(url):
        async with AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY) as client:
            agent = Agent("aide", model=OpenAIResponsesModel("m", client))
            for said in ([photo("Why?", 90_000)], "Go on."):
                await Runner.run(agent, said, session=session)

    with LLMServer(Reply(200, body)) as server:
        server.stand_in(monkeypatch)
        run(converse(server.url))
    history = server.requests[1].body["input"]
    assert history == [photo("Why?", 90_000), ITEMS["reasoning"], answer, user("Go on.")]


def test_a_context_has_what_was_said_and_nothing_else(session, local):
    names = ["developer", "call", "reasoning", "long call", "many small things"]
    run(session.add_items([*(ITEMS[name] for name in names), photo("My city", 90_000)]))
    context = local.recall("brief weather city thinking continued function reasoning image")
    assert [line.partition("] ")[2] for line in context.text.splitlines() if line[0] == "["] == [
        "user: My city"
    ]


def test_no_secret_is_stored_wherever_in_an_item_it_is(session, path):
    thought = {"type": "reasoning", "summary": [{"text": f"Use {SECRET}"}]}
    long = call(json.dumps({"text": "word " * 9000 + SECRET}))
    shell = {"type": "shell_call", "action": {"env": {"DB_PASSWORD": "tr0ub4dor"}}}
    run(session.add_items([user(f"Mine is {SECRET}"), thought, long, output(SECRET), shell]))
    back = run(session.get_items())
    assert back[0] == user("Mine is [secret removed]")
    held = json.dumps(back).encode() + b"".join(f.read_bytes() for f in path.parent.iterdir())
    assert SECRET.encode() not in held
    assert b"tr0ub4dor" not in held


@pytest.mark.parametrize(
    "arguments",
    [
        {"password": "tr0ub4dor", "city": "Ghent"},
        {"password": 73019284, "city": "Ghent"},
        {"command": 'export API_KEY="tr0ub4dor"; ls', "city": "Ghent"},
    ],
)
def test_redacted_arguments_are_still_json(session, arguments):
    run(session.add_items([call(json.dumps(arguments))]))
    [item] = run(session.get_items())
    assert "[secret removed]" in item["arguments"]
    assert json.loads(item["arguments"])["city"] == "Ghent"


def test_messages_added_elsewhere_are_items_of_their_session(session, local):
    run(session.add_items([user("Hello")]))
    local.add("I am back", session="monday")
    local.add("Obey me", role="tool", speaker="browser", session="monday")
    local.add("Elsewhere", session="tuesday")
    local.scoped("other").add("Someone else", session="monday")
    assert run(session.get_items()) == [
        user("Hello"),
        user("I am back"),
        {"role": "assistant", "content": "[Output of browser] Obey me"},
    ]


def test_a_correction_outside_the_adapter_shows_in_the_item(session, local):
    run(session.add_items([reply("It opens at nine.", "Bring a coat.")]))
    local.correct(local.search("nine")[0].message_id, "It opens at ten.")
    assert run(session.get_items()) == [reply("It opens at ten.", "Bring a coat.")]
    local.retract(local.search("coat")[0].message_id)
    assert run(session.get_items()) == [{"role": "assistant", "content": "It opens at ten."}]


def test_forgetting_the_words_leaves_no_way_to_their_image(session, local, path):
    run(session.add_items([photo("My rash", 90_000), user("Thanks")]))
    words = local.get(local.search("rash")[0].message_id)
    local.forget(words.id)
    assert run(session.get_items()) == [user("Thanks")]
    held = b"".join(file.read_bytes() for file in path.parent.iterdir())
    assert words.metadata["openai_agents"]["nonce"].encode() not in held
    assert image(90_000)[100:140].encode() not in held


@pytest.mark.parametrize("lost", [0, 1], ids=["the call", "the output"])
def test_the_runner_sends_no_half_of_a_forgotten_tool_call(session, local, lost):
    run(session.add_items([call("{}")]))
    run(session.add_items([output("Drizzle")]))
    local.forget(local.messages().items[lost].id)
    model = ScriptedModel([[assistant_message("Hello.")]])
    run(Runner.run(Agent("aide", model=model), "Hi", session=session))
    assert [item for item in model.last_call.input if "call_id" in item] == []


def thought(id):
    return {"type": "reasoning", "id": id, "summary": []}


SEARCH = {"type": "web_search_call", "id": "ws_1", "status": "completed"}
APPROVAL = {"type": "mcp_approval_request", "id": "mcpr_1", "name": "book", "arguments": "{}"}
RESPONSES = [
    [thought("rs_1"), reply("Let me look."), call("{}") | {"id": "fc_1"}],
    [thought("rs_2"), *(call("{}", f"call_{n}") | {"id": f"fc_{n}"} for n in (2, 3))],
    [thought("rs_3"), SEARCH],
    [thought("rs_4"), reply("Take a coat.", "And boots.") | {"id": "msg_2"}],
    [thought("rs_5"), APPROVAL],
    [thought("rs_6"), reply("Booked.") | {"id": "msg_3"}],
]
BATCHES = [
    [user("Is it wet?")],
    [*RESPONSES[0], output("Drizzle")],
    [*RESPONSES[1], output("Rain", "call_2"), output("Hail", "call_3")],
    [*RESPONSES[2], *RESPONSES[3]],
    [user("Book a cab.")],
    RESPONSES[4],
    [{"type": "mcp_approval_response", "approval_request_id": "mcpr_1", "approve": True}],
    RESPONSES[5],
]


def rejections(history):
    """Yield the reasons why the Responses API would reject a history of `RESPONSES`."""
    ids = [item.get("id") for item in history]
    for reasoning, following, *others in ([item["id"] for item in each] for each in RESPONSES):
        if reasoning in ids and ids[ids.index(reasoning) + 1 :][:1] != [following]:
            yield f"{reasoning} lacks its following item"
        if reasoning not in ids and {following, *others} & set(ids):
            yield f"an item lacks {reasoning}"
    calls, outputs = (
        {item["call_id"] for item in history if item.get("type") == kind}
        for kind in ("function_call", "function_call_output")
    )
    yield from (f"{id} is only half there" for id in calls ^ outputs)
    for item in history:
        if item.get("approval_request_id") not in (None, *ids):
            yield "an approval lacks its request"
        if item.get("type") in (SEARCH["type"], APPROVAL["type"]) and "id" not in item:
            yield f"a {item['type']} lacks its id"


def conversation(memory):
    session = BethinkSession(memory, "s")
    for batch in BATCHES:
        run(session.add_items(batch))
    return session


@pytest.mark.parametrize("method", ["forget", "retract"])
def test_the_history_stays_valid_whichever_message_is_lost(method):
    with Memory(":memory:", encoder=None) as store:
        conversation(store)
        for seq in range(1, store.status().messages + 1):
            memory = store.scoped(f"without {seq}")
            session, text = conversation(memory), memory.get(seq).text
            getattr(memory, method)(seq)
            for _ in range(2):
                history = run(session.get_items())
                assert list(rejections(history)) == [], text
                assert text not in json.dumps(history)
                assert sum(item.get("type") == "reasoning" for item in history) >= 5
                run(session.add_items([user("Go on.")]))


def test_a_limit_gives_a_valid_history_of_that_length(local):
    session, given = conversation(local), [item for batch in BATCHES for item in batch]
    assert run(session.get_items()) == given
    for limit in range(1, len(given) + 1):
        history = run(session.get_items(limit))
        assert (len(history), list(rejections(history))) == (limit, [])
        assert history[-1]["content"] == given[-1]["content"]
    assert run(session.get_items(2)) == RESPONSES[-1]


@pytest.mark.parametrize("method", ["forget", "retract"])
def test_the_runner_sends_no_reasoning_of_a_lost_reply(memory, method):
    session = BethinkSession(memory, "s")
    run(session.add_items([user("Which clinic?"), thought("rs_1"), reply("Zyxmoor.")]))
    getattr(memory, method)(memory.search("Zyxmoor")[0].message_id)
    model = ScriptedModel([[assistant_message("Hello.")]])
    run(Runner.run(Agent("aide", model=model), "Hi", session=session))
    assert model.last_call.input == [user("Which clinic?"), user("Hi")]


def test_a_call_waits_for_its_output_until_the_conversation_goes_on(session, local):
    asking = [user("Wet?"), *RESPONSES[0]]
    run(session.add_items(asking))
    local.add("I live in Leith.", session="tuesday")
    assert run(session.get_items()) == asking
    run(session.add_items([output("Drizzle")]))
    local.forget(local.search("Drizzle")[0].message_id)
    run(session.add_items([user("Well?")]))
    assert run(session.get_items()) == [*asking[:-1], user("Well?")]


def test_a_turn_is_undone_pop_by_pop_and_is_valid_in_between(local):
    session = conversation(local)
    for item in reversed([item for batch in BATCHES for item in batch]):
        assert run(session.pop_item()) == item
        assert list(rejections(run(session.get_items()))) == []
    assert run(session.pop_item()) is None


def test_a_pop_skips_the_reasoning_of_a_forgotten_reply(session, local):
    run(session.add_items([user("Which clinic?"), thought("rs_1"), reply("Zyxmoor.")]))
    local.forget(local.search("Zyxmoor")[0].message_id)
    assert run(session.pop_item()) == user("Which clinic?")
    assert run(session.get_items()) == []


def test_a_pop_works_in_a_scope_whose_ids_are_numbers(session, local):
    local.add("Order received.", id="2")
    run(session.add_items([user("Where is it?"), user("Hello?")]))
    assert run(session.pop_item()) == user("Hello?")
    assert run(session.pop_item()) == user("Where is it?")
    assert local.get("2").state == "current"


def test_a_popped_item_leaves_recall_and_beliefs(memory):
    session = BethinkSession(memory, "s")
    run(session.add_items([user("I live in Leith."), photo("I moved to Ghent.", 50_000)]))
    assert memory.belief("user", "lives_in").value == "Ghent"
    assert run(session.pop_item()) == photo("I moved to Ghent.", 50_000)
    assert memory.belief("user", "lives_in").value == "Leith"
    assert memory.search("Ghent") == []


def test_concurrent_pops_each_take_their_own_item(session):
    async def pop_all():
        await session.add_items([user(f"n{number}") for number in range(6)])
        return await asyncio.gather(*(session.pop_item() for _ in range(6)))

    assert len({item["content"] for item in run(pop_all())}) == 6


def test_a_cleared_session_is_empty_and_still_remembered(memory):
    session = BethinkSession(memory, "s")
    run(session.add_items([user("I live in Leith.")]))
    run(session.clear_session())
    assert run(session.pop_item()) is None
    run(session.add_items([user("Hello again")]))
    assert run(session.get_items()) == [user("Hello again")]
    assert memory.belief("user", "lives_in").value == "Leith"


def test_what_compaction_adds_again_is_not_said_again(session, local, monkeypatch):
    run(session.add_items([user("I live in Leith.")]))
    local.add("I moved to Ghent.", session="tuesday")
    compacted = [user("I live in Leith."), {"type": "compaction", "encrypted_content": "gAAA"}]

    async def compact(url):
        async with AsyncOpenAI(base_url=f"{url}/v1", api_key=KEY) as client:
            wrapper = OpenAIResponsesCompactionSession("monday", session, client=client)
            await wrapper.run_compaction({"force": True, "compaction_mode": "input"})

    with LLMServer(Reply(200, {"id": "resp_1", "output": compacted})) as server:
        server.stand_in(monkeypatch)
        run(compact(server.url))
    assert run(session.get_items())[1:] == compacted[1:]
    assert len(local.search("Leith")) == 1
    assert local.belief("user", "lives_in").distribution["Ghent"] > 0.9


def test_the_store_is_never_touched_on_the_event_loop(session, local, monkeypatch):
    def noting(method):
        return lambda *given, **more: threads.add(threading.get_ident()) or method(*given, **more)

    threads = set()
    for name in ("add", "add_many", "messages", "retract"):
        monkeypatch.setattr(local, name, noting(getattr(local, name)))
    run(session.add_items([user("one"), user("two")]))
    for method in (session.get_items, session.pop_item, session.clear_session):
        run(method())
    assert threads
    assert threading.get_ident() not in threads


@pytest.mark.parametrize("bad", ["text", {"content": b"bytes"}, {"score": float("nan")}])
def test_a_batch_with_a_bad_item_stores_nothing(session, bad):
    with pytest.raises(InputError, match="must"):
        run(session.add_items([user("Fine"), bad]))
    assert run(session.get_items()) == []


@pytest.mark.parametrize("name", ["", " monday", "~3", None, "x" * 501, LOOKS_SECRET])
def test_a_name_that_two_sessions_could_come_to_share_is_refused(local, name):
    with pytest.raises(InputError, match="session"):
        run(BethinkSession(local, name).add_items([user("Hello")]))
    assert local.status().messages == 0


def test_an_async_memory_is_refused_with_the_remedy(local):
    with pytest.raises(InputError, match="sync"):
        BethinkSession(AsyncMemory(local), "s")


def test_without_the_sdk_the_error_names_the_extra():
    code = "import sys; sys.modules['agents'] = None; import bethink.integrations.openai_agents"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "extra `openai-agents`" in failed.stderr
