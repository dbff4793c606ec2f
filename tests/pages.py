"""The inspector's pages as data, and scopes that give them something to show."""

from html.parser import HTMLParser
from urllib.parse import parse_qsl, urlsplit

from staging import answering, shown, sql

from bethink import ScriptedLLM

MARKUP = "\"'></textarea></title><x-y onclick=alert(1)>{{7*7}}&amp;"
"""If any of it were taken for markup, a page would have an element `x-y`."""

_OF_AN_EVENT = ("agent", "action", "patient")


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.status, self.headers = response.status_code, response.headers
        self.elements, self._pieces = [], []
        self.feed(response.text)
        self.text = " ".join("".join(self._pieces).split())

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self._pieces.append(data)

    def all(self, tag, **wanted):
        return [has for name, has in self.elements if name == tag and wanted.items() <= has.items()]

    def links(self, **wanted):
        found = (each["href"].partition("#")[0] for each in self.all("a", **wanted))
        return ["/" + each.removeprefix("./") for each in found if each]


def get(client, address, **query):
    page = Page(client.get(address, params=query or None))
    assert page.status == 200, (address, page.text)
    return page


def pages(client, address, field="cursor"):
    """Yield the page at the address, and those that follow it."""
    while address:
        yield (page := get(client, address))
        current = fields(address).get(field)
        following = page.links(rel="next")
        address = next((e for e in following if fields(e).get(field) != current), None)


def crawl(client, *starts, within):
    """Follow the links within one scope, and return one page of each kind by its address."""
    found, seen, waiting = {}, set(), list(starts)
    for address in waiting:
        path, query = urlsplit(address).path, fields(address)
        named = {"seq", "name", "tab"} | ({"entity", "attribute"} if path == "/why" else set())
        kind = (path, *(f"{k}={v}" if k in named else k for k, v in sorted(query.items())))
        if kind not in seen:
            seen.add(kind)
            found[address] = get(client, address)
            waiting += [e for e in found[address].links() if fields(e).get("scope") == within]
    return found


def fields(address):
    return dict(parse_qsl(urlsplit(address).query))


def marked(kind):
    return f"{kind} {MARKUP}"


def citing(seq, answer):
    """Return an LLM that answers every question alike, and finds only the event of `mark_up`."""

    def reply(prompt):
        if '"messages"' not in prompt.user:
            return answering(answer, seq)
        event = {name: marked(name) for name in _OF_AN_EVENT}
        quote = " ".join(event.values())
        numbers = (number for number, text in enumerate(shown(prompt), 1) if text == quote)
        return {"claims": [], "events": [{"message": n, "quote": quote, **event} for n in numbers]}

    return ScriptedLLM(reply)


def fail(store, scope, seqs, error):
    """Add jobs that have used up their attempts."""
    for seq in seqs:
        row = "(scope, kind, seq, attempts, error) VALUES (:scope, 'extract', :seq, 9, :error)"
        sql(store, f"INSERT INTO bethink_jobs {row}", scope=scope, seq=seq, error=error)


def mark_up(memory, store):
    """Put markup in every kind of text that a scope stores, and return the kinds."""
    kinds = []

    def m(kind):
        kinds.append(kind)
        return marked(kind)

    entity, value = m("entity"), m("value")
    source = {"speaker": m("speaker"), "session": m("session"), "actor": m("actor")}
    first = memory.add(m("earlier"), id=m("id"), metadata={"note": m("metadata")}, **source)
    memory.correct(first.id, m("text"))
    memory.observe(entity, "motto", m("former"), at="2024-01-01")
    memory.observe(entity, "motto", value, kind="change")
    memory.observe(entity, "motto", m("rival"), speaker="Dagny")
    memory.observe(m("alias"), "motto", value)
    memory.merge(entity, marked("alias"))
    memory.observe("Corvin", "likes", m("liked"))
    memory.observe(f"Corvin {m('namesake')}", "likes", marked("liked"))
    unfounded = {"entity": "Nobody", "attribute": "job", "value": m("rejected")}
    memory.add(" ".join(map(m, _OF_AN_EVENT)), claims=[unfounded])
    act = memory.journal.act(m("deed"), tool=m("tool"), arguments={"a": m("argument")})
    result = memory.journal.result(act, m("result"))
    memory.journal.decide(m("decision"), based_on=result)
    memory.procedures.save(
        "moor",
        m("description"),
        [{"text": m("step"), "tool": m("means")}],
        parameters={"berth": m("parameter")},
        defaults={"berth": m("default")},
        failure_modes=[m("failure")],
        notes=m("notes"),
    )
    memory.procedures.report("moor", "timeout", detail=m("detail"))
    memory.procedures.compose("land", "Come ashore", [("moor", {"berth": m("pinned")}), "moor"])
    memory.settle()
    fail(store, memory.scope, [first.seq], m("error"))
    return kinds
