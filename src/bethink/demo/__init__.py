"""A sample history, invented for this project, and some questions to put to it."""

from importlib.resources import as_file, files

from bethink import Context, Memory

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

_LAST_DAY = "2025-09-30"


def run(memory: Memory) -> dict[str, Context]:
    with as_file(files(__name__) / "history.jsonl") as path:
        memory.import_files(path)
    return {
        question: memory.recall(question, budget=BUDGET, now=_LAST_DAY) for question in QUESTIONS
    }
