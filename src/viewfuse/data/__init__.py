"""The dataset type, its schema and its splits, and the one check for leaks."""

from viewfuse.data.dataset import Dataset, Texts, texts
from viewfuse.data.leaks import check_leaks, drop_leaking_columns, group_codes, same_partition
from viewfuse.data.schema import IGNORED, Column, Role, Schema, TableSchema, notes_on_unused_columns
from viewfuse.data.splits import Split, labelled_rows, make_folds, make_split, subsample
from viewfuse.data.view_data import DepthFile, Intrinsics, Rows, ViewData, first_path
