"""Weigh the experts' scores, for each sample, into calibrated logits."""

import math

import torch
from torch import Tensor, nn

from viewfuse.models.stack.panel import Answers, block_count

FIRST_SLOPES = [-0.5, -0.5, -1.0, 0.0]
"""Of the gate's log-odds: by too much power, too little, excess, and agreement."""
FIRST_TRUST = 4.0  # in log-odds
MAX_SIGNAL = 6.0


def bend(share: Tensor, log_odds: Tensor) -> Tensor:
    """Shift a share's log-odds, which leaves 0 and 1 where they are."""
    raised = share * log_odds.exp()
    return raised / (raised + 1 - share)


class Combiner(nn.Module):
    """Works in three steps.

    1. A block's experts add up to its *evidence*: with the log prior, that is its calibrated
       prediction alone.
    2. A gate gives each view a *trust* from 0 to 1, by how ordinary its features look and how well
       it agrees with the others. A missing view has none.
    3. The blocks' evidence is added with weights. As the other views lose trust, a view's weight
       moves towards 1, and the joint block's towards 0.
    """

    log_prior: Tensor
    usual_power: Tensor
    power_spread: Tensor

    def __init__(self, views: int, kinds: int, classes: int) -> None:
        super().__init__()
        blocks, self.views = block_count(views), views
        self.register_buffer("log_prior", torch.zeros(classes))
        self.register_buffer("usual_power", torch.zeros(views))
        self.register_buffer("power_spread", torch.ones(views))
        self.expert_weights = nn.Parameter(torch.ones(blocks, kinds))
        self.prior_slopes = nn.Parameter(torch.zeros(blocks, 1))
        self.block_weights = nn.Parameter(torch.full((blocks,), 1 / math.sqrt(blocks)))
        self.bias = nn.Parameter(torch.zeros(classes))
        self.gate_slopes = nn.Parameter(torch.tensor(FIRST_SLOPES).repeat(views, 1))
        self.gate_bias = nn.Parameter(torch.full((views,), FIRST_TRUST))
        self.log_importance = nn.Parameter(torch.zeros(views))
        self.bends = nn.Parameter(torch.zeros(2))
        self.requires_grad_(False)

    def evidence(self, scores: Tensor) -> Tensor:
        """(batch, blocks, classes)."""
        summed = (scores * self.expert_weights[..., None]).sum(2)
        evidence = summed + self.prior_slopes * self.log_prior
        return evidence - evidence.mean(2, keepdim=True)

    def alone(self, answers: Answers) -> Tensor:
        """(batch, views, classes): each view's calibrated logits, from its own experts."""
        evidence = self.evidence(answers.scores)[:, : self.views]
        return evidence * answers.present[..., None] + self.log_prior

    def signals(self, answers: Answers, evidence: Tensor) -> Tensor:
        """(batch, views, signals), in the order of `FIRST_SLOPES`."""
        own = evidence[:, : self.views] * answers.present[..., None]
        others = (own.sum(1, keepdim=True) - own) / math.sqrt(self.views - 1)
        log_own = (own + self.log_prior).log_softmax(2)
        log_others = (others + self.log_prior).log_softmax(2)
        power = ((answers.power + 0.01).log() - self.usual_power) / self.power_spread
        signals = [
            (power - 1).relu(),
            (-power - 1).relu(),
            10 * answers.excess,
            (log_own + log_others - self.log_prior).logsumexp(2),  # that both show one sample
        ]
        return torch.stack(signals, 2).clamp(-MAX_SIGNAL, MAX_SIGNAL)

    def trust(self, signals: Tensor, present: Tensor) -> Tensor:
        return present * torch.sigmoid((signals * self.gate_slopes).sum(2) + self.gate_bias)

    def weights(self, trust: Tensor) -> Tensor:
        """(batch, blocks)."""
        if self.views == 1:
            return trust * self.block_weights
        importance = self.log_importance.softmax(0)
        lost = (1 - trust) * importance
        all_lost = lost.sum(1, keepdim=True)
        others_lost = ((all_lost - lost) / (1 - importance + 1e-6)).clamp(0, 1)
        usual, joint = self.block_weights[:-1], self.block_weights[-1:]
        alone = trust * (usual + (1 - usual) * bend(others_lost, self.bends[0]))
        return torch.cat([alone, joint * bend((1 - all_lost).clamp(0, 1), self.bends[1])], 1)

    def pooled(self, evidence: Tensor, trust: Tensor) -> Tensor:
        """The logits, less the log prior."""
        return (self.weights(trust)[:, None] @ evidence)[:, 0] + self.bias

    def forward(self, answers: Answers) -> Tensor:
        evidence, trust = self.evidence(answers.scores), answers.present
        if self.views > 1:
            trust = self.trust(self.signals(answers, evidence), trust)
        return self.pooled(evidence, trust) + self.log_prior
