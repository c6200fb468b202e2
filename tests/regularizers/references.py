"""The formulas, written as slowly and plainly as possible."""

import torch


def correlation(y1, y2, eps=1e-4):
    a, b = y1 - y1.mean(0), y2 - y2.mean(0)
    return (a * b).sum(0) / torch.sqrt((a * a).sum(0) * (b * b).sum(0) + eps)


def relative_correlation(y1, y2):
    typical = [((y - y.mean(0)) ** 2).sum(0).mean() for y in (y1, y2)]
    return correlation(y1, y2, 1e-4 * typical[0] * typical[1])


def contributions(layer, x, groups):
    """The stock layer's response to each group of inputs alone."""
    axis = -1 if isinstance(layer, torch.nn.Linear) else 1
    stock = type(layer).forward
    parts = []
    for group in groups:
        mask = torch.zeros(x.shape[axis], dtype=x.dtype)
        mask[[int(index) for index in group]] = 1
        part = stock(layer, (x.movedim(axis, -1) * mask).movedim(-1, axis))
        part = part - stock(layer, torch.zeros_like(x))
        parts.append(part.reshape(-1, part.shape[-1]) if axis == -1 else part)
    return parts


def over_views(measure, parts):
    return sum(measure(part, sum(parts) - part) for part in parts) / len(parts)


def canonical_correlations(y1, y2):
    def inverse_root(y):
        covariance = y.T @ y
        ridge = 1e-3 * covariance.diagonal().mean() * torch.eye(y.shape[1], dtype=y.dtype)
        values, vectors = torch.linalg.eigh(covariance + ridge)
        return vectors @ torch.diag(values**-0.5) @ vectors.T

    a, b = y1 - y1.mean(0), y2 - y2.mean(0)
    return torch.linalg.svdvals(inverse_root(a) @ a.T @ b @ inverse_root(b))


def graphs(features, labels, k1, k2):
    rows, labels = range(len(labels)), labels.tolist()
    d = ((features[:, None] - features[None]) ** 2).sum(2)
    length = d.tolist()
    intrinsic, penalty = torch.zeros_like(d), torch.zeros_like(d)
    for i in rows:
        classmates = [j for j in rows if j != i and labels[j] == labels[i]]
        for j in sorted(classmates, key=lambda j: length[i][j])[:k1]:
            intrinsic[i, j] = intrinsic[j, i] = 1
    for label in set(labels):
        pairs = [(i, j) for i in rows for j in rows if labels[i] == label != labels[j]]
        for i, j in sorted(pairs, key=lambda pair: length[pair[0]][pair[1]])[:k2]:
            penalty[i, j] = penalty[j, i] = 1
    return d, intrinsic, penalty


def min_max(features, labels, k1, k2, sigma2):
    d, intrinsic, penalty = graphs(features, labels, k1, k2)
    return ((intrinsic - penalty) * d * (1 if sigma2 is None else torch.exp(-d / sigma2))).sum()


def log_cost(distance, width, strength=1.0):
    return 0.1 * torch.log(1 + strength * distance * min(1, 10 / width) / 1.5)


def default_min_max(features, labels, k1, k2, sigma2, strength=1.0):
    d, intrinsic, penalty = graphs(features, labels, k1, k2)
    rows, width = features.shape
    if sigma2 is not None:
        mean_distance = d.sum() / (rows * (rows - 1))
        d = d * torch.exp(-d / ((1 + 4 * sigma2) * mean_distance))
    d = d * min(1, 10 / width)
    near, far = (x * min(strength, 1) / max(strength, 1) for x in (d, d.clamp_max(20)))
    pull = (intrinsic * near / (near + 8)).sum() / max(intrinsic.sum(), rows)
    push = (penalty * far / (far + 8)).sum() / max(penalty.sum(), 1)
    caution = min(1, rows / 100) * min(1, max(width, 2) / 10) ** 1.5
    return 2.4 * max(strength, 1) * caution * (pull - 0.35 * push)


def default_corrreg(parts, strength=1.0):
    mean_correlation = over_views(relative_correlation, parts).mean()
    variance = sum(part.var(0, correction=0).sum() for part in parts)
    return log_cost((1 - mean_correlation) * variance, parts[0][0].numel(), strength)


def assert_same_value_and_gradients(value, expected, inputs, tolerance=1e-9):
    close = {"rtol": tolerance, "atol": tolerance}
    torch.testing.assert_close(value, expected, **close)
    ours, theirs = (torch.autograd.grad(v.sum(), inputs) for v in (value, expected))
    torch.testing.assert_close(ours, theirs, **close)
