"""An agent learns a chore, is restarted, resumes, does it again, and stops trusting it.

Run it with `python examples/tidy_photos.py`. All its files are in a temporary folder.
"""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from bethink import Memory, Step


def make_folder(path: str) -> None:
    Path(path).mkdir()


def move_photos(source: str, to: str) -> None:
    for photo in Path(source).glob("*.jpg"):
        photo.rename(Path(to, photo.name))


def zip_folder(path: str) -> None:
    shutil.make_archive(path, "zip", path)


TOOLS: dict[str | None, Callable[..., None]] = {
    "make_folder": make_folder,
    "move_photos": move_photos,
    "zip_folder": zip_folder,
}


def execute(step: Step) -> None:
    """bethink hands over each step. What may be done is the agent's own business."""
    TOOLS[step.tool](**step.arguments)


def camera_dump(root: Path, name: str) -> str:
    (root / name).mkdir()
    for file in ("beach.jpg", "cliff.jpg", "notes.txt"):
        (root / name / file).write_text(file)
    return str(root / name)


def first_day(memory: Memory, folder: str) -> None:
    order = memory.add("Always keep my original photos. Please archive the ones from March.")
    photos = f"{folder}/photos"
    for step in (
        Step("Make a folder for the photos", "make_folder", {"path": photos}),
        Step("Move the photos into it", "move_photos", {"source": folder, "to": photos}),
        Step("Zip that folder", "zip_folder", {"path": photos}),
    ):
        action = memory.journal.act(
            step.text, tool=step.tool, arguments=step.arguments, based_on=order, session="march"
        )
        execute(step)
        memory.journal.result(action, "Done")
    draft = memory.procedures.learn(
        "archive-photos",
        "Gather the photos in a folder and pack them into a zip archive.",
        session="march",
        parameters={"folder": folder},
    )
    print(f"Learned {draft.name}, of {len(draft.steps)} steps: {draft.standing}")
    memory.procedures.approve(draft)
    memory.procedures.report(draft)
    memory.journal.decide("Archive photos month by month", based_on=order)
    memory.journal.act("Archive the photos from April", id="april")


def second_day(memory: Memory, folder: str) -> None:
    print(memory.resume(budget=400))
    [procedure] = memory.procedures.find("compress my holiday pictures")
    run = memory.procedures.replay(procedure, execute, {"folder": folder})
    memory.journal.result("april", "Archived", outcome=run.outcome)
    print(f"April: {run.outcome}, with {sorted(each.name for each in Path(folder).iterdir())}")
    print(memory.procedures.get(procedure.name).standing)

    run = memory.procedures.replay(procedure, execute, {"folder": folder})  # its folder exists now
    print(f"April again: {run.outcome} at step {run.failed_step}")
    print(memory.procedures.get(procedure.name).standing)
    print(memory.resume(budget=400))


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        with Memory(root / "agent.db") as memory:
            first_day(memory, camera_dump(root, "march"))
        with Memory(root / "agent.db") as memory:  # all that the agent knows now is in the file
            second_day(memory, camera_dump(root, "april"))
            print(f"The audit passes: {memory.audit().ok}")


if __name__ == "__main__":
    main()
