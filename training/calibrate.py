"""Fit the map from the model's own estimates to the chance that a fact was read right."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

import torch
from torch.nn import functional

from bethink.extraction.reader.marks import (
    LAYERS,
    NEGATIVE_KINDS,
    NEW_FACT_KINDS,
    Mark,
    alike_attributes,
)
from bethink.extraction.reader.model import Calibration, ReaderModel, log_odds
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import extract_terms
from training.corpus import Example

_MIN_CHANCE = 0.2  # Less likely marks never become claims, so they need not fit.
_FOREIGN_WEIGHT = 5
_OFFSET_PENALTY = 8.0  # This keeps the offset of a rare attribute near the common one.


def calibrate(folder: Path, held_back: Sequence[Example], foreign: Sequence[Example]) -> None:
    """Fit the calibration of the model in a folder, on messages that it was not trained on.

    Args:
        held_back: Messages like those of training. They cover the rarer attributes.
        foreign: Messages from other sources. They count for more, as users' messages are foreign.
    """
    model, names = ReaderModel(folder), LAYERS["fact"]
    model.calibration = Calibration()
    judged = [pair for each in held_back for pair in _judge(model, each)]
    judged += [pair for each in foreign for pair in _judge(model, each)] * _FOREIGN_WEIGHT
    estimates = torch.tensor([log_odds(mark.chance) for mark, _ in judged])
    attributes = torch.tensor([names.index(mark.attribute) for mark, _ in judged])
    outcomes = torch.tensor([float(is_right) for _, is_right in judged])
    slope, common = torch.ones((), requires_grad=True), torch.zeros((), requires_grad=True)
    own = torch.zeros(len(names), requires_grad=True)
    optimizer = torch.optim.LBFGS([slope, common, own], max_iter=200, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimizer.zero_grad()
        logits = slope * estimates + common + own[attributes]
        total = functional.binary_cross_entropy_with_logits(logits, outcomes, reduction="sum")
        total = total + _OFFSET_PENALTY * own.square().sum()
        torch.autograd.backward(total)
        return total

    optimizer.step(loss)
    offsets = {
        name: round(each, 3) for name, each in zip(names, (common + own).tolist(), strict=True)
    }
    fitted = asdict(Calibration(round(slope.item(), 3), offsets))
    (folder / "calibration.json").write_text(json.dumps(fitted, indent=2) + "\n", encoding="utf-8")


def _judge(model: ReaderModel, example: Example) -> Iterator[tuple[Mark, bool]]:
    """Yield each fact that the model finds in a message, and whether a label agrees with it."""
    for mark in model.mark(example.text, example.context).marks:
        is_asserted = mark.attribute in LAYERS["fact"] and mark.kind in NEW_FACT_KINDS
        if is_asserted and mark.chance >= _MIN_CHANCE:
            yield mark, any(_agree(example, mark, label) for label in example.marks)


def _agree(example: Example, mark: Mark, label: Mark) -> bool:
    """Return whether a label is for the same fact, even if it marks another mention of it."""
    found, labelled = (set(extract_terms(example.words(e.value))) for e in (mark, label))
    subjects = {mark.subject == "speaker", label.subject == "speaker"}
    return (
        label.kind not in NEGATIVE_KINDS
        and label.attribute in alike_attributes(mark.attribute)
        and bool(found & labelled - word_set("function"))
        and (len(subjects) == 1 or label.subject == "project")
    )
