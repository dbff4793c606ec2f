"""Choose the context that a hook adds to a session or a prompt.

The user did not ask for it, so a context that is not relevant is withheld. That needs a test of its
own, because `recall` fills its budget whatever the query, and even "yes" gets hits with high
scores. The thresholds come from `benchmarks/hook.py`.
"""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from numpy.linalg import norm

from bethink import Context, Hit, Memory
from bethink.nlp.embeddings.encoder import OnnxEncoder, Vectors
from bethink.nlp.text.decoding import replace_surrogates
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import split_words, stem
from bethink.settings import PERSONAL_SCOPE
from bethink.transfer.agent_logs import entries

# Claude Code accepts 10,000 characters from a hook. These budgets come to 6,000 and 4,000.
_CHARS_PER_TOKEN = 4
_MAX_SESSION_START_TOKENS = 1500
_MAX_PROMPT_CONTEXT_TOKENS = 1000
_FRAME_TOKENS = 50  # The context's tags, and one belief.
_LINE_PREFIX_TOKENS = 20  # A quoted message's date and speaker.

_MAX_HITS = 8
_MAX_TERSE_WORDS = 3
_MIN_REPEATED_PASSAGE_WORDS = 20
_MAX_EMBEDDED_CHARS = 4000  # This is more than an encoder reads.
_MIN_COSINE_SIMILARITY = 0.45
_MIN_STRONG_HIT_SCORE = 0.65
# A hit gets room in the context if it has this share of the best relevant hit's score.
_MIN_SHARE_OF_BEST_SCORE = 0.12

_QUESTION = re.compile(r"[?？]|^\W*(?:wh(?:at|ere|en|ich|o|y)|how)\b", re.IGNORECASE)
_FILLER_WORDS = word_set("function").union(
    split_words(
        "yes yeah yep yup nope ok okay sure fine good great nice perfect cool awesome excellent "
        "right correct wrong exactly agreed lgtm thanks thank thx cheers sorry hi hello hey "
        "morning bye hmm oh ah well quite really go going ahead continue proceed carry keep next "
        "again try retry same looks sounds seems works worked undo stop wait now let makes sense "
        "got one first second last still almost never just maybe instead anyway"
    )
)


def for_session_start(memory: Memory) -> str:
    """Return the context for the start of a session, from the project's and personal scopes."""
    return memory.resume(budget=_MAX_SESSION_START_TOKENS, also=[PERSONAL_SCOPE], wait=False).text


def for_prompt(
    memory: Memory,
    prompt: str,
    encoder: OnnxEncoder | None,
    is_in_view: Callable[[Hit], bool] = lambda hit: False,
    *,
    said_at: datetime | None = None,
) -> str:
    """Return a context just large enough to quote the hits that are relevant to a prompt.

    If no hit is relevant, the result is a belief that the prompt asks about, or an empty string.

    Args:
        is_in_view: Returns whether the agent can still see a hit in its conversation. Such a hit
            is no reason to add a context, because most prompts are about the last reply. It still
            gets room in one, or `recall` would spend on it what was meant for the others.
        said_at: The time under which the prompt itself is stored, to keep it out of the context.
    """
    if not has_subject(prompt):
        return ""
    relevance = _RelevanceTest(prompt, encoder)
    options: dict[str, Any] = {"also": [PERSONAL_SCOPE], "wait": False}
    if said_at:
        options["as_of"] = said_at - timedelta(microseconds=1)
    # A filter slows a search down, so this one is added only when it turns out to be needed.
    without_repeats = {"metadata": {entries.WORDING_KEY: {"ne": entries.wording_digest(prompt)}}}

    hits = memory.search(prompt, k=_MAX_HITS, **options)
    if any(map(relevance.is_repeat, hits)):
        options |= without_repeats
        hits = memory.search(prompt, k=_MAX_HITS, **options)
    best = next((hit for hit in hits if not is_in_view(hit) and relevance.is_relevant(hit)), None)
    quoted = [hit for hit in hits if best and hit.score >= _MIN_SHARE_OF_BEST_SCORE * best.score]

    budget = min(_FRAME_TOKENS + sum(map(_tokens_to_quote, quoted)), _MAX_PROMPT_CONTEXT_TOKENS)
    context = memory.recall(prompt, budget=budget, **options)
    # `as_of` does not hide the source of a belief, so the prompt may still be cited as one.
    if said_at and _cites_message_at(said_at, context, memory):
        options |= without_repeats
        context = memory.recall(prompt, budget=budget, **options)
    starts_with_belief = bool(context.lines) and context.lines[0].probability is not None
    return context.text if quoted or starts_with_belief else ""


def has_subject(prompt: str) -> bool:
    """Return whether a prompt names anything to look up, unlike "yes", "go on" or "fix it"."""
    terms = _content_terms(prompt)
    if len(terms) == 1 and _is_terse(prompt):
        everyday_words = word_set("verbs") | word_set("adjectives")
        forms = terms | (set(split_words(prompt)) - _FILLER_WORDS)
        return not any(form in everyday_words or form.isdigit() for form in forms)
    return bool(terms)


def count_tokens(text: str) -> int:
    """Estimate a text's tokens from its length.

    Length is in UTF-16 units, like Claude Code's limit, so a text within budget cannot exceed that.
    """
    utf16_units = len(text.encode("utf-16-le", "replace")) // 2
    return math.ceil(utf16_units / _CHARS_PER_TOKEN)


class _RelevanceTest:
    """Decides which hits are relevant to one prompt."""

    def __init__(self, prompt: str, encoder: OnnxEncoder | None) -> None:
        self._prompt = prompt
        self._encoder = encoder
        self._words = split_words(prompt)
        self._terms = _content_terms(prompt)
        self._is_terse = _is_terse(prompt)

    def is_repeat(self, hit: Hit) -> bool:
        """Return whether a hit is the user saying the same prompt, or a long passage of it."""
        hit_words = split_words(hit.text)
        is_long = len(hit_words) >= _MIN_REPEATED_PASSAGE_WORDS
        is_passage = is_long and " ".join(hit_words) in " ".join(self._words)
        return hit.role == "user" and (hit_words == self._words or is_passage)

    def is_relevant(self, hit: Hit) -> bool:
        """Return whether a hit scores well and shares words with the prompt, or is near in meaning.

        Without an encoder, sharing half of the prompt's terms stands in for nearness in meaning.
        """
        if self.is_repeat(hit):
            return False
        name = hit.speaker if hit.speaker != hit.role else ""
        shared = len(self._terms & _content_terms(f"{name} {hit.text}"))
        if self._is_terse:  # So few words would be near to many messages by chance.
            return shared == len(self._terms)
        if hit.score > _MIN_STRONG_HIT_SCORE and shared >= min(2, len(self._terms)):
            return True
        if self._encoder is None:
            return 2 * shared >= len(self._terms)
        [passage] = self._encoder.encode([hit.text])
        query = self._prompt_vector
        return bool(passage @ query > _MIN_COSINE_SIMILARITY * norm(passage) * norm(query))

    @cached_property
    def _prompt_vector(self) -> Vectors:
        assert self._encoder
        # A lone surrogate would make the tokenizer fail, so it is replaced.
        opening = replace_surrogates(self._prompt[:_MAX_EMBEDDED_CHARS])
        return self._encoder.encode_query([opening]).reshape(-1)


def _tokens_to_quote(hit: Hit) -> int:
    """Return the tokens that a hit takes in a context, where each line of code is indented."""
    return count_tokens(hit.text.replace("\n", "\n  ")) + _LINE_PREFIX_TOKENS


def _cites_message_at(moment: datetime, context: Context, memory: Memory) -> bool:
    cited = (memory.scoped(each.scope).get(each.message_id) for each in context.citations)
    return any(message.at == moment for message in cited)


def _is_terse(prompt: str) -> bool:
    """Return whether a prompt has only a few words, and is not a question."""
    return len(split_words(prompt)) <= _MAX_TERSE_WORDS and not _QUESTION.search(prompt)


def _content_terms(text: str) -> set[str]:
    return {stem(word) for word in set(split_words(text)) - _FILLER_WORDS}
