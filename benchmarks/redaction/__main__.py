"""Measure redaction on model-written cases, with random secrets in their placeholders."""

import argparse
from pathlib import Path

from benchmarks.redaction.cases import FOLDER, measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=sorted(FOLDER.glob("*.jsonl")))
    parser.add_argument("--fills", type=int, default=20, help="secrets to try in each case")
    parser.add_argument("--show", action="store_true", help="print the failures")
    arguments = parser.parse_args()
    for file in arguments.files:
        result = measure(file, arguments.fills)
        print(
            f"{file.stem}: secrets kept {len(result.kept)} of {result.secrets} "
            f"({len(result.kept) / result.secrets:.2%}), harmless texts changed "
            f"{len(result.changed)} of {result.harmless} "
            f"({len(result.changed) / result.harmless:.2%})"
        )
        if arguments.show:
            print(*map(repr, result.kept + result.changed), sep="\n")


if __name__ == "__main__":
    main()
