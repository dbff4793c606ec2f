"""Write a version, a composition, or a ruling on one, into the ledger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bethink import limits
from bethink.episodic import journal
from bethink.errors import InputError
from bethink.ledger import intake, kinds
from bethink.ledger.findings import CALLER, Findings
from bethink.ledger.ledger import Ledger
from bethink.ledger.links import Relation
from bethink.procedural import binding, definition, drafting, versions, wording
from bethink.procedural.definition import Definition, Part
from bethink.procedural.records import FROM_A_TOOL, Procedure
from bethink.storage.transaction import Transaction

_SESSION = "procedures"  # so that none is taken for a turn of some conversation
_MOST_PARTS = 200  # with those of its parts, as often as each would run


@dataclass(frozen=True)
class Saving:
    ledger: Ledger
    tx: Transaction
    source: Mapping[str, Any]

    def save(
        self, given: Definition, *, draft: bool = False, learned: Sequence[int] = ()
    ) -> Procedure:
        """Save a new version, unless the current or the newest one has this content.

        Counting the newest lets a program save its procedures whenever it starts, without undoing
        the approval of an older version. A tool's content is saved again by whoever vouches for it.
        """
        checked = drafting.checked(given)
        content = definition.content(checked)
        hash = definition.address(content)
        self._check_parts(checked)
        pinned = [versions.with_hash(self.tx, part.hash)[-1] for part in checked.parts]
        existing = self._current_and_newest(checked.name)
        for each in existing:
            is_vouching = each.caveat == FROM_A_TOOL and not self._is_by_a_tool
            if each.hash == hash and not is_vouching:
                return each
        if self._is_by_a_tool and any(each.caveat != FROM_A_TOOL for each in existing):
            raise InputError(
                f"What a tool gives cannot take the place of {checked.name}. Give it another name."
            )
        version = versions.next_number(self.tx, checked.name)
        details = {"content": content, "hash": hash, "version": version, "draft": draft or None}
        source = {"session": _SESSION, **self.source}
        entry = journal.draft(
            kinds.PROCEDURE, wording.in_full(checked), source, self.ledger.zone, details
        )
        added = self.ledger.append_in(
            self.tx, [journal.linked(entry, learned=learned, part=pinned)]
        )
        if not added.new:
            raise InputError(f"The id {entry.id!r} is taken. Give the version another, or none.")
        return versions.get(self.tx, added.new[0].seq)

    def save_all(self, given: Sequence[Definition]) -> list[Procedure]:
        """A known version that comes only as a part, or as history, displaces no later one."""
        last = {each.name: each for each in given}
        pinned = {part.hash for each in given for part in each.parts}
        saved = []
        for each in given:
            hash = definition.address(definition.content(each))
            is_aside = hash in pinned or last[each.name] is not each
            known = versions.with_hash(self.tx, hash)
            saved.append(versions.get(self.tx, hash) if known and is_aside else self.save(each))
        return saved

    def compose(self, frame: Definition, given: object) -> Procedure:
        """It takes over every parameter of its parts that it does not fill itself.

        A default goes with it only if they agree, so that no part runs on another's.
        """
        if not isinstance(given, list | tuple) or not given:
            raise InputError("The parts must be a list of procedures, or of their names.")
        parts, parameters, defaults = [], dict[str, str](), dict[str, Any]()
        disputed = set[str]()
        for each in limits.bounded("parts", given, _MOST_PARTS):
            is_pair = isinstance(each, list | tuple) and len(each) == 2
            named, arguments = each if is_pair else (each, {})
            part = versions.get(self.tx, named)
            if part.state == "retired":
                raise InputError(f"{part.name} is retired. Approve it again, or leave it out.")
            binding.complete(part, arguments, strictly=False)
            parts.append(Part(part.name, part.hash, arguments or {}))
            open_ = {
                name: m for name, m in part.parameters.items() if name not in parts[-1].arguments
            }
            disputed |= {
                name
                for name in open_.keys() & parameters.keys()
                if part.defaults.get(name, ...) != defaults.get(name, ...)
            }
            parameters = open_ | parameters
            defaults = {name: v for name, v in part.defaults.items() if name in open_} | defaults
        own = drafting.checked(replace(frame, parts=parts, defaults={}))
        parameters |= own.parameters
        agreed = {name: value for name, value in defaults.items() if name not in disputed}
        agreed |= intake.json_object("defaults", frame.defaults)
        return self.save(replace(own, parameters=parameters, defaults=agreed))

    def rule(self, given: object, relation: Relation, reason: str) -> Procedure:
        """A bare name retires all its versions, and approves the current one."""
        if self._is_by_a_tool:
            raise InputError(
                "A tool can neither approve nor retire a procedure. Use the role user or assistant."
            )
        version = versions.get(self.tx, given)
        if relation == Relation.RETIRES:
            meant = versions.load(self.tx, versions.meant(self.tx, given))
            if retiring := [each for each in meant if each.state != "retired"]:
                text = wording.ruling("Retired", retiring[-1], reason)
                self._record_ruling(text, relation, retiring, has_reason=bool(reason))
        elif version.state != "active" or not versions.is_current(self.tx, version):
            text = wording.ruling("Approved", version, reason)
            self._record_ruling(text, relation, [version], has_reason=bool(reason))
        return versions.get(self.tx, version.seq)

    def _record_ruling(
        self, text: str, relation: Relation, ruled: Sequence[Procedure], *, has_reason: bool
    ) -> None:
        entry = journal.draft(kinds.DECISION, text, self.source, self.ledger.zone, {})
        entry = journal.linked(entry, **{relation.value: [each.seq for each in ruled]})
        # Without a reason the words are ours. Read as a user's, they would make an entity of
        # whoever ruled, and an event in their life.
        meaning = Findings(CALLER) if entry.role == "user" and not has_reason else None
        self.ledger.append_in(self.tx, [entry], meaning)

    def _current_and_newest(self, name: str) -> list[Procedure]:
        if not (seqs := versions.named(self.tx, name)):
            return []
        return versions.load(self.tx, [versions.current(self.tx, seqs), seqs[-1]])

    @property
    def _is_by_a_tool(self) -> bool:
        return intake.role(self.source.get("role") or "assistant") == "tool"

    def _check_parts(self, composition: Definition) -> None:
        """Each must be in the scope, and all together must be few enough to check and to run."""
        waiting, count = list(composition.parts), 0
        while waiting:
            part, count = waiting.pop(), count + 1
            if not (seqs := versions.with_hash(self.tx, part.hash)):
                raise InputError(
                    f"{composition.name} pins a version of {part.name} that is not in this scope. "
                    "Add that version first."
                )
            if count > _MOST_PARTS:
                raise InputError(
                    f"{composition.name} has over {_MOST_PARTS} parts in all. Use fewer."
                )
            [pinned] = versions.alone(self.tx, seqs[-1:])
            if pinned.name != part.name:
                raise InputError(
                    f"{composition.name} pins a version of {pinned.name} under the name "
                    f"{part.name}. Correct the name or the version."
                )
            binding.complete(pinned, part.arguments, strictly=False)
            waiting += pinned.parts
