"""What a file says about its ensemble, in a form that belongs to no one format."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from gaugefix.formats.text import spell_claim, to_bytes

RECORD_VERSION = "1"
_VERSION_ENTRY = "GAUGEFIX_RECORD_VERSION"
_FIXING_PREFIX = "GAUGEFIX_"
_TEXT_ENTRIES = {
    "lfn": "ILDG_LFN",
    "time_stamp": "TIME_STAMP",
    "xlf_info": "XLF_INFO",
    "file_xml": "SCIDAC_FILE_XML",
    "record_xml": "SCIDAC_RECORD_XML",
}

# Stands in where a format demands a date. The clock would make equal fields give unequal files.
_UNKNOWN_DATE = "Thu Jan  1 00:00:00 1970 UTC"
_DATE_BYTES = 63

# Stands in for a logical file name. Grid demands the record, and GLU crashes on an empty one.
NO_LFN = "unregistered"

XLF_PLAQUETTE = re.compile(r"(?i)(\bplaquette(?:[ \t]{0,16}=|>)[ \t]{0,16})([^\s,<]{1,64})")
# NERSC's key, tmLQCD's text, MILC's `gauge.beta11`, and Chroma's or Grid's element.
# The number may have Fortran's exponent. One with a decimal comma is not cut short, but left alone.
_BETA = re.compile(
    r"(?i)\bbeta(?:11)?[ \t]*[=>][ \t]*([0-9]++(?!,[0-9])(?:\.[0-9]*)?(?:[ed][-+]?[0-9]+)?)"
)
_XML_LINK_TRACE = re.compile(r"(<(?:linktr|link_trace)>)[^<]*")
_MILC_INFO_FACTS = re.compile(r"gauge\.(?:nersc_linktr|nersc_checksum|checksums)\b[^\n<]*\n?")


@dataclass(frozen=True)
class Metadata:
    """What a file says about its field, beyond the links. Empty text means absent.

    `keys` are NERSC's descriptive ones. A file has them in upper case and their values as text,
    however a caller gave them.
    """

    keys: Mapping[str, str] = field(default_factory=dict)
    lfn: str = ""  # ILDG's logical file name
    time_stamp: str = ""  # MILC's time stamp, or SciDAC's date
    xlf_info: str = ""  # tmLQCD's record
    file_xml: str = ""  # SciDAC's two free-text records
    record_xml: str = ""
    fixing: Mapping[str, str] = field(default_factory=dict)  # gauge, theta, method, settings

    @property
    def _keys_as_stored(self) -> dict[str, str]:
        return {key.upper(): str(value) for key, value in self.keys.items() if value is not None}

    def as_dict(self) -> dict[str, str]:
        """Everything present, for display; bytes that are not UTF-8 show as U+FFFD."""
        shown = {
            **self._keys_as_stored,
            **{name: getattr(self, name) for name in _TEXT_ENTRIES},
            **{f"fixing.{key}": str(value) for key, value in self.fixing.items()},
        }
        return {_displayable(key): _displayable(value) for key, value in shown.items() if value}

    def to_entries(self) -> dict[str, str]:
        """Everything present as flat entries for storing, the most important first."""
        entries = {_FIXING_PREFIX + key.upper(): str(value) for key, value in self.fixing.items()}
        if entries:
            entries = {_VERSION_ENTRY: RECORD_VERSION, **entries}
        for key, value in self._keys_as_stored.items():
            if not key.startswith(_FIXING_PREFIX):
                entries[key] = value
        for name, key in _TEXT_ENTRIES.items():
            if text := getattr(self, name):
                entries[key] = text
        return {key: value for key, value in entries.items() if value}

    @classmethod
    def from_entries(cls, entries: Mapping[str, str]) -> Self:
        keys = {key: value for key, value in entries.items() if value and key != _VERSION_ENTRY}
        texts = {name: keys.pop(key, "") for name, key in _TEXT_ENTRIES.items()}
        ours = [key for key in keys if key.startswith(_FIXING_PREFIX)]
        fixing = {key.removeprefix(_FIXING_PREFIX).lower(): keys.pop(key) for key in ours}
        return cls(keys=keys, fixing=fixing, **texts)

    def rotated(self, fixing: Mapping[str, str]) -> Self:
        """The metadata of g U g†, with the record of the fixing that made g, if there is one.

        A logical file name identifies one file's links in a catalogue, so it only says where the
        new links came from.
        """
        origin = {"ORIGINAL_ILDG_LFN": self.lfn} if self.lfn else {}
        return replace(self, keys={**self.keys, **origin}, lfn="", fixing=fixing)

    def boundaries(self, dimensions: int) -> tuple[str, ...] | None:
        """What NERSC's keys BOUNDARY_n say, if there are any. Unknown words count as periodic."""
        keys = self._keys_as_stored
        words = [keys.get(f"BOUNDARY_{mu + 1}", "").lower() for mu in range(dimensions)]
        known = tuple(word if word in ("antiperiodic", "open") else "periodic" for word in words)
        return known if any(words) else None

    def declaring(self, boundaries: Sequence[str]) -> Self:
        """With keys that say ANTIPERIODIC where these boundaries are so, and nowhere else."""
        keys = self._keys_as_stored
        for axis, boundary in enumerate(boundaries, 1):
            if "antiperiodic" in (boundary, keys.get(f"BOUNDARY_{axis}", "").lower()):
                keys[f"BOUNDARY_{axis}"] = boundary.upper()
        return replace(self, keys=keys)

    def refreshed(self, plaquette: float | None, link_trace: float | None) -> Self:
        """Update or drop what other programs' free text says about the stored data."""

        def refresh_xml(text: str) -> str:
            trace = spell_claim(link_trace or 0.0)
            return _XML_LINK_TRACE.sub(rf"\g<1>{trace}", _MILC_INFO_FACTS.sub("", text))

        return replace(
            self,
            xlf_info=XLF_PLAQUETTE.sub(rf"\g<1>{spell_claim(plaquette or 0.0)}", self.xlf_info),
            file_xml=refresh_xml(self.file_xml),
            record_xml=refresh_xml(self.record_xml),
        )

    @property
    def beta(self) -> float | None:
        """The coupling of the ensemble, if any of the text gives it."""
        key = f"beta = {self._keys_as_stored.get('BETA')}"
        found = _BETA.search(f"{key}\n{self.xlf_info}\n{self.record_xml}\n{self.file_xml}")
        beta = float(found[1].lower().replace("d", "e")) if found else 0.0
        return beta if 0 < beta < math.inf else None

    @property
    def date(self) -> str:
        """The text for a format's date field, short enough for MILC's."""
        date = self.time_stamp or self._keys_as_stored.get("CREATION_DATE") or _UNKNOWN_DATE
        date = date[:_DATE_BYTES]
        while len(to_bytes(date)) > _DATE_BYTES:
            date = date[:-1]
        return date


def time_stamp_from(date: str) -> str:
    """The time stamp that a format's date field holds."""
    return "" if date == _UNKNOWN_DATE else date.strip()


def lfn_from(record: str) -> str:
    """The logical file name that an `ildg-data-lfn` record holds."""
    return "" if record == NO_LFN else record.strip()


def _displayable(text: str) -> str:
    return to_bytes(text).decode("utf-8", "replace")
