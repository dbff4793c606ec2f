"""The `bethink` command. Each verb is one call on `Memory`."""

import io
import logging
import sys

from bethink.cli import (
    beliefs,
    entities,
    evaluating,
    exporting,
    hooks,
    importing,
    journal,
    keys,
    maintenance,
    modelling,
    procedures,
    reading,
    serving,
    tour,
    writing,
)
from bethink.cli.app import add_verb, app, key, procedure

add_verb("add", writing.add)
add_verb("import", importing.import_files)
add_verb("export", exporting.export)
add_verb("backup", exporting.backup, create=False)
add_verb("move", exporting.move, create=False)
add_verb("recall", reading.recall)
add_verb("search", reading.search)
add_verb("ask", modelling.ask)
add_verb("show", reading.show)
add_verb("beliefs", beliefs.beliefs)
add_verb("why", beliefs.why)
add_verb("conflicts", beliefs.conflicts)
add_verb("observe", beliefs.observe)
add_verb("declare", beliefs.declare)
add_verb("events", entities.events)
add_verb("entities", entities.entities)
add_verb("merge", entities.merge)
add_verb("split", entities.split)
add_verb("journal", journal.journal)
add_verb("resume", journal.resume)
add_verb("list", procedures.list_all, under=procedure)
add_verb("show", procedures.show, under=procedure)
add_verb("add", procedures.add, under=procedure)
add_verb("find", procedures.find, under=procedure)
add_verb("export", procedures.export, under=procedure)
add_verb("approve", procedures.approve, under=procedure)
add_verb("retire", procedures.retire, under=procedure)
add_verb("correct", writing.correct)
add_verb("retract", writing.retract)
add_verb("status", maintenance.status)
add_verb("settle", maintenance.settle)
add_verb("retry", maintenance.retry)
add_verb("enrich", modelling.enrich)
add_verb("usage", modelling.usage)
add_verb("rejections", modelling.rejections)
add_verb("forget", writing.forget, create=False)
add_verb("erase", writing.erase)
add_verb("verify", maintenance.verify, create=False)  # a missing backup must not pass
add_verb("audit", maintenance.audit)
add_verb("rebuild", maintenance.rebuild)
add_verb("reembed", maintenance.reembed, create=False)
add_verb("reextract", maintenance.reextract)
add_verb("mcp", serving.mcp, bars=False)
add_verb("serve", serving.serve)
add_verb("worker", serving.worker)
add_verb("create", keys.create, under=key)
add_verb("list", keys.list_all, create=False, under=key)
add_verb("revoke", keys.revoke, create=False, under=key)
app.add_typer(hooks.hooks, name="hooks")
app.command("demo")(tour.tour)
app.command("eval")(evaluating.evaluate)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file or a pipe gets UTF-8. A terminal keeps its encoding, which may lack a script.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    logging.getLogger("bethink").setLevel(logging.INFO)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    app(prog_name="bethink")
