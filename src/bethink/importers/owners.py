"""Which of a chat's speakers is the user."""

from collections.abc import Iterator

from bethink.errors import InputError
from bethink.importers.turns import fingerprint
from bethink.ledger import intake
from bethink.ledger.findings import CALLER, Alias, Findings, Tie
from bethink.ledger.intake import Draft
from bethink.ledger.ledger import Ledger
from bethink.semantic.entities import USER
from bethink.semantic.keys import entity_key

_MOST_LISTED = 12


class Owner:
    """Looks for one name among the speakers, and ties it to the entity `user` where it speaks."""

    def __init__(self, name: object) -> None:
        self._name = intake.label("user", name)
        self._key = entity_key(self._name or "")
        self._spelled: dict[str, str] = {}
        self._others: dict[str, None] = {}

    def hear(self, scope: str, draft: Draft) -> None:
        if self._name is None or draft.role != "user" or scope in self._spelled:
            return
        if entity_key(draft.speaker) == self._key:
            self._spelled[scope] = draft.speaker
        elif len(self._others) < _MOST_LISTED:
            self._others[draft.speaker] = None

    def require_heard(self) -> None:
        if self._name and not self._spelled:
            others = ", ".join(self._others) or "none"
            raise InputError(f"Nobody called {self._name!r} speaks here. Name one of: {others}.")

    def ties(self) -> Iterator[tuple[str, str]]:
        return ((scope, name) for scope, name in self._spelled.items() if self._key != USER)


def tie(ledger: Ledger, name: str) -> None:
    """As a merge is, it is a message, which can be retracted."""
    fields = {"text": f"{name} is the user.", "id": f"user:{fingerprint(name)}"}
    meaning = Findings(CALLER, aliases=[Alias(USER, name, Tie.SAME)])
    with ledger.writing() as tx:
        ledger.append_in(tx, [intake.draft(fields, ledger.zone)], meaning)
