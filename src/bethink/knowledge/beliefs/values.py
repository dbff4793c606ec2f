"""Which value a claim means.

Wordings that usually mean the same, such as "Quillon" and "Quillon Labs" or "Muller" and "Müller",
form a family. To state one of them confirms the others. A correction or a change from one to
another says that they differ, and splits the family into variants, each a value of its own.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from types import MappingProxyType
from typing import NamedTuple

from bethink.knowledge.beliefs.attributes import Attribute
from bethink.knowledge.beliefs.claims import StoredClaim
from bethink.nlp.text.lexicon import word_set
from bethink.storage.ledger.findings import CALLER, Effect

_RETELLING = timedelta(days=31)  # how long after a change people still tell it as news


class Correction(NamedTuple):
    """The values that a correction is about."""

    value: str
    mistaken: Sequence[str]
    is_familiar: bool = False
    """Both were heard before, so it is no news if nothing is left to take back."""


class Families:
    """One attribute's values, each family counted as one. It is given the claims in told order."""

    def __init__(
        self,
        attribute: Attribute,
        ordered: Sequence[StoredClaim],
        merged: Mapping[str, str] = MappingProxyType({}),
    ) -> None:
        """`merged` maps each name of an entity to the one name that stands for them all."""
        self._attribute = attribute
        self._merged = merged
        own = (each for each in ordered if each.claim.attribute == attribute.name)
        asserted = (each.value for each in own if each.claim.kind != Effect.ENDING)
        self._fullest = _fullest(attribute, (merged.get(key, key) for key in asserted if key))
        self._fitting: dict[str, list[str]] = {}

    def stated(self, heard: StoredClaim, *, is_firm: bool) -> str:
        """Return the value that a statement, a change or a resolution asserts."""
        return self.family(heard.value)

    def opposed(self, heard: StoredClaim) -> Sequence[str]:
        """Return the values that a claim of the opposite attribute ends."""
        return [self.family(heard.value)] if heard.value in self._fullest else []

    def ended(self, heard: StoredClaim) -> Sequence[str]:
        """Return the values that an ending may mean, even those that are stated later."""
        return self._meant(heard, self._merged.get(heard.value, heard.value))

    def corrected(self, heard: StoredClaim, last: str | None, *, is_firm: bool) -> Correction:
        """Resolve a correction. If it names no wrong value, that is `last`, the last one stated."""
        if heard.claim.replaces:
            mistaken = self._meant(heard, self._attribute.key(heard.claim.replaces))
        else:
            mistaken = [] if last is None else [last]
        return Correction(self.family(heard.value), mistaken)

    def family(self, key: str) -> str:
        key = self._merged.get(key, key)
        return self._fullest.get(key, key)

    def _meant(self, heard: StoredClaim, key: str) -> list[str]:
        """Return the families that a few words refer to: "the caravan" is "a rusty caravan"."""
        if key and heard.extractor == CALLER:
            return [key] if key in self._ranks else []
        if key not in self._fitting:
            found = self._fit(key.split()) if key else self._ranks.keys()
            self._fitting[key] = sorted(found, key=self._ranks.__getitem__)
        return self._fitting[key]

    def _fit(self, words: list[str]) -> set[str]:
        with_rarest_word = min((self._by_word.get(word, ()) for word in words), key=len)
        cuts = range(1, len(words))
        if self._attribute.is_of_entities:  # York is not New York
            longer = {each for each in with_rarest_word if each.split()[: len(words)] == words}
            shorter = {" ".join(words[:cut]) for cut in cuts}
        else:
            longer = {each for each in with_rarest_word if set(words) <= set(each.split())}
            shorter = {" ".join(words[cut:]) for cut in cuts}
        return longer | {each for each in shorter if each in self._ranks}

    @cached_property
    def _ranks(self) -> dict[str, int]:
        """Each family, numbered in the order in which they were first heard."""
        return {key: rank for rank, key in enumerate(dict.fromkeys(self._fullest.values()))}

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for family in self._ranks:
            for word in set(family.split()):
                found[word].append(family)
        return found


@dataclass(eq=False, slots=True)
class _Variant:
    key: str
    named_by: StoredClaim
    """The claim whose wording it is shown in."""
    first: StoredClaim
    is_firm: bool = False
    is_mistaken: bool = False
    is_set_apart: bool = False
    """Somebody said outright that it is not the same as another of its family."""

    @property
    def label(self) -> str:
        return self.named_by.claim.value


class Variants(Families):
    """One attribute's values, with the families split where a claim tells two wordings apart."""

    def __init__(
        self, attribute: Attribute, ordered: Sequence[StoredClaim], merged: Mapping[str, str]
    ) -> None:
        super().__init__(attribute, ordered, merged)
        self._variants: dict[str, dict[str, _Variant]] = {}
        """By family, and then by key."""
        self._current: dict[str, _Variant] = {}
        self._is_split = False
        self._endings = {
            (each.seq, self.family(each.value)): each
            for each in ordered
            if each.claim.kind == Effect.ENDING and each.claim.attribute == attribute.name
        }

    @property
    def labels(self) -> dict[str, str]:
        """The wording of each value that has been resolved so far."""
        return {key: each.label for some in self._variants.values() for key, each in some.items()}

    def stated(self, heard: StoredClaim, *, is_firm: bool) -> str:
        family = self.family(heard.value)
        if family not in self._current:
            self._current[family] = self._variant(heard)
        variant = self._current[family]
        if heard.claim.value != variant.label:
            may_overrule = not heard.is_hearsay and (is_firm or not variant.is_firm)
            is_outright = self._is_outright(heard)
            if may_overrule and (is_outright or self._is_change(heard, variant)):
                variant.is_set_apart |= is_outright
                variant = self._variant(heard)
                variant.is_set_apart |= is_outright
            else:
                variant = self._confirmed(heard, variant, may_rename=may_overrule)
            if may_overrule:
                self._current[family] = variant
        variant.is_firm |= is_firm
        variant.is_mistaken = False
        return variant.key

    def opposed(self, heard: StoredClaim) -> Sequence[str]:
        return self._keys(super().opposed(heard), heard.claim.value)

    def ended(self, heard: StoredClaim) -> Sequence[str]:
        families = super().ended(heard) or [self.family(heard.value)]
        return self._keys(families, heard.claim.value)

    def corrected(self, heard: StoredClaim, last: str | None, *, is_firm: bool) -> Correction:
        mistaken = super().corrected(heard, last, is_firm=is_firm).mistaken
        if replaces := heard.claim.replaces:
            named = self.family(self._attribute.key(replaces))
            mistaken = self._keys(list(dict.fromkeys([*mistaken, named])), replaces)
        if not heard.value:
            return Correction("", mistaken)
        family = self.family(heard.value)
        variants = self._variants.get(family, {})
        known = set(variants)
        similar = [variants[key] for key in mistaken if key in variants]
        if any(self._respells(heard, each) and (is_firm or not each.is_firm) for each in similar):
            value = self._replacing(heard, similar, is_firm=is_firm)
        else:
            value = self.stated(heard, is_firm=is_firm)
        was_heard = bool(similar) or any(self._family_of(key) in self._current for key in mistaken)
        return Correction(value, mistaken, bool(replaces) and was_heard and value in known)

    def _replacing(self, heard: StoredClaim, mistaken: Sequence[_Variant], *, is_firm: bool) -> str:
        """Put a correction's wording in the place of others of its family."""
        family = self.family(heard.value)
        for each in mistaken:
            each.is_mistaken = each.is_set_apart = True
        variant = self._variant(heard)
        variant.is_mistaken, variant.is_set_apart = False, True
        variant.is_firm |= is_firm
        if self._current[family] in mistaken:
            self._current[family] = variant
        return variant.key

    def _variant(self, heard: StoredClaim) -> _Variant:
        """Return the variant that is worded exactly as the claim is. It may be a new one."""
        family = self.family(heard.value)
        variants = self._variants.setdefault(family, {})
        for each in variants.values():
            if each.label == heard.claim.value:
                return each
        self._is_split |= bool(variants)
        key = family + "\n" * len(variants)  # no family has a line break, and it adds no word
        variants[key] = _Variant(key, heard, heard)
        return variants[key]

    @staticmethod
    def _family_of(key: str) -> str:
        return key.rstrip("\n")

    def _confirmed(self, heard: StoredClaim, current: _Variant, *, may_rename: bool) -> _Variant:
        """Return the variant that a claim in other words confirms, renamed if that is due."""
        family, shown = self.family(heard.value), current.named_by
        is_statement = heard.is_hearsay or heard.claim.kind == Effect.STATEMENT
        for each in self._variants[family].values():
            if each is current or not each.is_set_apart:
                continue
            is_short_for_current = each.is_mistaken and _extends(shown.value, heard.value)
            is_meant = each.named_by.value == heard.value != shown.value
            if (is_meant and not is_short_for_current) or (
                each.label == heard.claim.value and not is_statement
            ):
                return each
        is_in_full = self._merged.get(heard.value, heard.value) == family
        was_in_full = self._merged.get(shown.value, shown.value) == family
        is_better = (is_in_full and not was_in_full) or (may_rename and _says_more(heard, shown))
        if is_statement or not may_rename:
            renames = is_better and not current.is_set_apart
        else:
            renames = is_better or (heard.extractor == CALLER and not heard.claim.replaces)
        if renames:
            current.named_by = heard
        return current

    def _is_outright(self, heard: StoredClaim) -> bool:
        """Say whether a claim leaves no doubt that its value takes the place of a similar one."""
        if ending := self._endings.get((heard.seq, self.family(heard.value))):
            return _differ(heard, ending) and ending.claim.days in (None, heard.claim.days)
        shown = self._current[self.family(heard.value)].named_by
        is_change = heard.claim.kind == Effect.CHANGE and not self._attribute.several
        return is_change and heard.extractor == CALLER and _differ(heard, shown)

    def _is_change(self, heard: StoredClaim, current: _Variant) -> bool:
        """Say whether words of change mean a new value, and do not retell how the old one began."""
        claim, shown, first = heard.claim, current.named_by, current.first
        if claim.kind != Effect.CHANGE or self._attribute.several or not _differ(heard, shown):
            return False
        if claim.days and claim.days.last < first.said.date():
            return False
        if heard.value != shown.value:
            is_related = _extends(heard.value, shown.value) or _extends(shown.value, heard.value)
            if self._attribute.extends or not is_related:  # a person's other name
                return False
        was_news = first.claim.kind == Effect.CHANGE and heard.said - first.said <= _RETELLING
        return not was_news

    @staticmethod
    def _respells(heard: StoredClaim, mistaken: _Variant) -> bool:
        """Say whether a correction is aimed at this wording.

        An apology may be for something else, and only mention the value in short.
        """
        if heard.extractor == CALLER or heard.claim.replaces:
            return heard.claim.value != mistaken.label
        shown = mistaken.named_by
        return _differ(heard, shown) and (heard.value == shown.value or _says_more(heard, shown))

    def _keys(self, families: Sequence[str], wording: str) -> Sequence[str]:
        """Return the keys of these families' variants, or of those that the wording singles out."""
        if not self._is_split:
            return families
        found: list[str] = []
        for family in families:
            variants = self._variants.get(family, {}).values()
            standing = [each for each in variants if not each.is_mistaken]
            exact = [each for each in standing if each.label == wording and each.is_set_apart]
            found += [each.key for each in exact or variants] or [family]
        return found


def _fullest(attribute: Attribute, keys: Iterable[str]) -> dict[str, str]:
    """Map each value to the one that it is short for: "Quillon" to "Quillon Labs"."""
    values = {key: key for key in keys}
    if attribute.extends or attribute.is_of_entities:
        longer = defaultdict(list)
        for value in values:
            words = value.split()
            for cut in range(1, len(words)):
                if attribute.extends or word_set("organisations").issuperset(words[cut:]):
                    longer[" ".join(words[:cut])].append(value)
        values |= {short: full[0] for short, full in longer.items() if len(full) == 1}
    return values


def _extends(longer: str, shorter: str) -> bool:
    return longer.startswith(f"{shorter} ")


def _accents(heard: StoredClaim) -> list[str]:
    """Return the marks and letters of a claim's value that are outside ASCII."""
    decomposed = unicodedata.normalize("NFD", heard.claim.value.lower())
    return [c for c in decomposed if not c.isascii() and unicodedata.category(c)[0] in "LM"]


def _differ(first: StoredClaim, second: StoredClaim) -> bool:
    """Say whether two wordings differ by more than case, number or an article."""
    return first.value != second.value or _accents(first) != _accents(second)


def _says_more(new: StoredClaim, old: StoredClaim) -> bool:
    """Say whether a wording adds words or accents to another."""
    if new.value != old.value:
        return _extends(new.value, old.value)
    return len(_accents(new)) > len(_accents(old))
