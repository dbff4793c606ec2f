"""Measure the rate of ingest against the bare encoder's, on the same passages in the same run.

Extraction runs beside the encoder, and on two cores they compete, so the share is lower where the
encoder is fast. On LoCoMo every word is a user's and is parsed, so the Python work alone takes
longer than the bare encoder.
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks import datasets
from benchmarks.datasets import History
from bethink import Memory
from bethink.nlp.embeddings.encoder import OnnxEncoder
from bethink.retrieval.index.vectors import texts_to_embed
from bethink.settings import DEFAULT_ENCODER


def seconds(history: History, encoder: OnnxEncoder) -> tuple[float, float]:
    """For the encoder alone, and for creating a store, `add_many` and `settle`."""
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        with Memory(Path(folder, "store.db"), encoder=encoder) as memory:
            stored = memory.add_many(history.messages)
            memory.settle()
        whole = time.perf_counter() - start
    texts = [text for message in stored for text in texts_to_embed(message)]
    start = time.perf_counter()
    encoder.encode(texts)
    return time.perf_counter() - start, whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the benchmarks' files")
    parser.add_argument("--histories", type=int, default=3, help="of each suite")
    arguments = parser.parse_args()
    encoder = OnnxEncoder.from_hub(DEFAULT_ENCODER)
    encoder.encode(["The first call is slower than the rest."])
    for suite in datasets.SUITES:
        histories = datasets.load(arguments.data, [suite])[: arguments.histories]
        bare, whole = map(sum, zip(*(seconds(each, encoder) for each in histories), strict=True))
        print(
            f"{suite}: {bare / whole:.2f} of the bare encoder's rate ({bare:.1f} s, {whole:.1f} s)"
        )


if __name__ == "__main__":
    main()
