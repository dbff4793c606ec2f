"""What the ranker weighs. To add a feature, name it here and fit the weights again."""

import numpy as np
from numpy.typing import ArrayLike

from bethink.working.arrays import Floats
from bethink.working.query import Query
from bethink.working.signals import Signals

_WEAK_CLOSENESS = 0.35  # below this, even the closest passage is not taken for a full match
_RAREST = 0.02  # share of the passages


def table(s: Signals, query: Query) -> dict[str, ArrayLike]:
    """A value for each passage, by feature."""
    return matches(s) | traits(s, query)


def matches(s: Signals) -> dict[str, ArrayLike]:
    """Signs that a passage fits the query. Their weights may not be negative."""
    best_keywords, best_meaning = max(s.bm25.max(), 1e-9), max(s.closeness.max(), _WEAK_CLOSENESS)
    keywords, meaning = s.bm25 / best_keywords, s.closeness / best_meaning
    complete, best_coverage = s.coverage > 0.99, s.coverage.max()
    rarity_of_members = -np.log(max(s.names_a_member.mean(), _RAREST))
    of_a_note = meaning * ~s.in_dialogue

    def relative(closeness: Floats) -> Floats:
        return np.minimum(closeness / best_meaning, 1)  # a filter may have hidden a closer one

    return {
        "keywords": keywords,
        "keywords, as far as any passage has them": keywords * best_coverage,
        "keywords of a passage with no vector": keywords * ~s.has_vector,
        "coverage": s.coverage,
        "coverage that an assistant or tool adds": s.added_coverage * ~s.by_user,
        "one of few with every term": complete / np.sqrt(max(int(complete.sum()), 1)),
        "phrases": s.phrases,
        "window coverage": s.window_coverage * s.in_dialogue,
        "wide window coverage": s.wide_coverage * s.in_dialogue,
        "keywords of the question it answers": np.minimum(s.asked_bm25 / best_keywords, 1),
        "keywords of its session": s.session_bm25 / max(s.session_bm25.max(), 1e-9),
        "meaning": meaning,
        "meaning of a note": of_a_note,
        "meaning of a note, as far as none has the words": of_a_note * (1 - best_coverage),
        "meaning of its message": relative(s.message_closeness),
        "meaning of the question it answers": relative(s.asked_closeness),
        "meaning of the reply": relative(s.reply_closeness),
        "meaning of its session": relative(s.session_closeness),
        "likeness": s.like_the_query,
        "likeness, read with the turn before": s.like_it_with_the_previous * s.in_dialogue,
        "meaning of the best passages": s.like_the_leaders / best_meaning,
        "words of the best passages": s.words_of_the_leaders,
        "names a thing of the kind asked for": s.names_a_member * rarity_of_members / 2,
        "its speaker has used the words": 1 - s.unsaid,
        **naming(s),
        "said on the named days": s.date_nearness == 1,
        "one of few said on the named days": s.date_rarity / 5,
        "said near the named days": s.date_nearness,
        "tells of an event on the named days": s.tells_of_the_days,
    }


def naming(s: Signals) -> dict[str, ArrayLike]:
    """The matches that only say who spoke."""
    return {
        "speaker is named": s.speaker_named,
        "speaker is named first": s.speaker_named_first,
        "speaker is named, and says I": s.speaker_named & (s.passage["first_person"] > 0),
    }


def traits(s: Signals, query: Query) -> dict[str, ArrayLike]:
    """What kind of passage it is, and whether the query wants that kind."""
    passage, machine = s.passage, ~s.by_user
    return {
        "first person": passage["first_person"] / (passage["terms"] + 5) * 10,
        "content words": passage["content_words"] / (passage["terms"] + 5),
        "rare words": s.rarity * 4,
        "repeats the turn before": s.like_the_previous * s.in_dialogue,
        "is repeated by the next turn": s.like_the_next * s.in_dialogue,
        "ends in a question": passage["ends_in_question"],
        "states a fact": s.has_claim,
        "a wish, as the query asks for help": s.has_wish & query.asks_help,
        "tells of an event": s.has_event,
        "an event, as the query asks": s.has_event & query.asks_when,
        "in a long message": np.log(np.minimum(s.message_passages, 8)),
        "opens its message": s.opens_message,
        "by an assistant or tool": machine,
        "by one, for a personal query": machine & query.is_personal & (not query.asks_assistant),
        "by one, as the query asks": machine & query.asks_assistant,
        "a time, as the query asks": passage["has_time"] & query.asks_when,
        "a number, as the query asks": passage["has_number"] & query.asks_number,
        "a name, as the query asks": passage["has_name"] & query.asks_name,
    }
