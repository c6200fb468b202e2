"""Each sample's nearest neighbours in the fused features."""

from numbers import Integral

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F

from viewfuse.errors import InputError

CHUNK_CELLS = 16_000_000


def nearest_neighbours(
    queries: pd.DataFrame, count: int, among: pd.DataFrame | None = None
) -> pd.DataFrame:
    """Ids and cosine distances, nearest first. With no `among`, they are the other queries."""
    pool = queries if among is None else among
    most = len(pool) - (among is None)
    if not (isinstance(count, Integral) and 1 <= int(count) <= most):
        fix = f"give --neighbours from 1 to {most}, the number of other samples"
        raise InputError(fix if most else "one sample has no neighbours; look among other data")
    asked, known = (F.normalize(torch.tensor(x.to_numpy(np.float32))) for x in (queries, pool))
    distances, places = torch.empty(len(asked), count), torch.empty(len(asked), count).long()
    for rows in torch.arange(len(asked)).split(max(CHUNK_CELLS // len(known), 1)):
        similarity = asked[rows] @ known.T
        if among is None:
            similarity[torch.arange(len(rows)), rows] = -torch.inf
        best, places[rows] = similarity.topk(count)
        distances[rows] = (1 - best).clamp_min(0)
    columns = {}
    for rank in range(count):
        columns[f"neighbour_{rank + 1}"] = pool.index.to_numpy()[places[:, rank].numpy()]
        columns[f"distance_{rank + 1}"] = distances[:, rank].numpy()
    return pd.DataFrame(columns, queries.index)
