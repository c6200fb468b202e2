"""The kinds of view, by name."""

from viewfuse.views.base import View
from viewfuse.views.depth import Depth
from viewfuse.views.features import Features
from viewfuse.views.image import Photo
from viewfuse.views.mesh import Mesh
from viewfuse.views.ring import Ring

_ALL: list[type[View]] = [
    Features,
    Photo,
    Depth,
    Ring,
    Mesh,
]
KINDS = {view.kind: view for view in _ALL}
