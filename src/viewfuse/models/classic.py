"""The papers' small networks. Each is an `nn.Sequential` from images to logits."""

from collections import OrderedDict

from torch import nn


def _pooled(size: int, times: int) -> int:
    for _ in range(times):
        size = -(-(size - 3) // 2) + 1
    return size


def _pool(kind: type[nn.MaxPool2d] | type[nn.AvgPool2d]) -> nn.Module:
    return kind(3, 2, ceil_mode=True)  # Caffe rounds up


def _gaussian(layer: nn.Conv2d | nn.Linear, deviation: float, bias: float = 0.0) -> nn.Module:
    nn.init.normal_(layer.weight, std=deviation)
    if layer.bias is not None:
        nn.init.constant_(layer.bias, bias)
    return layer


def lenet(
    classes: int = 10, channels: int = 3, size: int = 32, width: int = 256, dropout: float = 0.0
) -> nn.Sequential:
    """The CorrReg paper's LeNet variant. `width` and `dropout` apply to FC5's input."""
    return nn.Sequential(
        OrderedDict(
            conv1=nn.Conv2d(channels, 32, 5, padding=2),
            # ReLU commutes with the maximum, and costs a quarter as much after it.
            after1=nn.Sequential(nn.BatchNorm2d(32), _pool(nn.MaxPool2d), nn.ReLU()),
            conv2=nn.Conv2d(32, 32, 5, padding=2),
            after2=nn.Sequential(nn.BatchNorm2d(32), nn.ReLU(True), _pool(nn.AvgPool2d)),
            conv3=nn.Conv2d(32, 64, 5, padding=2),
            after3=nn.Sequential(nn.BatchNorm2d(64), nn.ReLU(True), _pool(nn.AvgPool2d)),
            flatten=nn.Flatten(),
            fc4=nn.Linear(64 * _pooled(size, 3) ** 2, width),
            after4=nn.Sequential(nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(dropout)),
            fc5=nn.Linear(width, 64),
            after5=nn.Sequential(nn.BatchNorm1d(64), nn.ReLU()),
            fc6=nn.Linear(64, classes),
        )
    )


def quick_cnn(classes: int = 10, channels: int = 3, size: int = 32) -> nn.Sequential:
    """Caffe's cifar10_quick. Its first weights suit pixels on the 0 to 255 scale."""
    return nn.Sequential(
        OrderedDict(
            conv1=_gaussian(nn.Conv2d(channels, 32, 5, padding=2), 1e-4),
            pool1=nn.Sequential(_pool(nn.MaxPool2d), nn.ReLU()),
            conv2=_gaussian(nn.Conv2d(32, 32, 5, padding=2), 0.01),
            pool2=nn.Sequential(nn.ReLU(True), _pool(nn.AvgPool2d)),
            conv3=_gaussian(nn.Conv2d(32, 64, 5, padding=2), 0.01),
            pool3=nn.Sequential(nn.ReLU(True), _pool(nn.AvgPool2d)),
            flatten=nn.Flatten(),
            ip1=_gaussian(nn.Linear(64 * _pooled(size, 3) ** 2, 64), 0.1),
            ip2=_gaussian(nn.Linear(64, classes), 0.1),
        )
    )


# Per data set: the last block's kernel, and the eight widths before the classes.
_NIN_LAYOUTS = {
    "cifar10": (3, (192, 160, 96, 192, 192, 192, 192, 192)),
    "cifar100": (3, (192, 160, 96, 192, 192, 192, 192, 192)),
    "mnist": (5, (96, 64, 48, 128, 96, 48, 128, 96)),
    "svhn": (5, (128, 96, 64, 320, 256, 128, 384, 256)),
}


def network_in_network(
    classes: int = 10, channels: int = 3, layout: str = "cifar10"
) -> nn.Sequential:
    """Lin, Chen and Yan's network, as laid out for cifar10, cifar100, mnist or svhn."""
    last_kernel, hidden = _NIN_LAYOUTS[layout]
    widths = (channels, *hidden, classes)
    kernels = (5, 1, 1, 5, 1, 1, last_kernel, 1, 1)
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for i, kernel in enumerate(kernels):
        conv = nn.Conv2d(widths[i], widths[i + 1], kernel, padding=kernel // 2)
        if layout in ("cifar10", "svhn"):
            _gaussian(conv, 0.05)
        elif i < 8:  # these layouts' published deviations shrink the signal to almost nothing
            _gaussian(conv, (2 / conv.weight[0].numel()) ** 0.5)
        else:  # a class whose map starts below the last ReLU never learns
            _gaussian(conv, 0.01, bias=1.0)
        layers[f"conv{i + 1}"] = conv
        layers[f"relu{i + 1}"] = nn.ReLU(True)
        if i in (2, 5):
            layers[f"pool{i + 1}"] = nn.Sequential(_pool(nn.MaxPool2d), nn.Dropout(0.5))
    layers["average"] = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
    return nn.Sequential(layers)
