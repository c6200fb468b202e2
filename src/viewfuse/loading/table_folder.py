"""A folder of tables: one for each view, or parts of one table, perhaps in splits."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import pandas as pd

from viewfuse.data import Dataset, Schema, ViewData, texts
from viewfuse.data.id_titles import hints_at_id
from viewfuse.errors import InputError, format_list
from viewfuse.files import is_table, with_suffix
from viewfuse.formats.tables import TableFile, frame_as_table, tables_in
from viewfuse.formats.titles import column_key, match_titles
from viewfuse.loading.annotations import collect_annotations, offer_labels
from viewfuse.loading.feature_names import view_named_by, with_titles
from viewfuse.loading.joins import (
    Tables,
    find_keys,
    have_one_order,
    join_by_key,
    join_by_position,
    possible_keys,
)
from viewfuse.loading.manifest import FEATURES, from_table, path_titles
from viewfuse.loading.named_splits import concatenate, join_splits, split_of
from viewfuse.loading.orientation import describing_note, lists_titles, orient, upright
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import Roles, annotate, find_roles, is_label_title
from viewfuse.loading.tables import read_features, read_table
from viewfuse.views import KINDS, Table, sample_suffixes

Files = dict[str, TableFile]
FRAME = "the data frame"


def _with_whole_split_names(stems: list[str]) -> list[str]:
    """MOGONET's files end in _tr and _te."""
    if not all(any(stem.endswith(end) for stem in stems) for end in ("_tr", "_te")):
        return stems
    return [re.sub("_te$", "_test", re.sub("_tr$", "_train", stem)) for stem in stems]


def _by_split(
    root: Path, files: list[TableFile]
) -> tuple[dict[str | None, Files], dict[str, TableFile]]:
    """Each split's tables by view; and apart, any lists of the views' feature names."""
    folders = [x.path.relative_to(root).parent if root.is_dir() else Path() for x in files]
    stems = [(Path(x, y.stem)).as_posix().casefold() for x, y in zip(folders, files, strict=True)]
    marks = list(map(split_of, _with_whole_split_names(stems)))
    if {None, "train"} & {split for split, _ in marks} == {None}:
        marks = [(None, stem) for stem in stems]  # as in blood_test.csv
    by_split, names, views = dict[str | None, Files](), {}, {name for _, name in marks}
    for file, (split, name) in zip(files, marks, strict=True):
        if (view := view_named_by(name)) and view in views:
            names[view] = file
        elif (twin := by_split.setdefault(split, {}).setdefault(name, file)) != file:
            raise InputError(f"{file.source}: and {twin.source.name} are the same view; remove one")
    return by_split, names


def _describing_notes(strays: Files, dataset: Dataset, request: ReadRequest) -> list[str]:
    """For tables that lie beside the splits. Only one that describes the features may."""
    notes = []
    for file in strays.values():
        table = read_table(file, request)
        if not any(lists_titles(table, data.titles) for data in dataset.views.values()):
            raise InputError(
                f"{file.source}: belongs to no split, unlike the other tables. Put train or test "
                "in its name, or list it in data.ignore."
            )
        notes.append(describing_note(table))
    return notes


def read_tables(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    table_files = list(filter(is_table, files or [path]))
    sample_files = with_suffix(files, sample_suffixes())
    wants_files = any(KINDS[kind].suffixes for kind in request.settings.kinds.values())
    # A chart or two among the tables are no samples, unless the model reads such files.
    if not table_files or len(sample_files) > (0 if wants_files else len(table_files)):
        return None
    others = [file.name for file in files if file not in table_files]
    notes = [f"Left out, as they are no tables: {format_list(others)}."] if others else []
    found = [table for file in table_files for table in tables_in(file, notes)]
    by_split, names = _by_split(path, [x for x in found if not request.ignored([x.stem])])
    if len(by_split) == 1:
        return _read_part(path, next(iter(by_split.values())), names, request).with_notes(*notes)
    parts, following = dict[str, Dataset](), request
    for split in (split for split in ("train", "validation", "test") if split in by_split):
        parts[split] = _read_part(path, by_split[split], names, following)
        following = _following(parts[split], following)
    if not parts:
        raise InputError(f"{path}: data.ignore lists all of its tables")
    dataset = join_splits(path, parts)
    return dataset.with_notes(*notes, *_describing_notes(by_split.get(None, {}), dataset, request))


def read_frames(frames: pd.DataFrame | Mapping[str, pd.DataFrame], request: ReadRequest) -> Dataset:
    """Any paths in them are relative to the working folder."""
    if isinstance(frames, pd.DataFrame):
        return from_table(upright(frame_as_table(FRAME, frames), request), request)
    if not isinstance(frames, Mapping) or not frames:
        raise InputError("the data must be a path, a data frame, or a dict of data frames")
    tables = {
        str(name): frame_as_table(Path(str(name)), pd.DataFrame(frame))
        for name, frame in frames.items()
        if not request.ignored([name])
    }
    return _from_tables(Path("the data frames"), tables, {}, request)


def _following(first: Dataset, request: ReadRequest) -> ReadRequest:
    """Later parts are read as the first was, as new data would be."""
    if not request.for_training:
        return request
    settings = request.settings.updated({"label": first.label_source})
    return replace(
        request, settings=settings, for_training=False, schema=Schema(tables=first.tables)
    )


def _are_parts_of_one(tables: Tables, request: ReadRequest) -> bool:
    """Whether the files hold the same columns for other samples, such as one for each month."""
    titles = [
        {column_key(t) for t in table.titles if not is_label_title(t, request.settings)}
        for table in tables.values()
    ]
    if not request.for_training and not tables.keys() & request.widths.keys():
        features = set(map(column_key, request.schema.table_for("").titles("feature")))
        if features and all(found & features == titles[0] & features != set() for found in titles):
            return True
    if any(found != titles[0] for found in titles) or tables.keys() & request.widths.keys():
        return False
    ids = [
        next((set(keys[t]) for t in keys if t and hints_at_id(t)), None)
        for keys in (possible_keys(table, request) for table in tables.values())
    ]
    if None not in ids and not set.intersection(*filter(None, ids), ids[0] or set()):
        return True
    labels = [
        next((tuple(t.cells[c]) for c in t.titles if is_label_title(c, request.settings)), None)
        for t in tables.values()
    ]
    # Views that are merely out of line would have the same count of each label.
    counts = {tuple(sorted(map(str, found or ()))) for found in labels}
    return None not in labels and all(found is None for found in ids) and len(counts) > 1


def _stacked(root: Path, tables: Tables, files: Files, request: ReadRequest) -> Dataset:
    parts, for_training = list[Dataset](), request.for_training
    for name, table in tables.items():
        if parts and for_training and files:  # again, now that the first one's types are known
            table = upright(read_table(files[name], request), request)
        part = from_table(table, request)
        if not any(schema.titles("id") for schema in part.tables.values()):
            file = Path(table.source).relative_to(root).as_posix() if root.is_dir() else name
            part = replace(part, ids=texts(f"{file}:{row}" for row in part.names))
        parts.append(part)
        request = _following(parts[0], request)
    note = (
        f"The tables {format_list(list(tables))} have the same columns, so their rows are joined."
    )
    return concatenate(root, parts).with_notes(note)


def _read_part(root: Path, files: Files, names: Files, request: ReadRequest) -> Dataset:
    tables = {
        name: with_titles(read_table(file, request, name), names.get(name), request)
        for name, file in files.items()
    }
    return _from_tables(root, tables, files, request)


def _from_tables(root: Path, tables: Tables, files: Files, request: ReadRequest) -> Dataset:
    notes: list[str] = []
    tables = orient(tables, request, notes)
    if len(tables) == 1:
        ((name, table),) = tables.items()
        dataset = from_table(table, request).with_notes(*notes)
        if name in {*request.widths, *request.schema.tables} and list(dataset.views) == [FEATURES]:
            return replace(dataset, views={name: dataset.views[FEATURES]})
        return dataset
    if _are_parts_of_one(tables, request):
        return _stacked(root, tables, files, request).with_notes(*notes)
    if any(path_titles(table.cells) for table in tables.values()):
        raise InputError(f"{root}: holds several tables, and one lists files; name that one")
    return _joined(root, tables, request).with_notes(*notes)


def _joined(root: Path, tables: Tables, request: ReadRequest) -> Dataset:
    keys, settings, notes = find_keys(tables, request), request.settings, []
    is_in_line = have_one_order(tables, keys)
    repeats = any(tables[name].cells[key].dropna().duplicated().any() for name, key in keys.items())
    if len(keys) == len(tables) and not (repeats and is_in_line):
        tables, ids = join_by_key(tables, keys, keep_order=not request.for_training)
    elif is_in_line:
        tables, keys = join_by_position(tables), {}
        ids = next(iter(tables.values())).cells.index
    else:
        lacking = next(table for name, table in tables.items() if name not in keys)
        raise InputError(
            f"{lacking.source}: has no id column, and the other tables list their ids in differing "
            "orders. Add the ids to it."
        )
    keyless = {
        name: replace(table, cells=table.cells.drop(columns=[keys[name]] if keys else []))
        for name, table in tables.items()
    }
    keyless, offered = offer_labels(keyless, settings)
    annotations = collect_annotations(keyless, offered, settings)
    role_request = replace(request, settings=settings.updated({"id": None})) if keys else request
    roles = find_roles(root, annotations, role_request, offered)
    roles = {title: role for title, role in roles.items() if not (keys and role[0] == "id")}
    views, schemas = {}, {}
    for name, table in keyless.items():
        here: Roles = {t: roles[title] for title, t in match_titles(roles, table.cells).items()}
        if keys:
            here[keys[name]] = ("id", "the tables are joined on it")
            cells = pd.concat([tables[name].cells[keys[name]], table.cells], axis=1)
            table = replace(table, cells=cells)
        values, schemas[name], table_notes = read_features(table, here, request, name)
        notes += table_notes
        if values.shape[1]:
            views[name] = ViewData(Table.kind, values.reset_index(drop=True))
    if keys and not all(map(hints_at_id, keys.values())):
        notes.append(f"The tables are joined on {format_list(list(dict.fromkeys(keys.values())))}.")
    names = None if ids.equals(pd.RangeIndex(len(ids))) else texts(ids)
    dataset = Dataset(root, views, ids=names, notes=notes, tables=schemas)
    return annotate(dataset, annotations, roles)
