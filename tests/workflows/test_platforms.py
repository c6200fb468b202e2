"""Small memories, old GPUs, narrow consoles and read-only folders, all simulated."""

import io
import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import samples
import torch
from accelerate import Accelerator

import viewfuse as vf
from viewfuse import runtime, storage
from viewfuse.models.backbones import SmallCNN

SCRATCH = {"model.name": "cnn", "images.size": 16, "train.steps": 40}


def limit_memory(monkeypatch, most):
    real = SmallCNN.forward

    def forward(self, images):
        if len(images) > most:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return real(self, images)

    monkeypatch.setattr(SmallCNN, "forward", forward)


def test_training_and_predicting_recover_from_too_little_memory(tmp_path, monkeypatch):
    data = samples.photos(tmp_path / "data", 60)
    with monkeypatch.context() as patch:
        limit_memory(patch, 12)
        run = vf.train(data, tmp_path / "run", SCRATCH)
        found = run.predict_frame(data).filter(like="p_")
    assert run.metrics["test"]["accuracy"] > 0.8
    np.testing.assert_allclose(found, run.predict_proba(data), atol=1e-5)


def test_with_no_memory_at_all_the_advice_leads_somewhere(tmp_path, monkeypatch, cli):
    data, flags = samples.photos(tmp_path / "data", 60), ["--model=cnn", "--epochs=2", "--out=run"]
    with monkeypatch.context() as patch:
        limit_memory(patch, 2)
        patch.setattr("viewfuse.learners.network.trainer.MIN_PART", 4)
        cli("train", data, *flags, error="out of memory.*images.size.*--overwrite")
    cli("train", data, *flags, "--set=images.size=8", "--overwrite")


def test_float16_trains_with_a_scaled_loss(tmp_path):
    settings = {"train.precision": "float16", "train.steps": 60, "model.width": 16}
    assert (
        vf.train(samples.npz(tmp_path), tmp_path / "r", settings).metrics["test"]["accuracy"] > 0.8
    )


def test_a_gpu_that_torch_has_no_kernels_for_is_passed_over(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 1)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda: torch.device("cuda"))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "compute_120"])
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 0))
    with pytest.warns(vf.InputWarning, match="no kernels"):
        assert runtime.pick_device(None).type == "cpu"
    with pytest.raises(vf.InputError, match="no kernels"):
        runtime.pick_device("cuda")
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda including_emulation: False)
    assert runtime.Runtime.on().precision == "float16"


def test_a_console_without_a_names_letters_does_not_stop_the_command(tmp_path, cli, monkeypatch):
    samples.write(
        tmp_path / "d.csv", "x,label\n" + "".join(f"{n},{'猫犬'[n % 2]}\n" for n in range(40))
    )
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(buffer := io.BytesIO(), "cp1252"))
    cli("inspect", "d.csv", "--set=data.keep=['x']")
    sys.stdout.flush()
    assert rb"\u732b" in buffer.getvalue()


def test_a_trackers_steps_never_go_back(tmp_path, cli, monkeypatch):
    steps = []
    monkeypatch.setattr(Accelerator, "log", lambda _, metrics, step: steps.append(step))
    cli("train", samples.npz(tmp_path, 600), "--out=run", "--epochs=5", "--tracker=tensorboard")
    assert len(steps) > 24 and all(a < b for a, b in pairwise(steps))


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot sync a folder")
def test_a_written_file_has_its_folder_synced(tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    storage.write(tmp_path / "file", "text")
    assert synced == [(tmp_path / "file").stat().st_ino, tmp_path.stat().st_ino]


@pytest.mark.slow
def test_meshes_are_drawn_with_nowhere_to_keep_compiled_code(tmp_path):
    code = "import numba.core.caching as c; c.CacheImpl._locator_classes = []; import viewfuse.cli"
    data = samples.meshes(tmp_path / "data", 3, [".off"])
    command = ["-c", f"{code}; viewfuse.cli.main()", "render", data, "--out", tmp_path / "out"]
    subprocess.run([sys.executable, *command], check=True)
    assert len(list((tmp_path / "out").rglob("*.png"))) == 36
