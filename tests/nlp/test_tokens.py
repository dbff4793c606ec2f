from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from bethink import Memory
from bethink.cli import demo
from bethink.nlp.embeddings import hub, tokens

AWKWARD = [
    " ",
    "  ",
    "\n",
    "\t",
    "\x1c",
    "\x85",
    "\xa0",
    "\u3000",
    "'s",
    "'",
    "a",
    "Ab",
    "12",
    "猫",
]


def test_counting_word_by_word_gives_the_count_of_the_whole_text(minilm):
    whole = Tokenizer.from_file(
        str(hub.find_cached_file("openai-community/gpt2", "tokenizer.json"))
    )
    count = tokens.default_counter()

    @given(st.lists(st.sampled_from([*AWKWARD, "<|endoftext|>", "x" * 70]) | st.text(max_size=4)))
    def check(pieces):
        assert count("".join(pieces)) == len(whole.encode("".join(pieces)))

    check()


def test_the_estimate_of_tokens_errs_high(minilm, path):
    count = tokens.default_counter()
    with Memory(path, encoder=None) as memory:
        texts = [context.text for context in demo.recall_sample_questions(memory).values()]
    texts += [
        "毎朝ほうじ茶を飲みます 🙂",
        "if (x[i] >= 0x7F) { n += 1; }",
        "Größenordnung überprüfen",
    ]
    assert count is not tokens.estimate_tokens
    assert all(count(text) <= tokens.estimate_tokens(text) <= 2 * count(text) for text in texts)
