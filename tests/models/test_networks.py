import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from viewfuse.learners.network.architectures import ARCHITECTURES
from viewfuse.models.backbones import TimmBackbone, Weights
from viewfuse.models.classic import lenet, network_in_network, quick_cnn
from viewfuse.models.convnet import ConvNet
from viewfuse.models.residual import densenet_bc, preact_resnet
from viewfuse.models.ring import RingEncoder
from viewfuse.models.scaling import Standardize


def count(build):
    with torch.device("meta"):
        return sum(parameter.numel() for parameter in build().parameters())


@pytest.mark.parametrize(
    ("build", "published"),
    [
        (quick_cnn, 145_578),
        (network_in_network, 966_986),
        (lambda: network_in_network(100, 3, "cifar100"), 984_356),
        (lambda: network_in_network(10, 1, "mnist"), 349_674),
        (lambda: network_in_network(10, 3, "svhn"), 1_986_026),
    ],
)
def test_exact_parameter_counts(build, published):
    assert count(build) == published


@pytest.mark.parametrize(
    ("build", "millions"),
    [
        (lambda: preact_resnet(blocks=18), 1.7),  # ResNet-110, from the same builder as ResNet-68
        (lambda: preact_resnet(blocks=4, widen=10), 36.5),
        (densenet_bc, 25.6),
        *(
            (
                lambda name=name: TimmBackbone(ARCHITECTURES[name].backbone, 224, Weights()),
                millions - 2.049,
            )
            for name, millions in [
                ("concat-resnet101", 44.55),
                ("concat-wrn-50-2", 68.88),
                ("concat-resnext101", 83.46),
            ]
        ),
    ],
)
def test_rounded_parameter_counts(build, millions):
    assert count(build) / 1e6 == pytest.approx(millions, abs=0.05)


@pytest.mark.parametrize(("layout", "channels"), [("mnist", 1), ("cifar100", 3)])
def test_every_class_starts_above_the_last_relu_and_hears_the_input(layout, channels):
    logits = network_in_network(100, channels, layout).eval()(torch.randn(8, channels, 16, 16))
    assert logits.min() > 0 and logits.std(0).min() > 1e-3


def test_layers_are_as_the_paper_lists_them():
    assert (
        lenet().fc5.in_features,
        lenet().fc5.out_features,
        lenet(width=512).fc5.in_features,
    ) == (256, 64, 512)
    weighted = [m for m in preact_resnet().modules() if getattr(m, "kernel_size", 0) == (3, 3)]
    assert len(weighted) + 1 == 68
    for height, shape in {
        "low": (192, 192, 5, 5),
        "middle": (256, 224, 3, 3),
        "high": (1024, 25600),
    }.items():
        with torch.device("meta"):
            network = ConvNet(height=height)
            assert network([torch.zeros(2, 3, 143, 143)] * 2).logits.shape == (2, 51)
        assert network.get_submodule(network.fusion_layer).weight.shape[: len(shape)] == shape


@given(st.lists(st.booleans(), min_size=1, max_size=7).filter(any))
def test_a_ring_closes_over_the_views_that_are_present(present):
    encoder = RingEncoder(nn.Identity(), 3, 5, nn.ReLU(), pairs=True)
    ring = torch.randn(len(present), 3) * torch.tensor(present)[:, None]
    kept = ring[torch.tensor(present)]
    pairs = [torch.cat([kept[i], kept[(i + 1) % len(kept)]]) for i in range(len(kept))]
    expected = encoder.fusion(torch.stack(pairs)).relu().amax(0)
    torch.testing.assert_close(encoder(ring[None])[0], expected)


def test_standardising_by_chunks_skips_gaps_and_constants():
    values = torch.randn(50, 3) * torch.tensor([1e-3, 5, 0]) + torch.tensor([0, 1e4, 7])
    values[::7, 0] = torch.nan
    standardize = Standardize(3)
    standardize.fit(lambda: values.split(8))
    centred = values.double() - values.double().nanmean(0)
    expected = (centred / centred.square().nanmean(0).sqrt()).nan_to_num().float()
    torch.testing.assert_close(standardize(values), expected, atol=1e-3, rtol=0)
