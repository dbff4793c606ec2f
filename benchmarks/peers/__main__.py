"""Measure bethink and the speeds anew, and of the others what is missing. Then update the docs.

The first run installs each peer into its own environment. Peers run offline, with telemetry off, a
temporary home folder and a dummy key. `--only bethink`, `--only speed` or `--only mem0` measures
one part.
"""

import argparse
from pathlib import Path

from benchmarks.peers import publishing, speed
from benchmarks.peers.completeness import Runs
from benchmarks.peers.contests import CONTESTS, LOCOMO
from benchmarks.peers.environments import CACHE, ROOT
from bethink.nlp.embeddings import tokens
from bethink.nlp.embeddings.encoder import OnnxEncoder
from bethink.settings import DEFAULT_ENCODER

_PARTS = [*dict.fromkeys(system for each in CONTESTS for system in each.systems), "speed"]
_SPEED = CACHE / "speed.json"


def main() -> None:
    arguments = _parser().parse_args()
    data, parts = arguments.data.expanduser(), arguments.only
    histories = {contest: contest.histories(data) for contest in CONTESTS}
    tokens.download_tokenizer()
    encoder, runs = OnnxEncoder.from_hub(DEFAULT_ENCODER), Runs(CACHE / "runs")
    if "bethink" in parts:
        runs.discard("bethink")
    for contest, own in histories.items():
        for system in (each for each in contest.systems if each in parts):
            for history in own:
                runs.run(system, history, data, encoder)
    if "speed" in parts:
        speed.save(_SPEED, speed.measure(histories[LOCOMO][0], encoder))
    found = {each: runs.outcomes(each.systems, own) for each, own in histories.items()}
    print(publishing.publish(ROOT / "docs", found, speed.load(_SPEED)))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the benchmarks' files")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS, help="run no others")
    return parser


if __name__ == "__main__":
    main()
