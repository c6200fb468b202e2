"""A module per layout: files or data frames to a dataset. `sources.read` picks the layout."""

from viewfuse.loading.align import align_views
from viewfuse.loading.frames import in_order_of
from viewfuse.loading.memory import from_memory
from viewfuse.loading.request import ReadRequest
from viewfuse.loading.sources import Source, read
from viewfuse.loading.view_bundle import Views
