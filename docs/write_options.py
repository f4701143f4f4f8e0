"""Rewrite the table in options.md from the settings. A test fails when the two differ."""

from pathlib import Path

from vidray.settings import OPTIONS, flag

PAGE = Path(__file__).with_name("options.md")
MARK = "<!-- `make docs` writes the rest of this page. -->\n"


def page() -> str:
    lines = []
    for heading in dict.fromkeys(option.heading for option in OPTIONS.values()):
        lines += ["", f"## {heading}", "", "| Flag | Default | Meaning |", "|---|---|---|"]
        for name, option in OPTIONS.items():
            if option.heading == heading:
                usage = f"{flag(name)} {option.kind.metavar}".strip().replace("|", r"\|")
                default = f"`{option.shown_default}`" if option.shown_default else ""
                lines.append(f"| `{usage}` | {default} | {option.flag_help} |")
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
