"""The `bethink` command. Each verb is one call on `Memory`."""

import io
import logging
import sys

from bethink.cli import agent, beliefs, demo, evaluation, maintenance, messages, servers, transfer
from bethink.cli.app import add_verb, app, key, procedure

add_verb("add", messages.add)
add_verb("import", transfer.import_files)
add_verb("export", transfer.export)
add_verb("backup", transfer.backup, create=False)
add_verb("move", transfer.move, create=False)
add_verb("recall", messages.recall)
add_verb("search", messages.search)
add_verb("ask", maintenance.ask)
add_verb("show", messages.show)
add_verb("beliefs", beliefs.beliefs)
add_verb("why", beliefs.why)
add_verb("conflicts", beliefs.conflicts)
add_verb("observe", beliefs.observe)
add_verb("declare", beliefs.declare)
add_verb("events", beliefs.events)
add_verb("entities", beliefs.entities)
add_verb("merge", beliefs.merge)
add_verb("split", beliefs.split)
add_verb("journal", agent.journal)
add_verb("resume", agent.resume)
add_verb("list", agent.list_all, under=procedure)
add_verb("show", agent.show, under=procedure)
add_verb("add", agent.add, under=procedure)
add_verb("find", agent.find, under=procedure)
add_verb("export", agent.export, under=procedure)
add_verb("approve", agent.approve, under=procedure)
add_verb("retire", agent.retire, under=procedure)
add_verb("correct", messages.correct)
add_verb("retract", messages.retract)
add_verb("status", maintenance.status)
add_verb("settle", maintenance.settle)
add_verb("retry", maintenance.retry)
add_verb("enrich", maintenance.enrich)
add_verb("usage", maintenance.usage)
add_verb("rejections", maintenance.rejections)
add_verb("forget", messages.forget, create=False)
add_verb("erase", messages.erase)
add_verb("verify", maintenance.verify, create=False)  # a missing backup must not pass
add_verb("audit", maintenance.audit)
add_verb("rebuild", maintenance.rebuild)
add_verb("reembed", maintenance.reembed, create=False)
add_verb("reextract", maintenance.reextract)
add_verb("mcp", servers.mcp, bars=False)
add_verb("serve", servers.serve)
add_verb("worker", servers.worker)
add_verb("create", servers.create, under=key)
add_verb("list", servers.list_all, create=False, under=key)
add_verb("revoke", servers.revoke, create=False, under=key)
app.add_typer(agent.hooks, name="hooks")
app.command("demo")(demo.tour)
app.command("eval")(evaluation.evaluate)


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
