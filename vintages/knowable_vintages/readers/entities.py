"""Handle entities' names as people save them: in several spellings or columns, left blank, or standing for a total."""

import re
from collections.abc import Sequence
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from knowable_vintages.errors import InputError, Offer
from knowable_vintages.files.table import Table

_TOTAL = r"^((?i:(grand ?|sub-? ?)?totals?:?( \(.*\))?|overall|\(all\))|All( [a-z]+s)?)$"
_SUBTOTAL = r"(?i) (sub)?total$|^(sub)?total "


def normalize_names(names: pa.Array) -> pa.Array:
    """Remove what a spreadsheet or a typist may change: case, kinds of space, a final stop, leading zeros and `.0`."""
    parts = pc.split_pattern(names, "/")
    words = pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(parts.flatten(), "NFKC")), r"\s+", " ")
    words = pc.replace_substring_regex(words, r"([^.\x00])[.\x00]+$", r"\1")  # fixed-width exports may end in NULs
    words = pc.replace_substring_regex(words, r"^0*(\d+?)(\.0+)?$", r"\1")
    return pc.binary_join(pa.ListArray.from_arrays(parts.offsets, words), "/")


def other_spelling(names: pa.Array, others: pa.Array) -> tuple[str, str] | None:
    """Return the first of these names that the others have only in another spelling, with that spelling."""
    unmatched = names.filter(pc.invert(pc.is_in(names, others)))
    positions = (
        pc.index_in(normalize_names(unmatched), normalize_names(others)) if len(unmatched) else pa.array([], pa.int32())
    )
    if (found := pc.index(positions.is_valid(), True).as_py()) < 0:
        return None
    return unmatched[found].as_py(), others[positions[found].as_py()].as_py()


class EntityNames:
    """The spellings of one source's entities. `known` are those of the study's other sources."""

    def __init__(self, ids: str | None, known: Sequence[str] | pa.Array) -> None:
        self.ids = ids
        self.known = pa.array(known, pa.string())

    def respell(self, cells: pa.Array) -> pa.Array:
        """Write each name as it was first seen, if the source has `ids: same`."""
        if self.ids != "same":
            return cells
        encoded = cells.dictionary_encode()
        names = pa.concat_arrays([self.known, encoded.dictionary])
        plain = normalize_names(names)
        firsts = names.take(pc.index_in(plain, plain))
        self.known = firsts.unique()
        return firsts[len(names) - len(encoded.dictionary) :].take(encoded.indices)

    def ask_about_spellings(self, names: pa.Array) -> None:
        """Ask whether names that differ only in spelling are one entity. `names` are distinct."""
        if self.ids is not None:
            return
        plain = normalize_names(names)
        if pair := other_spelling(names, names.take(pc.index_in(plain.unique(), plain))):
            raise InputError(
                f"the entities {pair[1]!r} and {pair[0]!r} differ only in spelling. If such names are one entity, set "
                "`ids: same` on the source. If they are two, set `ids: distinct`.",
                asks={"ids": "same"},
            )


def totals_among(names: pa.Array, where: Sequence[str] = ()) -> list[str]:
    """Return those of these distinct names that stand for a total of the others, unless `where` asks for them."""
    is_total = pc.match_substring_regex(names, _TOTAL)
    subtotals = names.filter(pc.match_substring_regex(names, _SUBTOTAL))
    of_an_entity = pc.is_in(pc.replace_substring_regex(subtotals, _SUBTOTAL, ""), names)
    totals = [*names.filter(is_total).to_pylist(), *subtotals.filter(of_an_entity).to_pylist()]
    has_others = pc.sum(pc.not_equal(names, "")).as_py() != len(totals)
    return [name for name in totals if has_others and name.casefold() not in map(str.casefold, where)]


def drop_totals(table: Table, column: int, no_entity: str | None, also_blanks: bool = False) -> Table:
    """Drop the rows of totals, if `no_entity` says so. With `also_blanks`, `skip` drops the rows with no name too."""
    if no_entity not in ("skip", "above"):
        return table
    cells = table.text(column)
    unwanted = totals_among(cells.unique(), table.options.wanted_in([table.header[column]]))
    if also_blanks:
        unwanted.append("")
    kept = table.keep(~pc.is_in(cells, pa.array(unwanted, pa.string())).to_numpy(zero_copy_only=False))
    if not len(kept.lines):
        raise InputError(f"{table.name}: no row names an entity in {table.header[column]!r}. Check `entity`.")
    return kept


def drop_closing_totals(table: Table, periods: int, no_entity: str | None, may_be_dated: bool = False) -> Table:
    """Drop a last row that looks like a total, if `no_entity` says so. Otherwise name it."""
    last = len(table.lines) - 1
    cells = [str(column[last].as_py() or "").strip() for column in table.columns]
    words = [cell for cell in cells if cell and not re.search(r"\d", cell)]
    if re.search(r"\d", cells[periods]):
        is_called_total = may_be_dated and any(re.fullmatch(r"(?i)(grand )?totals?:?", word) for word in words)
        is_bare = False
    else:
        is_called_total = any(re.match(r"(?i)\W*(grand |sub-?)?(totals?|sum|average|mean)\b", word) for word in words)
        is_bare = not (words or cells[0] or table.broken_cells(periods))
    if not last or not (is_called_total or is_bare):
        return table
    if no_entity == "skip" or (no_entity == "above" and is_called_total):
        return table.keep(np.arange(last + 1) < last)
    raise InputError(
        f"{table.place(last)} looks like a row of totals. Remove it or, if it is none, correct it.",
        offers=[Offer({"no_entity": "skip"}, "To leave it out")],
    )


def join_entity_columns(
    table: Table, entity: str | list[str] | None, no_entity: str | None, keeps_parts: bool = False
) -> Table:
    """Where several columns name an entity together, put in their place one last column with names such as `2/1`."""
    if not isinstance(entity, list) or len(entity) == 1:
        return table
    columns = [table.need(heading) for heading in entity]
    table.refuse_broken(*columns)
    for column in columns:
        table = drop_totals(table, column, no_entity)
        totals = totals_among(table.text(column).unique(), table.options.wanted_in([table.header[column]]))
        problem = "looks like a total. Set `no_entity: skip` on the source, or name it in `where`"
        is_total = pc.is_in(table.text(column), pa.array(totals, pa.string()))
        table.refuse_rows(is_total.to_numpy(zero_copy_only=False), column, problem, {"no_entity": "skip"})
    parts = [table.ids(column) for column in columns]
    names = reduce(_join_names, parts)
    _refuse_shared_names(table, names, parts)
    return table.with_column("/".join(entity), names, without=() if keeps_parts else columns)


def _join_names(first: pa.Array, second: pa.Array) -> pa.Array:
    has_both = pc.and_(pc.not_equal(first, ""), pc.not_equal(second, ""))
    return pc.binary_join_element_wise(first, second, pc.if_else(has_both, "/", ""))


def _refuse_shared_names(table: Table, names: pa.Array, parts: list[pa.Array]) -> None:
    """Refuse two entities whose parts join to one name, as `a` and a blank do with a blank and `a`."""
    keys = [str(place) for place in range(len(parts))]
    rows = pa.table([*parts, names, table.lines], [*keys, "name", "line"])
    distinct = rows.group_by([*keys, "name"]).aggregate([("line", "min")]).to_pandas()
    shared = distinct[distinct.duplicated("name", keep=False)].sort_values(["name", "line_min"])
    if len(shared):
        first, second = shared["line_min"][:2]
        raise InputError(
            f"{table.name}, rows {first} and {second}: two entities would both be named {shared['name'].iloc[0]!r}. "
            "Fill in the blank part of one, or take the slash out of it."
        )


def resolve_blank_entities(rows: pd.DataFrame, file: str, no_entity: str | None) -> pd.DataFrame:
    """Drop or ask about rows with no entity, in series whose other rows have one.

    `rows` has `series, entity, value, line`.
    """
    is_blank = (rows["entity"] == "").to_numpy()
    if no_entity == "shared" or is_blank.all() or not is_blank.any():
        return rows
    has_value = rows["value"].notna().to_numpy()
    is_stray = is_blank & rows["series"].isin(rows.loc[has_value & ~is_blank, "series"].unique()).to_numpy()
    if no_entity != "skip" and (is_stray & has_value).any():
        series, line = rows.loc[is_stray & has_value, ["series", "line"]].iloc[0]
        raise InputError(
            f"{file}, row {line}: this value of {series!r} has no entity, but others have. If it is a total, set "
            "`no_entity: skip` on the source. If it belongs to the entity above it, set `no_entity: above`. If it "
            "holds for every entity that has no value of its own, set `no_entity: shared`.",
            asks={"no_entity": "above" if np.mean(is_stray) >= 0.5 else "skip"},
        )
    return rows[~is_stray]
