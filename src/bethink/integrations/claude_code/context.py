"""The contexts that the hooks give. Nobody asked for them, so one that is not relevant is withheld.

`recall` fills its budget whatever the query, and a hit's score is high for "yes" too. The bounds
here come from `benchmarks/hook.py`.
"""

import re
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import cached_property
from itertools import filterfalse
from typing import Any

from numpy.linalg import norm

from bethink import Context, Hit, Memory
from bethink.nlp.embeddings.encoder import OnnxEncoder, Vectors
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import stem, words
from bethink.settings import PERSONAL_SCOPE
from bethink.transfer.agent_logs import entries

_UNITS_IN_A_TOKEN = 4
_RESUMING, _RECALLING = 1500, 1000  # tokens: 6,000 and 4,000 of the 10,000 characters allowed
_FRAME, _LABEL = 50, 20  # tokens for the frame with a belief, and for a line's date and speaker
_HITS = 8
_TERSE, _PASSAGE = 3, 20  # words
_EMBEDDED = 4000  # characters of a prompt, which is more than an encoder reads
_CLOSE = 0.45  # cosine
_LIKELY = 0.65  # a hit's score
_COMPARABLE = 0.12  # of the first relevant hit's score, from which another is given room
_QUESTION = re.compile(r"[?？]|^\W*(?:wh(?:at|ere|en|ich|o|y)|how)\b", re.IGNORECASE)
_EMPTY = word_set("function").union(
    words(
        "yes yeah yep yup nope ok okay sure fine good great nice perfect cool awesome excellent "
        "right correct wrong exactly agreed lgtm thanks thank thx cheers sorry hi hello hey "
        "morning bye hmm oh ah well quite really go going ahead continue proceed carry keep next "
        "again try retry same looks sounds seems works worked undo stop wait now let makes sense "
        "got one first second last still almost never just maybe instead anyway"
    )
)


def count_tokens(text: str) -> int:
    """By length, in the UTF-16 units of Claude Code's limit, so that no budget can pass that."""
    return -(-len(text.encode("utf-16-le", "replace")) // (2 * _UNITS_IN_A_TOKEN))


def at_the_start(memory: Memory) -> str:
    return memory.resume(budget=_RESUMING, also=[PERSONAL_SCOPE], wait=False).text


def has_a_subject(prompt: str) -> bool:
    """False for "yes", "go on" or "fix it", which mean something only in their conversation."""
    terms = _terms(prompt)
    if len(terms) == 1 and _is_terse(prompt):
        everyday = word_set("verbs") | word_set("adjectives")
        forms = terms | set(words(prompt)) - _EMPTY
        return not any(form in everyday or form.isdigit() for form in forms)
    return bool(terms)


def for_prompt(
    memory: Memory,
    prompt: str,
    encoder: OnnxEncoder | None,
    is_in_view: Callable[[Hit], bool] = lambda hit: False,
    *,
    said_at: datetime | None = None,
) -> str:
    """As much as it takes to quote the relevant hits, or a belief that is asked for, or nothing.

    A hit that the agent has in view is no reason to add anything: most prompts are about the last
    reply. It is still given room, or `recall` would spend on it what was meant for the others.

    `said_at` is the time under which the prompt itself is stored. It is kept out of the context.
    """
    if not has_a_subject(prompt):
        return ""
    judge = _Judge(prompt, encoder)
    options: dict[str, Any] = {"also": [PERSONAL_SCOPE], "wait": False}
    if said_at:
        options["as_of"] = said_at - timedelta(microseconds=1)
    without_repeats = {"metadata": {entries.WORDING: {"ne": entries.of_wording(prompt)}}}
    found = memory.search(prompt, k=_HITS, **options)
    if any(map(judge.is_a_repeat, found)):  # a filter takes time, so it is not there at first
        options |= without_repeats
        found = memory.search(prompt, k=_HITS, **options)
    best = next(filter(judge.is_relevant, filterfalse(is_in_view, found)), None)
    quoted = [hit for hit in found if best and hit.score >= _COMPARABLE * best.score]
    budget = min(_FRAME + sum(map(_room_for, quoted)), _RECALLING)
    context = memory.recall(prompt, budget=budget, **options)
    if said_at and _cites_message_of(said_at, context, memory):  # `as_of` hides no belief's source
        options |= without_repeats
        context = memory.recall(prompt, budget=budget, **options)
    begins_with_a_belief = bool(context.lines) and context.lines[0].probability is not None
    return context.text if quoted or begins_with_a_belief else ""


def _room_for(hit: Hit) -> int:
    """Return the tokens that a hit takes in a context, where each line of code is indented."""
    return count_tokens(hit.text.replace("\n", "\n  ")) + _LABEL


def _cites_message_of(moment: datetime, context: Context, memory: Memory) -> bool:
    cited = (memory.scoped(each.scope).get(each.message_id) for each in context.citations)
    return any(message.at == moment for message in cited)


class _Judge:
    def __init__(self, prompt: str, encoder: OnnxEncoder | None) -> None:
        self._prompt, self._encoder = prompt, encoder
        self._words, self._terms = words(prompt), _terms(prompt)
        self._is_terse = _is_terse(prompt)

    def is_a_repeat(self, hit: Hit) -> bool:
        """Of the prompt, or of a passage of a long one."""
        said = words(hit.text)
        is_a_part = len(said) >= _PASSAGE and " ".join(said) in " ".join(self._words)
        return hit.role == "user" and (said == self._words or is_a_part)

    def is_relevant(self, hit: Hit) -> bool:
        """It shares words with the prompt and scores well, or else is close in meaning."""
        if self.is_a_repeat(hit):
            return False
        name = hit.speaker if hit.speaker != hit.role else ""
        shared = len(self._terms & _terms(f"{name} {hit.text}"))
        if self._is_terse:  # so few words are close to much by chance
            return shared == len(self._terms)
        if hit.score > _LIKELY and shared >= min(2, len(self._terms)):
            return True
        if self._encoder is None:
            return 2 * shared >= len(self._terms)
        [passage] = self._encoder.encode([hit.text])
        return bool(passage @ self._query > _CLOSE * norm(passage) * norm(self._query))

    @cached_property
    def _query(self) -> Vectors:
        assert self._encoder
        opening = self._prompt[:_EMBEDDED].encode(errors="replace").decode()
        return self._encoder.encode_query([opening]).reshape(-1)


def _is_terse(prompt: str) -> bool:
    return len(words(prompt)) <= _TERSE and not _QUESTION.search(prompt)


def _terms(text: str) -> set[str]:
    return {stem(word) for word in set(words(text)) - _EMPTY}
