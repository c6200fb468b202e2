"""The dataset type, its schema and its splits, and the one check for leaks."""

from viewfuse.data.column_views import keep_views, with_column_views
from viewfuse.data.copies import check_copies, is_distinctive
from viewfuse.data.dataset import Dataset, Texts, texts
from viewfuse.data.grouping import group_codes, subject_codes
from viewfuse.data.label_copies import same_partition
from viewfuse.data.labels import class_key, notes_on_odd_classes, spelled_as, with_tidy_labels
from viewfuse.data.leaks import check_columns
from viewfuse.data.positive import positive_class
from viewfuse.data.schema import (
    EMPTY,
    IGNORED,
    Column,
    Role,
    Schema,
    TableSchema,
    notes_on_unused_columns,
)
from viewfuse.data.splits import (
    Split,
    fold_numbers,
    labelled_rows,
    make_folds,
    make_split,
    subsample,
)
from viewfuse.data.time_order import notes_on_blocks, with_time_split
from viewfuse.data.view_data import (
    DepthFile,
    Digests,
    Intrinsics,
    Rows,
    ViewData,
    as_floats,
    combined_digests,
    first_path,
    item_digest,
    row_digests,
)
