"""The verbs as `bethink --help` lists them: by topic, with the first that one needs on top."""

from typing import Any

from typer.core import TyperGroup

TOPICS = {
    "Remember and recall": "demo add import recall search ask show",
    "Beliefs": "beliefs why conflicts observe declare events entities merge split",
    "An agent's work": "resume journal procedure",
    "Change and remove": "correct retract forget erase",
    "Serve": "mcp hooks serve key worker",
    "Copy": "export backup move",
    "Pending work and the LLM": "status settle retry enrich usage rejections",
    "Check and repair": "verify audit rebuild reembed reextract eval",
}


class ByTopic(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for topic, names in TOPICS.items():
            rows = [
                (name.ljust(width), self.commands[name].get_short_help_str(limit=200))
                for name in names.split()
            ]
            with formatter.section(topic):
                formatter.write_dl(rows)
