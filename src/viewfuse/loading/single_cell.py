"""AnnData and MuData: a view for each modality's matrix, and the labels from `obs`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from viewfuse.data import Dataset, ViewData, texts
from viewfuse.data.id_titles import names_entities
from viewfuse.errors import format_list
from viewfuse.formats.anndata import SUFFIXES, Modality, read_annotated
from viewfuse.formats.tables import frame_as_table
from viewfuse.formats.titles import distinct_titles, match_titles, matching
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.roles import annotate, find_roles
from viewfuse.loading.tables import read_features
from viewfuse.views import Table

OBS = "obs"


def _for_all_samples(modality: Modality, samples: pd.Index) -> Any:
    """A sample that lacks the modality gets a row of NaN."""
    is_sparse = sp.issparse(modality.matrix)
    matrix = sp.csr_array(modality.matrix) if is_sparse else np.asarray(modality.matrix)
    if modality.samples.equals(samples):
        return matrix
    absent = np.full((1, matrix.shape[1]), np.nan, np.float32)
    matrix = sp.csr_array(sp.vstack([matrix, absent])) if is_sparse else np.vstack([matrix, absent])
    return matrix[modality.samples.get_indexer(samples)]


def read_single_cell(path: Path, files: list[Path], request: ReadRequest) -> Dataset | None:
    """`obs` mostly holds what was worked out from the matrix, such as clusters, which would give
    the label away. So its columns are features only on request.
    """
    if not path.is_file() or path.suffix.lower() not in SUFFIXES:
        return None
    modalities, samples = read_annotated(path)
    views = {
        name: ViewData(
            Table.kind,
            _for_all_samples(modality, samples.index),
            feature_names=distinct_titles(modality.features),
        )
        for name, modality in modalities.items()
    }
    table = frame_as_table(path, samples.reset_index(drop=True).assign(**{"": samples.index}))
    table = replace(table, cells=table.cells.drop(columns=""))
    roles, ignored = find_roles(path, table.cells, request), request.ignored(table.titles)
    others = [title for title in table.titles if title not in roles and title not in ignored]
    wanted = match_titles(request.schema.table_for(OBS).titles("feature"), others).values()
    kept = {*matching(others, request.settings.vouched_titles), *wanted}
    if request.for_training and not request.settings.group:
        kept.update(filter(names_entities, others))  # the check for leaks makes groups of these
    unused = [title for title in others if title not in kept]
    table = replace(table, cells=table.cells.drop(columns=unused))
    values, schema, notes = read_features(table, roles, request, OBS)
    if values.shape[1]:
        views[OBS] = ViewData(Table.kind, values)
    if unused and request.for_training:
        notes.append(f"Left out of obs: {format_list(unused)}. To use one, list it in data.keep.")
    dataset = Dataset(path, views, ids=texts(samples.index), notes=notes, tables={OBS: schema})
    return annotate(dataset, table.cells, roles)
