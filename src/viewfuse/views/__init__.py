"""A module per kind of view: its detection, preprocessing, encoder and corruptions."""

from viewfuse.views.augmentation import Warp
from viewfuse.views.base import View
from viewfuse.views.encoded import with_encoded_rows
from viewfuse.views.encoder_settings import complete_encoder_settings
from viewfuse.views.encoder_trials import (
    cheaper_encoders,
    encoder_candidates,
    encoder_shortcuts,
    needs_encoder_trials,
)
from viewfuse.views.kinds import (
    KINDS,
    fit_views,
    make_view_data,
    sample_suffixes,
    unpack_views,
    usual_view_name,
)
from viewfuse.views.loader import ViewLoader, in_chunks, load_ahead
from viewfuse.views.meaning import with_meanings
from viewfuse.views.preprocessor import Preprocessor
from viewfuse.views.table import Table
from viewfuse.views.unreadable import check_files, probing_views, without_unreadable
