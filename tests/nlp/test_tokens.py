from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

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
    whole = Tokenizer.from_file(str(hub.cached("openai-community/gpt2", "tokenizer.json")))
    count = tokens.default_counter()

    @given(st.lists(st.sampled_from([*AWKWARD, "<|endoftext|>", "x" * 70]) | st.text(max_size=4)))
    def check(pieces):
        assert count("".join(pieces)) == len(whole.encode("".join(pieces)))

    check()
