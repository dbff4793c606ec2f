import json


def test_the_demo_finds_each_answer_and_leaves_no_store(bethink, home, path, minilm, monkeypatch):
    monkeypatch.delenv("BETHINK_ENCODER")
    contexts = json.loads(bethink("demo --json").stdout).values()
    answers = ["Fernhollow Energy (9", "chicken", "8443", "Lake Orrin", "epoxy"]
    assert [
        a for a, context in zip(answers, contexts, strict=True) if a in context["text"]
    ] == answers
    assert not home.exists()
    assert not path.exists()
