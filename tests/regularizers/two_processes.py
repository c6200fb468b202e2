"""Run by test_distributed.py under torchrun: each process checks its own gradients."""

import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from regularizers.test_harness import REGULARIZERS, Case
from torch.nn.parallel import DistributedDataParallel


def check(regularizer, kind, cut, global_batch):
    torch.manual_seed(0)
    alone = Case(regularizer, kind)
    torch.manual_seed(0)
    case = Case(regularizer, kind, global_batch=global_batch)
    shares = [slice(cut), slice(cut, None)]
    rows, model = shares[dist.get_rank()], DistributedDataParallel(case.model)
    if global_batch:
        expected = alone.gradient()
        fit = F.cross_entropy(model(case.x[rows]), case.y[rows], reduction="sum") / 12
        loss = fit + case.regs.penalty(case.y[rows])
    else:
        expected = sum(alone.gradient(alone.loss(share)) for share in shares) / 2
        loss = case.loss(rows, model)
    torch.testing.assert_close(case.gradient(loss), expected, rtol=1e-9, atol=1e-9)


if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    dist.init_process_group("gloo")
    for regularizer in REGULARIZERS:
        for kind in ("linear", "conv"):
            for cut, global_batch in [(12, True), (9, True), (1, True), (9, False)]:
                check(regularizer, kind, cut, global_batch)
    print("gradients agree")
    dist.destroy_process_group()
    time.sleep(0.5)  # gloo's threads abort the process if they free a tensor while Python exits
