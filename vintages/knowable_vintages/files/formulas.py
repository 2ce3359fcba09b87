"""Formulas that were saved without a result, as programs other than spreadsheets save them."""

import re
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

import pyarrow as pa
import pyarrow.compute as pc

_WITHOUT_RESULT = r"(f>|<(\w+:)?f [^>]*/>)\s*(<(\w+:)?v ?/>|<(\w+:)?v></(\w+:)?v>)?\s*</(\w+:)?c>"


def uncalculated_cells(zipped: zipfile.ZipFile, parts: dict[str, bytes]) -> Iterator[tuple[str, str]]:
    """Each one's sheet and address. `parts` are the sheets' XML, by path."""
    for path, xml in parts.items():
        if not pc.match_substring_regex(pa.scalar(xml), _WITHOUT_RESULT).as_py():
            continue
        sheet = _sheet_names(zipped).get(path.rpartition("/")[2], "")
        for cell in ElementTree.fromstring(xml).iterfind(".//{*}c[{*}f]"):
            is_empty_text = cell.get("t") == "str" and cell.find("{*}v") is not None
            if not cell.findtext("{*}v") and not is_empty_text and re.fullmatch(r"[A-Z]+\d+", cell.get("r", "")):
                yield sheet, cell.attrib["r"]


def _sheet_names(zipped: zipfile.ZipFile) -> dict[str, str]:
    links = ElementTree.fromstring(zipped.read("xl/_rels/workbook.xml.rels"))
    files = {link.attrib["Id"]: link.attrib["Target"].rpartition("/")[2] for link in links}
    sheets = ElementTree.fromstring(zipped.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    return {
        files[value]: sheet.attrib["name"] for sheet in sheets for key, value in sheet.items() if key.endswith("}id")
    }
