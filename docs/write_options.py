"""Rewrite the table in options.md from the settings. A test fails when the two differ."""

from pathlib import Path

from vidray.cli import shown_default
from vidray.settings import DEFAULTS, OPTIONS, flag

PAGE = Path(__file__).with_name("options.md")
MARK = "<!-- `make docs` writes the rest of this page. -->\n"


def page() -> str:
    lines = []
    for group in dict.fromkeys(option.group for option in OPTIONS.values()):
        lines += ["", f"## {group}", "", "| Flag | Default | Meaning |", "|---|---|---|"]
        for name, option in OPTIONS.items():
            if option.group == group:
                usage = f"{flag(name)} {option.metavar}".strip().replace("|", r"\|")
                default = f"`{shown_default(name)}`" if option.metavar and getattr(DEFAULTS, name) is not None else ""
                lines.append(f"| `{usage}` | {default} | {option.help} |")
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
