"""The `bethink` command line. Most commands are a thin wrapper around one method of `Memory`."""

import io
import logging
import sys

from bethink.cli import (
    agent,
    beliefs,
    demo,
    evaluation,
    hooks,
    maintenance,
    messages,
    servers,
    transfer,
)
from bethink.cli.app import add_command, app, hooks_group, key_group, procedure_group

add_command("add", messages.add_message)
add_command("recall", messages.recall)
add_command("search", messages.search)
add_command("ask", messages.ask)
add_command("show", messages.show_messages)
add_command("correct", messages.correct)
add_command("retract", messages.retract)
add_command("forget", messages.forget, create=False)
add_command("erase", messages.erase)

add_command("beliefs", beliefs.list_beliefs)
add_command("why", beliefs.explain_belief)
add_command("conflicts", beliefs.list_conflicts)
add_command("observe", beliefs.observe)
add_command("declare", beliefs.declare)
add_command("events", beliefs.list_events)
add_command("notes", beliefs.list_notes)
add_command("entities", beliefs.list_entities)
add_command("merge", beliefs.merge)
add_command("split", beliefs.split)

add_command("resume", agent.resume)
add_command("journal", agent.list_journal)
add_command("list", agent.list_procedures, group=procedure_group)
add_command("show", agent.show_procedure, group=procedure_group)
add_command("add", agent.add_procedure, group=procedure_group)
add_command("find", agent.find_procedures, group=procedure_group)
add_command("export", agent.export_procedure, group=procedure_group)
add_command("approve", agent.approve_procedure, group=procedure_group)
add_command("retire", agent.retire_procedure, group=procedure_group)

add_command("serve", servers.serve)
add_command("mcp", servers.serve_mcp, show_progress=False)
add_command("worker", servers.run_worker)
add_command("create", servers.create_key, group=key_group)
add_command("list", servers.list_keys, create=False, group=key_group)
add_command("revoke", servers.revoke_key, create=False, group=key_group)

add_command("import", transfer.import_files)
add_command("export", transfer.export)
add_command("backup", transfer.backup, create=False)
add_command("move", transfer.move, create=False)

add_command("status", maintenance.show_status)
add_command("settle", maintenance.settle)
add_command("retry", maintenance.retry)
add_command("enrich", maintenance.enrich)
add_command("usage", maintenance.show_usage)
add_command("rejections", maintenance.list_rejections)
add_command("verify", maintenance.verify, create=False)  # A missing backup must not pass.
add_command("audit", maintenance.audit)
add_command("rebuild", maintenance.rebuild)
add_command("reembed", maintenance.reembed, create=False)
add_command("reextract", maintenance.reextract)

# These commands do not take the shared options, so they are plain Typer commands.
app.command("demo")(demo.show_demo)
app.command("eval")(evaluation.run_eval)
hooks_group.command("install")(hooks.install_claude_code_hooks)
hooks_group.command("uninstall")(hooks.uninstall_claude_code_hooks)


def main() -> None:
    """Set up the standard streams and logging, then run the command in `sys.argv`."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # A file or a pipe gets UTF-8. A terminal keeps its own encoding, and characters that
            # it cannot show are escaped.
            encoding = None if stream.isatty() else "utf-8"
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")
    logging.getLogger("bethink").setLevel(logging.INFO)
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    app(prog_name="bethink")
