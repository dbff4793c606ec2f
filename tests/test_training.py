"""The reader's training data, and the recipe if PyTorch is installed."""

import re

import pytest

from bethink.extraction.reader.marks import LAYERS, Kind, Words
from bethink.extraction.reader.model import ReaderModel
from bethink.extraction.reader.windows import Context
from training import corpus


def test_labels_become_the_places_of_their_words(tmp_path):
    file = tmp_path / "sample-1.txt"
    file.write_text(
        "bot> Do you have a dog?\n"
        "A> yes! Bo says ⟦I quit⟧ => I|pets|dog|s? ;; people|Bo\n\n"
        "Ana and Bo leave Acme in May => "
        "Ana|employer|Acme|e|>in May ;; Bo|employer|Acme|e|>in May\n",
        encoding="utf-8",
    )
    reply, notice = corpus.read_messages(file)
    [dog], [ending] = reply.marks, notice.marks
    assert (reply.context.text, reply.words(dog.value)) == ("Do you have a dog?", "dog")
    assert (dog.value.start < 0, dog.chance) == (True, corpus.OPTIONAL_CHANCE)
    assert [reply.words(e) for name in ("person", "quoted") for e in reply.flags[name]] == [
        "Bo",
        "I quit",
    ]
    assert (notice.words(ending.subject), notice.words(ending.date)) == ("Ana and Bo", "in May")
    assert (ending.kind, ending.is_future) == (Kind.ENDED, True)


def test_every_own_message_has_labels_that_the_model_can_learn():
    files = sorted(corpus.FOLDER.glob("messages/*.txt"))
    examples = [each for file in files for each in corpus.read_messages(file)]
    assert len(examples) >= 20_000
    attributes = {mark.attribute for each in examples for mark in each.marks}
    assert attributes == {name for names in LAYERS.values() for name in names}


def test_the_labels_of_public_messages_have_none_of_their_text():
    known = {*LAYERS["fact"], *LAYERS["event"], *corpus.FLAGS, *Kind, "I", "project", "people"}
    for file in corpus.FOLDER.glob("public/*.txt"):
        labels = re.sub(r"(?m)^\w{12}", "", file.read_text(encoding="utf-8"))
        assert set(re.findall(r"[^\W\d]+", labels)) <= known | {"someone"}


def test_a_network_learns_a_few_messages_and_exports_what_it_learned(tmp_path):
    pytest.importorskip("torch", reason="Training needs PyTorch. See training/README.md.")
    from training.calibrate import calibrate
    from training.export import export
    from training.train import load_pretrained, train

    rows = [{"source": "test", "before": "", "text": f"I live in {e}"} for e in ("Cork", "Bray")]
    examples = [corpus.label_row(row, f"I|lives_in|{row['text'][10:]}|s") for row in rows]
    network, tokenizer = load_pretrained()
    train(network, tokenizer, examples, epochs=60)
    export(network, tokenizer, tmp_path)
    calibrate(tmp_path, examples, [])
    [mark] = ReaderModel(tmp_path).mark("I live in Cork", Context()).marks
    assert (mark.attribute, mark.value) == ("lives_in", Words(10, 14))
