"""Print the unlabelled public messages that the reader is least sure of, to be labelled next."""

import argparse
import json
from pathlib import Path
from random import Random

from bethink.extraction.reader.marks import LAYERS
from bethink.extraction.reader.model import WEIGHTS, ReaderModel
from training import corpus


def doubt(model: ReaderModel, row: dict[str, str]) -> float:
    """Return how unsure the model is of a message's facts, for each token that training costs."""
    example = corpus.label_row(row, "")
    marking = model.mark(example.text, example.context)
    chances = (each.chance for each in marking.marks if each.attribute in LAYERS["fact"])
    return sum(each * (1 - each) for each in chances) / (len(marking.tokens) + 15)


def main() -> None:
    """Print one JSON object a line, the most doubtful first."""
    parser = argparse.ArgumentParser(prog="python -m training.selection", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the public messages")
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--sample", type=int, default=30_000, help="how many messages to read")
    parser.add_argument("--model", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    model, known = (
        ReaderModel(arguments.model),
        {e.text for e in corpus.load_examples(arguments.data)},
    )
    rows = [e for e in corpus.read_unlabelled(arguments.data).values() if e["text"] not in known]
    rows = Random(0).sample(rows, min(arguments.sample, len(rows)))
    for row in sorted(rows, key=lambda each: -doubt(model, each))[: arguments.count]:
        print(json.dumps({"digest": corpus.digest(row), **row}, ensure_ascii=False))


if __name__ == "__main__":
    main()
