"""A sample history, invented for this project, and some questions to put to it."""

from importlib.resources import as_file, files

from bethink import Context, Memory
from bethink.demo import working

BUDGET = 150
QUESTIONS = (
    "Where does Ilka work now?",
    "Is there anything the dog must not eat?",
    "Which port does the staging API use?",
    "What did I do last weekend?",
    "What glue did you recommend for the canoe?",
)

CHANGING = ("Ilka", "employer")
"""A fact that changes in the course of the history."""

LAST_DAY = "2025-09-30"


def run(memory: Memory) -> dict[str, Context]:
    _import(memory)
    return {
        question: memory.recall(question, budget=BUDGET, now=LAST_DAY) for question in QUESTIONS
    }


def furnish(memory: Memory) -> None:
    """The history, and what her assistant did besides, so that every view has something to show."""
    _import(memory)
    if not memory.procedures.all(retired=True).items:  # a store that is kept has it already
        working.record(memory)
    memory.settle(local=True)


def _import(memory: Memory) -> None:
    with as_file(files(__name__) / "history.jsonl") as path:
        memory.import_files(path)
