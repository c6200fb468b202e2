"""Find a table's label, the column that names its rows, and its own split.

Groups, and ids that no title gives away, are found later, by the check for leaks.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from viewfuse.data import Dataset, Role, same_partition, texts
from viewfuse.data.id_titles import hints_at_id, is_measurement, names_samples
from viewfuse.errors import InputError, UnclearLabel, format_list
from viewfuse.formats.titles import column_key, match_titles, matching, text_titles
from viewfuse.loading.named_splits import SPLIT_NAMES, split_names
from viewfuse.loading.request import ReadRequest
from viewfuse.settings import ReadSettings

Roles = dict[str, tuple[Role, str]]
"""From a column's title to its role, and the reason for that."""
LABEL_TITLES = r"(labels?|class|target)([ _-]?(id|name|idx|index))?"
_LIKELY_LABELS = r"y|category|diagnosis|outcome|species"
_SPLIT_TITLES = r"splits?|subset"


def is_label_title(title: str, settings: ReadSettings) -> bool:
    if settings.label:
        return column_key(title) == column_key(settings.label)
    return bool(re.fullmatch(LABEL_TITLES, column_key(title)))


def may_be_label(title: str) -> bool:
    return bool(re.fullmatch(_LIKELY_LABELS, column_key(title)))


def is_role_title(title: str, settings: ReadSettings) -> bool:
    """Whether the title, or a setting, suggests that a column is no feature."""
    named = [column_key(t) for t in (settings.id, settings.group, settings.split) if t]
    is_split = re.fullmatch(_SPLIT_TITLES, column_key(title))
    return bool(
        is_label_title(title, settings)
        or hints_at_id(title)
        or is_split
        or column_key(title) in named
    )


def class_name(text: str) -> str:
    """One spelling for a class, whichever program wrote the file and however it was parsed."""
    if text.lower() in ("true", "false"):
        return text.capitalize()
    if re.fullmatch(r"-?\d+[.,]\d+([eE][-+]?\d\d?)?", text):
        number = float(text.replace(",", "."))
        return str(int(number)) if number.is_integer() else text
    return text


def _label(
    source: object, table: pd.DataFrame, request: ReadRequest, offered: Sequence[str]
) -> tuple[str | None, str]:
    titles, wanted = table.columns.tolist(), request.settings.label
    found = [title for title in titles if is_label_title(title, request.settings)]
    reason = "it was asked for" if wanted else "its title says so"
    if wanted in found:
        found = [wanted]
    if not found and not wanted:
        likely = [t for t in titles if may_be_label(t) and table[t].nunique() <= len(table) / 2]
        found = list(offered) or likely
        reason = "its place in the files suggests it" if offered else "its title suggests it"
    if not request.for_training:
        return (found[0] if len(found) == 1 else None), reason
    if plain := [title for title in found if column_key(title) == "label"]:
        return plain[0], reason
    if found and all(same_partition(table[found[0]], table[title]) for title in found):
        return found[0], reason
    ends = dict.fromkeys([*titles[:100], *titles[-100:]])
    few = [title for title in ends if 1 < table[title].nunique() <= max(len(table) // 2, 2)]
    problem = f"has no column {wanted}" if wanted else "has no clear label"
    choices = format_list(found or few or titles, 12)
    raise UnclearLabel(f"{source}: {problem}. Choose one with --label, from: {choices}.")


def _holds_splits(title: str, cells: pd.Series) -> bool:
    values = {value.casefold() for value in texts(cells.dropna().unique()[:50])}
    names = {SPLIT_NAMES.get(value) for value in values}
    if re.fullmatch(_SPLIT_TITLES, column_key(title)):  # a slip in it is then an error
        return column_key(title) != "subset" or bool(names - {None})
    return "train" in names and len(names) > 1 and None not in names and not cells.isna().any()


def _names_rows(title: str, cells: pd.Series, for_training: bool) -> bool:
    """In training a repeating id is left to the check for leaks, which may make groups of it."""
    if not hints_at_id(title) or is_measurement(cells):
        return False
    if cells.nunique() == cells.count() > 0:
        return not for_training or names_samples(title) or column_key(title).endswith("id")
    return not for_training and names_samples(title)


def find_roles(
    source: object, table: pd.DataFrame, request: ReadRequest, offered: Sequence[str] = ()
) -> Roles:
    """`offered` lists the columns whose place in the files suggests that they are the label."""
    settings, known = request.settings, request.schema.table_for("")
    ignored = request.ignored(table)
    table = table.drop(columns=list(ignored)) if ignored else table
    label, reason = _label(source, table, request, [t for t in offered if t not in ignored])
    roles: Roles = {} if label is None else {label: ("label", reason)}
    asked: dict[Role, str | None] = {
        "id": settings.id,
        "group": settings.group,
        "split": settings.split,
    }
    for role, wanted in asked.items():
        if wanted and (title := match_titles([wanted], table).get(wanted)):
            roles.setdefault(title, (role, f"data.{role} names it"))
        elif wanted and request.for_training:
            raise InputError(f"{source}: has no column {wanted} (data.{role})")
    taken = {*roles, *match_titles(known.titles("feature"), table).values()}
    taken.update(matching(list(table), settings.vouched_titles))
    free = [title for title in text_titles(table) if title not in taken]
    splits = [] if settings.split else [t for t in free if _holds_splits(t, table[t])]
    if not request.for_training:  # there a split is optional, and an odd one is no error
        splits = [t for t in splits if set(map(column_key, table[t])) <= SPLIT_NAMES.keys()]
    if splits:
        roles[splits[0]] = ("split", "it holds the names of splits")
    if not settings.id:
        ids = [title for title in match_titles(known.titles("id"), table).values() if title]
        ids += [
            t for t in free if t not in roles and _names_rows(t, table[t], request.for_training)
        ]
        if ids:
            title = min(ids, key=lambda t: (t == "", column_key(t) != "id", not names_samples(t)))
            roles[title] = ("id", "its title and its distinct values mark an id")
    return roles


def annotate(dataset: Dataset, table: pd.DataFrame, roles: Roles) -> Dataset:
    """The dataset with the table's labels, ids, groups and splits."""
    titles = {role: title for title, (role, _) in roles.items()}
    columns = {role: texts(table[title]) for role, title in titles.items()}
    labels, splits = columns.get("label"), columns.get("split")
    if labels is not None:
        spellings = {label: class_name(label) for label in set(labels)}
        labels = texts(map(spellings.get, labels))
    return replace(
        dataset,
        labels=labels,
        ids=columns.get("id", dataset.ids),
        groups=columns.get("group", dataset.groups),
        splits=dataset.splits if splits is None else split_names(splits, dataset.source),
        label_source=titles.get("label"),
    )
