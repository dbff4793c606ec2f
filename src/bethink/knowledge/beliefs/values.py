"""Decide which value a claim means when wordings differ.

Wordings that usually mean the same, such as "Quillon" and "Quillon Labs" or "Muller" and "Müller",
form a family, and stating one of them confirms the others. A correction or a change from one to
another shows that they differ. It splits the family into variants, each a value of its own.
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
from bethink.nlp.text.lexicon import alternatives_by_name, relations_by_word, word_set
from bethink.storage.ledger.findings import CALLER_EXTRACTOR, ClaimKind

_NEWS_PERIOD = timedelta(days=31)  # how long after a change people still report it as news


class ResolvedCorrection(NamedTuple):
    """The value that a correction asserts, and the values that it says were wrong."""

    value: str
    mistaken: Sequence[str]
    is_familiar: bool = False
    """Whether both were stated before. If nothing is left to retract, it is then only a repeat."""


class ValueFamilies:
    """Resolves an attribute's claims to values, counting each family as one value.

    It takes the claims in the order in which they were made. `merged` maps each name of an entity
    to the one name that stands for them all.
    """

    def __init__(
        self,
        attribute: Attribute,
        ordered: Sequence[StoredClaim],
        merged: Mapping[str, str] = MappingProxyType({}),
    ) -> None:
        self._attribute = attribute
        self._merged = merged
        own = (each for each in ordered if each.claim.attribute == attribute.name)
        asserted = (each.value for each in own if each.claim.kind != ClaimKind.ENDING)
        self._full_forms = _full_forms(attribute, (merged.get(key, key) for key in asserted if key))
        self._matches: dict[str, list[str]] = {}

    def stated_value(self, stored: StoredClaim, *, is_firm: bool) -> str:
        """Return the value that a statement, a change or a resolution asserts."""
        return self.family(stored.value)

    def opposed_values(self, stored: StoredClaim) -> Sequence[str]:
        """Return the values that a claim of the opposite attribute ends."""
        return [self.family(stored.value)] if stored.value in self._full_forms else []

    def ended_values(self, stored: StoredClaim) -> Sequence[str]:
        """Return the values that an ending may mean, even those that are stated later."""
        return self._referenced_families(stored, self._merged.get(stored.value, stored.value))

    def displaced_values(self, name: str) -> Sequence[str]:
        """Return the values that are alternatives to a product, or that are words for a role."""
        if self._attribute.name == "relation":
            wordings = [e for e, role in relations_by_word().items() if role.name == name]
        else:
            wordings = sorted(alternatives_by_name().get(name.lower(), ()))
        keys = (self._attribute.key(each.replace("_", " ")).split() for each in wordings)
        named = {
            family
            for words in keys
            for family in self._by_word.get(words[0], ())
            if set(words) <= set(family.split())
        }
        return sorted(named, key=self._ranks.__getitem__)

    def resolve_correction(
        self, stored: StoredClaim, last: str | None, *, is_firm: bool
    ) -> ResolvedCorrection:
        """Resolve a correction. If it names no wrong value, that is `last`, the latest stated."""
        if stored.claim.replaces:
            mistaken = self._referenced_families(stored, self._attribute.key(stored.claim.replaces))
        else:
            mistaken = [] if last is None else [last]
        return ResolvedCorrection(self.family(stored.value), mistaken)

    def family(self, key: str) -> str:
        """Return the key of the family that a value belongs to."""
        key = self._merged.get(key, key)
        return self._full_forms.get(key, key)

    def _referenced_families(self, stored: StoredClaim, key: str) -> list[str]:
        """Return the families that a few words refer to: "the caravan" is "a rusty caravan".

        A caller of `observe` must name the value exactly. An empty key refers to every family.
        """
        if key and stored.extractor == CALLER_EXTRACTOR:
            return [key] if key in self._ranks else []
        if key not in self._matches:
            found = self._match_words(key.split()) if key else self._ranks.keys()
            self._matches[key] = sorted(found, key=self._ranks.__getitem__)
        return self._matches[key]

    def _match_words(self, words: list[str]) -> set[str]:
        """Return the families that are a longer or a shorter form of these words."""
        with_rarest_word = min((self._by_word.get(word, ()) for word in words), key=len)
        cuts = range(1, len(words))
        if self._attribute.is_of_entities:  # Names match from the start: York is not New York.
            longer = {each for each in with_rarest_word if each.split()[: len(words)] == words}
            shorter = {" ".join(words[:cut]) for cut in cuts}
        else:
            longer = {each for each in with_rarest_word if set(words) <= set(each.split())}
            shorter = {" ".join(words[cut:]) for cut in cuts}
        return longer | {each for each in shorter if each in self._ranks}

    @cached_property
    def _ranks(self) -> dict[str, int]:
        """Return each family's position in the order in which they were first stated."""
        return {key: rank for rank, key in enumerate(dict.fromkeys(self._full_forms.values()))}

    @cached_property
    def _by_word(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for family in self._ranks:
            for word in set(family.split()):
                found[word].append(family)
        return found


@dataclass(eq=False, slots=True)
class _Variant:
    """One wording within a family."""

    key: str
    named_by: StoredClaim
    """The claim whose wording it is shown in."""
    first: StoredClaim
    is_firm: bool = False
    is_mistaken: bool = False
    is_set_apart: bool = False
    """Whether a claim said explicitly that it differs from another variant of its family."""

    @property
    def label(self) -> str:
        """Return the wording in which the variant is shown."""
        return self.named_by.claim.value


class ValueVariants(ValueFamilies):
    """Resolves claims to values, splitting a family when a claim distinguishes two wordings.

    Its methods must be called for the claims in the order in which they were made.
    """

    def __init__(
        self, attribute: Attribute, ordered: Sequence[StoredClaim], merged: Mapping[str, str]
    ) -> None:
        super().__init__(attribute, ordered, merged)
        self._variants: dict[str, dict[str, _Variant]] = {}
        """The variants by family, and then by key."""
        self._current: dict[str, _Variant] = {}
        self._is_split = False
        self._endings = {
            (each.seq, self.family(each.value)): each
            for each in ordered
            if each.claim.kind == ClaimKind.ENDING and each.claim.attribute == attribute.name
        }

    @property
    def labels(self) -> dict[str, str]:
        """Return the wording of each value that has been resolved so far."""
        return {
            key: each.label
            for variants in self._variants.values()
            for key, each in variants.items()
        }

    def stated_value(self, stored: StoredClaim, *, is_firm: bool) -> str:
        """Return the variant that a claim asserts, creating one if it announces a new value."""
        family = self.family(stored.value)
        if family not in self._current:
            self._current[family] = self._get_or_add_variant(stored)
        variant = self._current[family]
        if stored.claim.value != variant.label:
            may_overrule = not stored.is_hearsay and (is_firm or not variant.is_firm)
            is_explicit = self._is_explicit_replacement(stored)
            if may_overrule and (is_explicit or self._is_change(stored, variant)):
                variant.is_set_apart |= is_explicit
                variant = self._get_or_add_variant(stored)
                variant.is_set_apart |= is_explicit
            else:
                variant = self._confirmed_variant(stored, variant, may_rename=may_overrule)
            if may_overrule:
                self._current[family] = variant
        variant.is_firm |= is_firm
        variant.is_mistaken = False
        return variant.key

    def opposed_values(self, stored: StoredClaim) -> Sequence[str]:
        """Return the variants that a claim of the opposite attribute ends."""
        return self._variant_keys(super().opposed_values(stored), stored.claim.value)

    def ended_values(self, stored: StoredClaim) -> Sequence[str]:
        """Return the variants that an ending may mean."""
        families = super().ended_values(stored) or [self.family(stored.value)]
        return self._variant_keys(families, stored.claim.value)

    def resolve_correction(
        self, stored: StoredClaim, last: str | None, *, is_firm: bool
    ) -> ResolvedCorrection:
        """Resolve a correction, splitting the family if it only changes the wording."""
        mistaken = super().resolve_correction(stored, last, is_firm=is_firm).mistaken
        if replaces := stored.claim.replaces:
            named = self.family(self._attribute.key(replaces))
            mistaken = self._variant_keys(list(dict.fromkeys([*mistaken, named])), replaces)
        if not stored.value:
            return ResolvedCorrection("", mistaken)
        family = self.family(stored.value)
        variants = self._variants.get(family, {})
        known = set(variants)
        similar = [variants[key] for key in mistaken if key in variants]
        if any(
            self._corrects_wording(stored, each) and (is_firm or not each.is_firm)
            for each in similar
        ):
            value = self._replace_wording(stored, similar, is_firm=is_firm)
        else:
            value = self.stated_value(stored, is_firm=is_firm)
        was_stated = bool(similar) or any(self._family_of(key) in self._current for key in mistaken)
        return ResolvedCorrection(value, mistaken, bool(replaces) and was_stated and value in known)

    def _replace_wording(
        self, stored: StoredClaim, mistaken: Sequence[_Variant], *, is_firm: bool
    ) -> str:
        """Put a correction's wording in the place of other variants of its family."""
        family = self.family(stored.value)
        for each in mistaken:
            each.is_mistaken = each.is_set_apart = True
        variant = self._get_or_add_variant(stored)
        variant.is_mistaken, variant.is_set_apart = False, True
        variant.is_firm |= is_firm
        if self._current[family] in mistaken:
            self._current[family] = variant
        return variant.key

    def _get_or_add_variant(self, stored: StoredClaim) -> _Variant:
        """Return the variant that is worded exactly as the claim is. It may be a new one."""
        family = self.family(stored.value)
        variants = self._variants.setdefault(family, {})
        for each in variants.values():
            if each.label == stored.claim.value:
                return each
        self._is_split |= bool(variants)
        # Line breaks make the key unique without adding a word, and no family contains one.
        key = family + "\n" * len(variants)
        variants[key] = _Variant(key, stored, stored)
        return variants[key]

    @staticmethod
    def _family_of(key: str) -> str:
        return key.rstrip("\n")

    def _confirmed_variant(
        self, stored: StoredClaim, current: _Variant, *, may_rename: bool
    ) -> _Variant:
        """Return the variant that a differently worded claim confirms, and improve its label."""
        family, shown = self.family(stored.value), current.named_by
        is_statement = stored.is_hearsay or stored.claim.kind == ClaimKind.STATEMENT
        for each in self._variants[family].values():
            if each is current or not each.is_set_apart:
                continue
            is_short_for_current = each.is_mistaken and _extends(shown.value, stored.value)
            is_meant = each.named_by.value == stored.value != shown.value
            if (is_meant and not is_short_for_current) or (
                each.label == stored.claim.value and not is_statement
            ):
                return each
        is_in_full = self._merged.get(stored.value, stored.value) == family
        was_in_full = self._merged.get(shown.value, shown.value) == family
        is_better = (is_in_full and not was_in_full) or (may_rename and _adds_detail(stored, shown))
        if is_statement or not may_rename:
            renames = is_better and not current.is_set_apart
        else:
            renames = is_better or (
                stored.extractor == CALLER_EXTRACTOR and not stored.claim.replaces
            )
        if renames:
            current.named_by = stored
        return current

    def _is_explicit_replacement(self, stored: StoredClaim) -> bool:
        """Return whether a claim leaves no doubt that its value replaces a similar one."""
        if ending := self._endings.get((stored.seq, self.family(stored.value))):
            return _differ(stored, ending) and ending.claim.days in (None, stored.claim.days)
        shown = self._current[self.family(stored.value)].named_by
        is_change = stored.claim.kind == ClaimKind.CHANGE and not self._attribute.several
        return is_change and stored.extractor == CALLER_EXTRACTOR and _differ(stored, shown)

    def _is_change(self, stored: StoredClaim, current: _Variant) -> bool:
        """Return whether words of change mean a new value, and not how the current one began."""
        claim, shown, first = stored.claim, current.named_by, current.first
        if claim.kind != ClaimKind.CHANGE or self._attribute.several or not _differ(stored, shown):
            return False
        if claim.days and claim.days.last < first.said.date():
            return False
        if stored.value != shown.value:
            is_related = _extends(stored.value, shown.value) or _extends(shown.value, stored.value)
            if self._attribute.extends or not is_related:  # It may be a person's other name.
                return False
        was_news = first.claim.kind == ClaimKind.CHANGE and stored.said - first.said <= _NEWS_PERIOD
        return not was_news

    @staticmethod
    def _corrects_wording(stored: StoredClaim, mistaken: _Variant) -> bool:
        """Return whether a correction is aimed at this wording.

        An apology may be for something else, and only mention the value in a short form.
        """
        if stored.extractor == CALLER_EXTRACTOR or stored.claim.replaces:
            return stored.claim.value != mistaken.label
        shown = mistaken.named_by
        return _differ(stored, shown) and (
            stored.value == shown.value or _adds_detail(stored, shown)
        )

    def _variant_keys(self, families: Sequence[str], wording: str) -> Sequence[str]:
        """Return the keys of these families' variants, or of those that the wording singles out."""
        if not self._is_split:
            return families
        found: list[str] = []
        for family in families:
            variants = self._variants.get(family, {}).values()
            valid = [each for each in variants if not each.is_mistaken]
            exact = [each for each in valid if each.label == wording and each.is_set_apart]
            found += [each.key for each in exact or variants] or [family]
        return found


def _full_forms(attribute: Attribute, keys: Iterable[str]) -> dict[str, str]:
    """Map each value to the only one that it is short for, such as "Quillon Labs", or to itself."""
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


def _accents(stored: StoredClaim) -> list[str]:
    """Return the marks and letters of a claim's value that are outside ASCII."""
    decomposed = unicodedata.normalize("NFD", stored.claim.value.lower())
    return [c for c in decomposed if not c.isascii() and unicodedata.category(c)[0] in "LM"]


def _differ(first: StoredClaim, second: StoredClaim) -> bool:
    """Return whether two wordings differ by more than case, number or an article."""
    return first.value != second.value or _accents(first) != _accents(second)


def _adds_detail(new: StoredClaim, old: StoredClaim) -> bool:
    """Return whether a wording adds words or accents to another."""
    if new.value != old.value:
        return _extends(new.value, old.value)
    return len(_accents(new)) > len(_accents(old))
