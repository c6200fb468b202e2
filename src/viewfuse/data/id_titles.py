"""What a column's title hints about ids. The column's contents have the last word."""

import re

import numpy as np
import pandas as pd

from viewfuse.formats.titles import column_key

_SUFFIX = r"([ _.-]?(ids?|no|nr|num|number|name|code))?"
_PEOPLE = "patient|subject|subj|participant|donor|animal|mouse|speaker|person|individual|user"
_SAMPLE = re.compile(rf"|ids?|unnamed: 0|sample{_SUFFIX}|row([ _.-]?(id|names?))?")
_ENTITY = re.compile(rf"({_PEOPLE}|groups?){_SUFFIX}|id|pt_?id|usubjid")
_NUMBERING = re.compile(
    r"index|idx|no\.|nr|number|key|accession|barcode|mrn|record|serial|[eprsu]id|[gu]uid"
)
_ENDS_IN_ID = re.compile(r".*[ _.-](id|ID|Id)|.*[a-z](Id|ID)|No|no")
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*([eE][-+]?\d+)?")


def names_samples(title: str) -> bool:
    """Such as id and sample, or no title at all."""
    return bool(_SAMPLE.fullmatch(column_key(title)))


def names_entities(title: str) -> bool:
    """Such as patient and donor_id: something that several samples may come from."""
    return bool(_ENTITY.fullmatch(column_key(title)))


def hints_at_id(title: str) -> bool:
    is_numbering = _NUMBERING.fullmatch(column_key(title)) or _ENDS_IN_ID.fullmatch(title)
    return bool(is_numbering) or names_samples(title) or names_entities(title)


def is_measurement(cells: pd.Series) -> bool:
    """Whether it holds fractions, as no id does, whatever its title."""
    filled = cells.dropna()
    if filled.dtype.kind in "biuf":
        return bool((np.asarray(filled, float) % 1).any())
    first = [str(cell) for cell in filled.iloc[:100]]
    return 2 * sum(bool(_FRACTION.fullmatch(cell)) for cell in first) > len(first)
