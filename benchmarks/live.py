"""Extract and ask through a real chat model on this machine. It shows plumbing, not accuracy.

Start an OpenAI-compatible server on this machine, for example `llama-server -m MODEL.gguf --host
127.0.0.1 --port 8080 -c 8192`, and run `python -m benchmarks.live 8080 MODEL`. The check extracts
from four messages and asks three questions. It fails unless the work finished, an answer came with
a citation, and the token counts add up.

It passes with `HuggingFaceTB/SmolLM2-1.7B-Instruct`, converted by llama.cpp's
`convert_hf_to_gguf.py --outtype q8_0`. A model that small only tests the plumbing: it cites real
lines for wrong answers, and invents an answer to the question that has none.
"""

import argparse
import os
import sys

from bethink import BethinkError, Memory

_SAID = {
    "2025-02-17": "Three years in Leith now, and still no proper raincoat.",
    "2025-03-02": "Walnuts and me: instant hives. Please keep them out of any recipe.",
    "2025-06-10": "The spare key is with Fenwick.",
    "2025-09-01": "We moved to Ghent last week!",
}
_QUESTIONS = ("Who has the spare key?", "Where does Ilka live?", "What is Ilka's blood group?")


def run(memory: Memory) -> list[str]:
    """Prints what happens, and gives what went wrong."""
    memory.add_many({"text": text, "speaker": "Ilka", "at": at} for at, text in _SAID.items())
    print(memory.estimate())
    status = memory.settle()
    print(f"Read by the model: {status.enriched} of {status.messages}")
    for belief in memory.beliefs(as_of="2025-09-02"):
        print(f"  believed: {belief.entity}, {belief.attribute}, {belief.value}")
    for rejection in memory.rejections():
        print(f"  rejected, as {rejection.reason}: {rejection.record}")
    answers = [memory.ask(question, now="2025-09-02") for question in _QUESTIONS]
    for question, answer in zip(_QUESTIONS, answers, strict=True):
        print(question, answer, sep="\n  ")
    print(*memory.usage(), sep="\n")
    asking = sum(each.tokens for each in memory.usage() if each.purpose == "ask")
    checks = {
        f"Extraction did not finish. {status.paused or status.error}": not status.degraded,
        "No question was answered with a citation.": any(each.text for each in answers),
        "The answers' tokens are not those recorded.": asking == sum(a.tokens for a in answers),
    }
    return [problem for problem, holds in checks.items() if not holds]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("port", type=int, help="of an OpenAI-compatible server on 127.0.0.1")
    parser.add_argument("model", help="the model's name at that server")
    arguments = parser.parse_args()
    os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{arguments.port}/v1"
    os.environ["OPENAI_API_KEY"] = "dummy"
    os.environ["NO_PROXY"] = "127.0.0.1"
    try:
        with Memory(":memory:", llm=f"openai:{arguments.model}") as memory:
            problems = run(memory)
    except BethinkError as error:
        problems = [str(error)]
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
