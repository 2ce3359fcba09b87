"""The readers, which turn a source's files into facts. A new format is one new file and one line here.

`formats/` has a reader for each `format`. They share `layouts/` for long and wide tables, `checks/` for files that may
not mean what they seem to, and `first_seen/` and `events/` for files that state no release dates.
"""

from knowable_vintages.readers.formats.alfred import Alfred
from knowable_vintages.readers.formats.attributes import Attributes
from knowable_vintages.readers.formats.chronology import Chronology
from knowable_vintages.readers.formats.delays import Delays
from knowable_vintages.readers.formats.events import Events
from knowable_vintages.readers.formats.fred_md import FredMd
from knowable_vintages.readers.formats.hubverse import Hubverse
from knowable_vintages.readers.formats.releases import Releases
from knowable_vintages.readers.formats.rtdsm import Rtdsm
from knowable_vintages.readers.formats.simulation import Simulation
from knowable_vintages.readers.formats.snapshots import Snapshots
from knowable_vintages.readers.formats.spf import Spf
from knowable_vintages.readers.formats.triangle import Triangle
from knowable_vintages.readers.formats.undated_table import UndatedTable
from knowable_vintages.readers.source import Source

READERS: dict[str, type[Source]] = {
    "alfred": Alfred,
    "attributes": Attributes,
    "chronology": Chronology,
    "delays": Delays,
    "events": Events,
    "fred-md": FredMd,
    "hubverse": Hubverse,
    "releases": Releases,
    "rtdsm": Rtdsm,
    "simulation": Simulation,
    "snapshots": Snapshots,
    "spf": Spf,
    "table": UndatedTable,
    "triangle": Triangle,
}
