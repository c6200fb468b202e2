"""Interruptions, full disks, divergence and rival commands lose nothing."""

import errno
import os
import signal
import stat
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import samples
from filelock import FileLock

import viewfuse as vf
from viewfuse import storage

OFTEN = {"train.checkpoint_seconds": 0, "model.width": 32}


def weights(run):
    return (run / "weights.safetensors").read_bytes()


def fail_at(monkeypatch, number, error):
    """Make the `number`th write fail, once its partial file is on disk."""
    real, calls = storage.os.fsync, iter(range(1, 10**6))

    def fsync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(calls) == number:
            raise error
        real(descriptor)

    monkeypatch.setattr(storage.os, "fsync", fsync)


@pytest.mark.parametrize(
    ("make", "settings"),
    [
        (lambda root: samples.npz(root, 600), {"train.steps": 30}),
        (samples.rgbd, {"train.steps": 14, "model.name": "cnn", "images.size": 16}),
    ],
)
def test_any_interruption_resumes_to_the_same_weights(tmp_path, monkeypatch, make, settings):
    (tmp_path / "data").mkdir()
    data, settings, out = make(tmp_path / "data"), OFTEN | settings, tmp_path / "broken"
    vf.train(data, tmp_path / "whole", settings)
    for number in (1, 2, *range(6, 60)):
        with monkeypatch.context() as patch:
            fail_at(patch, number, KeyboardInterrupt)
            try:
                vf.train(data, out, settings, resume=True)
                break
            except KeyboardInterrupt:
                assert (out / "progress").exists()
    assert weights(out) == weights(tmp_path / "whole")
    assert not (out / "progress").exists()


@pytest.mark.parametrize("name", ["weights.safetensors", "metrics.json", "report.html", "run.json"])
def test_an_overwrite_stopped_between_its_renames_resumes(tmp_path, monkeypatch, name):
    data, out, settings = samples.npz(tmp_path), tmp_path / "run", {"train.steps": 5, "seed": 1}
    vf.train(data, out, {"train.steps": 5})
    real = Path.replace

    def rename(partial, target):
        if target == out / name:
            raise KeyboardInterrupt
        return real(partial, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", rename)
        vf.train(data, out, settings, overwrite=True)
    with pytest.raises(vf.InputError, match="resume=True"):  # never a mix of the two runs
        vf.load(out)
    vf.train(data, out, settings, resume=True)
    vf.train(data, tmp_path / "whole", settings)
    assert weights(out) == weights(tmp_path / "whole")


@pytest.mark.slow
def test_twenty_kills_at_random_moments(tmp_path):
    data, rng = samples.npz(tmp_path, 600), np.random.default_rng(0)
    command = [sys.executable, "-m", "viewfuse", "train", data, "--resume", "--set"]
    command += [
        "train.checkpoint_seconds=0",
        "--set",
        "train.steps=2000",
        "--set",
        "model.width=32",
    ]
    subprocess.run([*command, "--out", tmp_path / "whole"], check=True, capture_output=True)

    def newest():
        with suppress(FileNotFoundError):
            return (tmp_path / "broken/progress").stat().st_mtime_ns

    # A shell's background job ignores SIGINT, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for kill in range(20):
        process = subprocess.Popen(
            [*command, "--out", tmp_path / "broken"], stderr=subprocess.PIPE, text=True
        )
        with process:
            before = newest()
            while newest() == before:  # so that each process gets some work done
                assert process.poll() is None
                time.sleep(0.01)
            time.sleep(rng.uniform(0, 0.15))
            process.send_signal([signal.SIGKILL, signal.SIGTERM, signal.SIGINT][kill % 3])
            assert "Traceback" not in process.stderr.read()
        assert process.returncode != 0
    subprocess.run([*command, "--out", tmp_path / "broken"], check=True, capture_output=True)
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")


def test_a_full_disk_keeps_the_checkpoint_and_other_requests_are_refused(
    tmp_path, monkeypatch, cli
):
    data = samples.npz(tmp_path)
    command = ["train", data, "--out", "run", "--epochs", 20, "--set", "train.checkpoint_seconds=0"]
    fail_at(monkeypatch, 6, OSError(errno.ENOSPC, "No space left on device"))
    cli(*command, error="pt: No space left")
    assert [path.suffix for path in (tmp_path / "run/progress").glob("*model*")] == [".pt"]
    cli(*command, error="--resume")
    cli(*command, "--resume", "--seed", 4, error="seed was 0 and is now 4")
    samples.npz(tmp_path, 93)
    cli(*command, "--resume", error="the data's view a")
    samples.npz(tmp_path)
    cli(*command, "--resume")


def test_a_failed_overwrite_leaves_the_old_run(tmp_path, monkeypatch):
    data, out = samples.npz(tmp_path), tmp_path / "run"
    before = vf.train(data, out, {"train.steps": 5}).predict_proba(data)
    for number in range(1, 30):
        with monkeypatch.context() as patch:
            fail_at(patch, number, OSError(errno.ENOSPC, "No space left on device"))
            try:
                after = vf.train(data, out, {"train.steps": 5, "seed": 1}, overwrite=True)
                break
            except OSError:
                np.testing.assert_array_equal(vf.load(out).predict_proba(data), before)
    assert not np.array_equal(after.predict_proba(data), before)


def test_divergence_is_a_clear_error(tmp_path, cli):
    rate = ["--set", "train.learning_rate=1e30", "--set", "train.optimizer=sgd"]
    cli("train", samples.npz(tmp_path), "--out", "run", *rate, error="diverged.*learning_rate")


def test_two_commands_cannot_write_one_run(tmp_path, cli):
    with FileLock(samples.write(tmp_path / "run/.lock", "")):
        cli("train", samples.npz(tmp_path), "--out", "run", error="another command")
