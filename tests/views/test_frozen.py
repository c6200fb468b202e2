"""Frozen image encoders: one arithmetic, a cache by content, denoising, and timm's variety."""

import json
import pickle

import numpy as np
import pytest
import samples
import scipy.fft
import timm
import torch
import torch.nn.functional as F
from PIL import Image
from safetensors.torch import save_file

import viewfuse as vf
from viewfuse import cache
from viewfuse.data import make_split
from viewfuse.learners import FitContext
from viewfuse.learners.network import shortcuts
from viewfuse.loading.sources import read
from viewfuse.models import timm_models
from viewfuse.models.backbones import DEFAULT_PRETRAINED, TimmBackbone, Weights
from viewfuse.models.denoiser import Denoiser
from viewfuse.models.int8_transformer import Int8Transformer
from viewfuse.runs.export import export_onnx
from viewfuse.runtime import Runtime
from viewfuse.settings import Settings
from viewfuse.views import complete_encoder_settings

CPU = Runtime.on("cpu")


@pytest.fixture
def frozen(tmp_path):
    save_file(timm.create_model("test_convnext").state_dict(), tmp_path / "w.safetensors")
    model = {"name": "test_convnext", "weights": str(tmp_path / "w.safetensors"), "finetune": False}
    return {"model": model, "images.size": 32}


@pytest.fixture
def passes(monkeypatch):
    counts, real = [], TimmBackbone.forward
    monkeypatch.setattr(TimmBackbone, "forward", lambda s, x: counts.append(len(x)) or real(s, x))
    return counts


def test_files_that_were_seen_need_no_pass_and_a_new_one_needs_one(tmp_path, frozen, passes):
    data = samples.photos(tmp_path / "data", 30)
    expected = vf.train(data, tmp_path / "run", frozen).predict_proba(data)
    passes.clear()
    moved = data.rename(tmp_path / "moved")
    np.testing.assert_array_equal(vf.load(tmp_path / "run").predict_proba(moved), expected)
    assert passes == []
    Image.fromarray(samples.photo(np.random.default_rng(9), 0)).save(moved / "ant/new.png")
    vf.load(tmp_path / "run").predict(moved)
    assert passes == [1]
    vf.load(tmp_path / "run", precision="bfloat16").predict(moved)
    assert sum(passes) == 32


def test_a_few_photos_are_cross_validated_and_encoded_once(tmp_path, frozen, passes, monkeypatch):
    monkeypatch.setenv("VIEWFUSE_CACHE_GB", "0")
    run = vf.train(samples.photos(tmp_path / "data", 60), tmp_path / "run", frozen)
    assert len(run.metrics["folds"]) == 5 and run.metrics["test"]["samples"] == 60
    corruptions, heat_maps = 2 * 30, 6 * 17
    assert sum(passes) <= 60 + corruptions + heat_maps


def test_the_cache_keeps_to_its_size_and_drops_the_least_recently_used(tmp_path, monkeypatch):
    monkeypatch.setenv("VIEWFUSE_CACHE_GB", str(1 / 1024))
    for number in range(300):
        cache.store({f"key{number}": bytes([number % 256]) * 10_000})
        assert cache.recall(["key0"]) == {"key0": bytes(10_000)}
    assert (tmp_path / "viewfuse-cache/results.sqlite").stat().st_size <= 2**20
    assert list(cache.recall(["key1", "key299"])) == ["key299"]


@pytest.mark.parametrize("how", ["off", "unwritable"])
def test_a_job_needs_no_cache(tmp_path, frozen, monkeypatch, how):
    if how == "off":
        monkeypatch.setenv("VIEWFUSE_CACHE_GB", "0")
    else:
        monkeypatch.setenv("VIEWFUSE_CACHE", str(samples.write(tmp_path / "file", "") / "cache"))
    run = vf.train(samples.photos(tmp_path / "data", 30), tmp_path / "run", frozen)
    assert run.metrics["test"]["accuracy"] > 0.8 and not list(tmp_path.rglob("*.sqlite"))


def test_the_int8_transformer_follows_timms():
    net = timm.create_model(DEFAULT_PRETRAINED, img_size=42, depth=3, num_classes=0).eval()
    images = torch.randn(4, 3, 42, 42)
    with torch.no_grad():
        for name, tensor in net.named_parameters():
            tensor.add_(torch.randn_like(tensor), alpha=0.02 if tensor.ndim > 1 else 0.3)
            assert "reg_token" not in name
        exact, found = net(images), Int8Transformer(net.state_dict())(images)
    assert F.cosine_similarity(exact - exact.mean(0), found - exact.mean(0)).min() > 0.985


@pytest.mark.parametrize("precision", ["int8", "bfloat16"])
def test_coarse_arithmetic_does_not_depend_on_the_batch(precision):
    backbone = TimmBackbone(DEFAULT_PRETRAINED, 28, Weights(), precision=precision).eval()
    images = torch.randn(5, 3, 20, 20) * torch.tensor([1, 2, 0.1, 1, 3]).view(-1, 1, 1, 1)
    with torch.no_grad():
        assert torch.equal(backbone(images), torch.cat([backbone(x[None]) for x in images]))


@pytest.mark.pretrained
def test_a_run_keeps_the_arithmetic_that_it_was_tested_with(tmp_path, monkeypatch, cli):
    monkeypatch.setenv("VIEWFUSE_CACHE_GB", "0")
    data = samples.photos(tmp_path / "data", 30)
    settings = {"images.size": 56, "images.precision": "int8", "model.name": DEFAULT_PRETRAINED}
    settings["folds"] = 0
    held_out = vf.train(data, tmp_path / "run", settings, device="cpu").held_out.filter(like="p_")
    run = pickle.loads(pickle.dumps(vf.load(tmp_path / "run")))
    np.testing.assert_allclose(
        run.predict_proba(data / held_out.index[0])[0], held_out.iloc[0], atol=1e-5
    )
    monkeypatch.delenv("VIEWFUSE_CACHE_GB")
    vf.train(data, tmp_path / "again", settings, device="cpu")
    with monkeypatch.context() as patch:
        patch.setattr(TimmBackbone, "forward", None)  # all are cached
        vf.load(tmp_path / "again").predict(data)
    exact = vf.load(tmp_path / "run", precision="float32").predict_proba(data)
    assert 1e-5 < np.abs(exact - run.predict_proba(data)).max() < 0.2
    import onnxruntime

    cli("export", "run", "--out", "m.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, run.inputs(data))[0]
    np.testing.assert_allclose(exported, exact, atol=1e-4)


@pytest.mark.pretrained
@pytest.mark.slow
@pytest.mark.parametrize("needs_detail", [False, True])
def test_smaller_images_are_chosen_only_where_they_lose_nothing(tmp_path, needs_detail):
    rng, y = np.random.default_rng(0), np.arange(520) % 2
    images = rng.integers(100, 140, (520, 168, 168, 3), dtype=np.uint8)
    for image, label in zip(images, y, strict=True):
        top, left = rng.integers(100, size=2)
        side, step, contrast = (32, 2, 30) if needs_detail else (64, 16, 110)
        stripes = contrast * (np.arange(side) % step < step // 2)[:, None, None]
        image[top : top + side, left : left + side] += stripes.swapaxes(0, label).astype(np.uint8)
    np.savez(tmp_path / "d.npz", photo=images, y=y)
    dataset = read(tmp_path / "d.npz")
    split = make_split(dataset, Settings().data, 0)
    taken = shortcuts.harmless_shortcuts(FitContext(dataset, split.train, CPU), Settings(), split)
    assert (taken == {"images.backbone_size": 112}) != needs_detail


def smooth_images(count, channels=3):
    return F.interpolate(torch.randn(count, channels, 5, 5) / 2, 32, mode="bicubic")


def fitted_denoiser(images, labels=None):
    denoiser = Denoiser(images.shape[1])
    denoiser.fit(
        lambda: iter([images]), torch.arange(len(images)) % 2 if labels is None else labels
    )
    return denoiser


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_noise_is_removed_and_clean_images_pass_unchanged(channels):
    denoiser, clean = fitted_denoiser(smooth_images(40, channels)), smooth_images(8, channels)
    noisy = clean + 0.4 * torch.randn_like(clean)
    found = denoiser(torch.cat([clean, noisy, 0 * clean]))
    assert torch.equal(found[:8], clean) and not found[16:].any()
    assert (found[8:16] - clean)[:, :3].std() < 0.45 * 0.4
    assert torch.equal(found[8], denoiser(noisy[:1])[0])


def test_grain_that_the_training_images_have_is_kept():
    grainy = smooth_images(40) + 0.3 * torch.randn(40, 3, 32, 32)
    assert torch.equal(fitted_denoiser(grainy[:30])(grainy[30:]), grainy[30:])


@pytest.mark.parametrize(("grainy", "new_level"), [(2, 0.15), (6, 0.4), (100, 0.4)])
def test_grain_that_marks_a_class_is_kept_however_rare_or_strong(grainy, new_level):
    images, labels = smooth_images(200), torch.arange(200) < grainy
    images[labels] += 0.15 * torch.randn(grainy, 1, 32, 32)
    new = smooth_images(3) + new_level * torch.randn(3, 1, 32, 32)
    assert torch.equal(fitted_denoiser(images, labels)(new), new)


def test_any_flipped_bit_in_the_caches_head_costs_only_time(tmp_path):
    cache.store({"key": b"value"})
    path = tmp_path / "viewfuse-cache/results.sqlite"
    whole = path.read_bytes()
    for place in [*range(100), *range(3850, 4096)]:
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 128]) + whole[place + 1 :])
        cache.store({"other": b"more"})
        assert cache.recall(["key"]) in ({}, {"key": b"value"})


def test_the_denoisers_transform_is_the_cosine_transform():
    plane = torch.randn(1, 1, 8, 8)
    expected = scipy.fft.dctn(plane[0, 0, :4, :4].numpy(), norm="ortho").ravel()
    np.testing.assert_allclose(Denoiser(1)._transform(plane)[0, :, 3, 3], expected, atol=1e-5)


def test_an_exported_model_denoises_as_the_run_does(tmp_path):
    import onnxruntime

    rng, y = np.random.default_rng(0), np.arange(40) % 2
    images = (128 + 64 * smooth_images(40).permute(0, 2, 3, 1).numpy()).clip(0, 255)
    settings = {"model.name": "cnn", "train.steps": 10}
    run = vf.MultiViewClassifier(0, settings=settings).fit({"x": images.astype(np.uint8)}, y).run_
    noisy = (images[:3] + rng.normal(0, 20, images[:3].shape)).clip(0, 255).astype(np.uint8)
    export_onnx(run, tmp_path / "m.onnx")
    found = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, {"x": noisy})[1]
    np.testing.assert_allclose(found, run.transform({"x": noisy}), atol=1e-3)


def planned(tmp_path, name, **more):
    dataset = read(samples.photos(tmp_path / "data", 6))
    settings = Settings().updated({"model.finetune": True, **more})
    return complete_encoder_settings(dataset, settings, np.arange(6), CPU, name)


@pytest.mark.parametrize(
    ("name", "factor"),
    [
        ("deit_tiny_patch16_224", 0.005),
        ("swin_tiny_patch4_window7_224", 0.005),
        ("eva02_tiny_patch14_224", 0.005),
        ("resnet18", 0.1),
    ],
)
def test_the_rate_of_fine_tuning_goes_by_the_layers_and_not_the_name(tmp_path, name, factor):
    assert planned(tmp_path, name).train.rate_factors == {"*net*": factor}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["maxvit_pico_rw_256", "coatnet_pico_rw_224", "hiera_tiny_224"])
def test_a_windowed_backbone_gets_a_size_that_it_takes(tmp_path, name):
    side = planned(tmp_path, name).images.backbone_size
    backbone = TimmBackbone(name, side, Weights()).eval()
    assert backbone(torch.randn(1, 3, 16, 16)).shape == (1, backbone.width)


@pytest.mark.pretrained
def test_a_model_from_the_hub_opens_without_it(tmp_path, monkeypatch):
    data, name = samples.photos(tmp_path / "data", 18), f"hf-hub:timm/{DEFAULT_PRETRAINED}"
    settings = {"model.name": name, "images.size": 28, "model.finetune": False}
    expected = vf.train(data, tmp_path / "run", settings).predict_proba(data)
    timm_models.blueprint_of.cache_clear()
    monkeypatch.setattr(timm.models, "load_model_config_from_hf", None)
    monkeypatch.setenv("VIEWFUSE_CACHE_GB", "0")
    np.testing.assert_allclose(vf.load(tmp_path / "run").predict_proba(data), expected, atol=1e-4)
    assert json.loads((tmp_path / "run/run.json").read_text())["views"][0]["backbone"] == name


def test_wrong_weights_are_not_blamed_on_being_offline(tmp_path, frozen):
    with pytest.raises(vf.InputError, match="is for this model") as caught:
        vf.train(
            samples.photos(tmp_path / "d"), tmp_path / "r", frozen | {"model.name": "test_vit"}
        )
    assert "Offline" not in str(caught.value)
