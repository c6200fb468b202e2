"""Join the processes' batches, for statistics over the whole batch."""

import torch
import torch.distributed as dist
from torch import Tensor


def gather_rows(local: Tensor, dim: int = 0) -> Tensor:
    """Every process's rows in rank order. Batches may be uneven."""
    if not (dist.is_available() and dist.is_initialized()):
        return local
    rank, world = dist.get_rank(), dist.get_world_size()
    local = local.movedim(dim, 0)
    counts = torch.zeros(world, dtype=torch.long, device=local.device)
    counts[rank] = len(local)
    dist.all_reduce(counts)
    sizes = counts.tolist()
    padded = local.new_zeros(max(sizes), *local.shape[1:])
    padded[: len(local)] = local.detach()
    received = [torch.empty_like(padded) for _ in sizes]
    dist.all_gather(received, padded)
    pieces = [piece[:size] for piece, size in zip(received, sizes, strict=True)]
    # Each process differentiates only its own rows, and DDP then averages the processes where
    # this gradient needs their sum. Scale it up, leaving the values as they are.
    pieces[rank] = local + (world - 1) * (local - local.detach()) if local.requires_grad else local
    return torch.cat(pieces).movedim(0, dim)
