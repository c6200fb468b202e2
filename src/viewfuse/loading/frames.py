"""Line up data frames' rows: by a column of ids that they share, or else by their indexes."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from viewfuse.data import Texts, texts
from viewfuse.data.id_titles import hints_at_id, is_measurement
from viewfuse.errors import InputError, format_list, warn
from viewfuse.formats.titles import match_titles
from viewfuse.loading.joins import key_values
from viewfuse.loading.request import ReadRequest

Frames = Mapping[str, pd.DataFrame]
BY_POSITION = "To pair rows by position, reset their indexes."


def _index_ids(index: pd.Index) -> pd.Series:
    return pd.Series(index.map(str) if isinstance(index, pd.MultiIndex) else index)


def _is_default(index: pd.Index) -> bool:
    return not index.name and index.equals(pd.RangeIndex(len(index)))


def _id_columns(frames: Frames, request: ReadRequest) -> dict[str, pd.Series] | None:
    """Each frame's ids, if all have them under one title."""
    first, known = next(iter(frames.values())), request.schema.table_for("").titles("id")
    hinted = [title for title in first.columns[:100] if hints_at_id(str(title))]
    guesses = known or (hinted if len(frames) > 1 else [])
    for title in [request.settings.id] if request.settings.id else guesses:
        found = {n: match_titles([title], x.columns).get(title) for n, x in frames.items()}
        if None in found.values():
            continue
        ids: dict[str, Any] = {name: frames[name][found[name]] for name in frames}
        if all(x.ndim == 1 and x.is_unique and not is_measurement(x) for x in ids.values()):
            return ids
    return None


def lined_up(frames: Frames, request: ReadRequest, notes: list[str]) -> tuple[Frames, Texts | None]:
    """The frames with a row for each sample, in the order of the first; and any ids."""
    if not frames:
        return frames, None
    indexes, columns = [frame.index for frame in frames.values()], _id_columns(frames, request)
    if not columns and all(map(_is_default, indexes)):
        return frames, None
    written = columns or {name: _index_ids(frame.index) for name, frame in frames.items()}
    keys, listed = [key_values(ids) for ids in written.values()], format_list(list(frames))
    if all(key.equals(keys[0]) for key in keys):
        return frames, texts(next(iter(written.values()))) if keys[0].is_unique else None
    everyone = keys[0].append(keys[1:]).unique()
    is_reordered = all(key.nunique() == len(everyone) for key in keys)
    if not (columns or is_reordered) and any(map(_is_default, indexes)):
        return frames, None  # one has been through reset_index, so only positions are left
    if not all(key.isin(keys[0]).any() for key in keys):
        notes.append(f"The views {listed} share no ids, so their rows are paired by position.")
        return frames, None
    if not all(key.is_unique for key in keys):
        raise InputError(
            f"the views {listed} list their samples differently, and an id repeats, so they "
            f"cannot be joined. Sort them alike. {BY_POSITION}"
        )
    notes.append(
        f"The views {listed} list their samples differently, so they are joined by "
        + (
            "id, in the order of the first."
            if columns
            else f"index, in the order of the first. {BY_POSITION}"
        )
    )
    pairs = list(zip(frames, keys, strict=True))
    spellings = {k: x for name, key in pairs[::-1] for k, x in zip(key, written[name], strict=True)}
    joined = {name: frames[name].set_axis(key).reindex(everyone) for name, key in pairs}
    return joined, texts(everyone.map(spellings))


def in_order_of(ids: Texts | None, values: Any) -> Any:
    """A series of labels or groups whose index holds the samples' ids, in the samples' order."""
    if ids is None or not isinstance(values, pd.Series) or _is_default(values.index):
        return values
    keys, wanted = key_values(_index_ids(values.index)), key_values(pd.Series(ids))
    if keys.equals(wanted) or not keys.is_unique or not wanted.isin(keys).all():
        return values
    warn(
        f"The series {values.name or 'y'} lists the samples differently, so it is joined by index."
    )
    return values.set_axis(keys).loc[wanted]
