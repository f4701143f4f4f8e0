"""New entries that may be stored ones under another name, as after a folder was moved or a range was corrected."""

import math

import pyarrow as pa
import pyarrow.compute as pc


def find_lookalikes(added: pa.Table, stored: pa.Table) -> list[str]:
    """The sources of those with a stored file's name in another folder, or with a range that overlaps a stored one."""
    new = _spans(added)
    old = _spans(stored)
    is_moved = pc.field("name").isin(old["name"].drop_null()) & ~pc.field("source").isin(old["source"])
    pairs = new.join(old.select(["source", "start", "end"]), "source", join_type="inner", right_suffix="_stored")
    overlap = (pc.field("start") < pc.field("end_stored")) & (pc.field("start_stored") < pc.field("end"))
    rows = {*new.filter(is_moved)["row"].to_pylist(), *pairs.filter(overlap)["row"].to_pylist()}
    return [added["source"][row].as_py() for row in sorted(rows)]


def _spans(entries: pa.Table) -> pa.Table:
    """A bound that counts from the video's end is unknown here, so it is taken as open."""
    end = entries["end"].fill_null(0)
    return pa.table(
        {
            "row": pa.array(range(len(entries)), pa.int64()),
            "source": entries["source"],
            "name": pc.replace_substring_regex(entries["source"], "^.*/", ""),
            "start": pc.max_element_wise(entries["start"], 0.0),
            "end": pc.if_else(pc.greater(end, 0), end, math.inf),
        }
    )
