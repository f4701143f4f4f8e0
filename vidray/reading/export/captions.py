"""The text and the plain columns that go with each exported clip."""

from typing import Any

import pyarrow as pa

from ...errors import UsageError
from ...format.tables import ClipRow
from ...redaction import is_secret_column
from ..view import View

# Hugging Face gives these names a meaning of its own, as it does to any that ends in `file_name`.
_TAKEN = ("file_name", "file_names", "caption", "label", "video", "image", "audio")


class Captions:
    """Finds each clip's text among its label, its extra and its fields."""

    def __init__(self, view: View, asked: str | None) -> None:
        schema = next(view.tables(["label", "extra", "fields"])).flatten().schema
        plain = [field.name for field in schema if not pa.types.is_nested(field.type)]
        plain = [name for name in plain if not is_secret_column(name.removeprefix("extra."))]  # of an earlier release
        wanted = "caption" if asked is None else asked
        found = [name for name in (f"extra.{wanted}", f"fields.{wanted}", wanted) if name in plain]
        if asked is not None and not found:
            known = ", ".join(name.partition(".")[2] or name for name in plain)
            raise UsageError(f"the clips have no column {asked} to take captions from; they have {known}")
        self.column = found[0] if found else "label"

        own = [name.removeprefix("extra.") for name in plain if name.startswith("extra.")]
        self._exported_names = {
            name: _free_name(name, own) for name in own if not (name == "caption" and self.column == "extra.caption")
        }

    def of(self, row: ClipRow) -> str | None:
        struct, _, name = self.column.partition(".")
        value = row[struct][name] if name else row[struct]
        return None if value is None else str(value)

    def plain_columns(self, row: ClipRow) -> dict[str, Any]:
        return {exported: row["extra"][name] for name, exported in self._exported_names.items()}


def _free_name(name: str, others: list[str]) -> str:
    if name not in _TAKEN and not name.endswith(("_file_name", "_file_names")):
        return name
    free = f"extra_{name}"
    while free in others or free.endswith(("_file_name", "_file_names")):
        free += "_"
    return free
