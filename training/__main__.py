"""Train the reader from a data folder, and write the model into the package."""

import argparse
import logging
import zlib
from pathlib import Path

from bethink.extraction.reader.model import WEIGHTS
from training import corpus
from training.calibrate import calibrate
from training.export import export
from training.train import load_pretrained, train

_ONE_HELD_BACK_IN = 30


def is_held_back(example: corpus.Example) -> bool:
    """Return whether a message is kept out of training, to calibrate the model on."""
    return zlib.crc32(example.text.encode()) % _ONE_HELD_BACK_IN == 0


def main() -> None:
    """Run the whole recipe."""
    parser = argparse.ArgumentParser(prog="python -m training", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the public messages")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--output", type=Path, default=WEIGHTS, help="the folder for the model")
    arguments = parser.parse_args()
    if missing := [name for name in corpus.DATA_FILES if not (arguments.data / name).is_file()]:
        parser.error(f"{arguments.data} has no {missing[0]}. See training/README.md for its files.")
    logging.basicConfig(format="%(message)s")
    logging.getLogger("training").setLevel(logging.INFO)
    examples = corpus.load_examples(arguments.data)
    network, tokenizer = load_pretrained()
    train(network, tokenizer, [e for e in examples if not is_held_back(e)], arguments.epochs)
    export(network, tokenizer, arguments.output)
    foreign = corpus.load_calibration_examples(arguments.data)
    calibrate(arguments.output, list(filter(is_held_back, examples)), foreign)


if __name__ == "__main__":
    main()
