import csv
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import samples

QUICK = [f"--set={key}={value}" for key, value in samples.QUICK.items()]


def test_bad_input_gets_one_clear_error(tmp_path, cli):
    (a, b), y = samples.blobs(30)
    np.savez(tmp_path / "uneven.npz", a=a, b=b[:20], y=y)
    np.savez(tmp_path / "single.npz", a=a, y=0 * y)
    samples.write(tmp_path / "broken.mat", "not MATLAB" * 30)
    samples.write(tmp_path / "typo.toml", "[train]\nepoch = 3")
    data = samples.npz(tmp_path)
    for args, error in [
        (["nowhere"], "nowhere: there is no such file"),
        (["broken.mat"], "broken.mat: cannot be read"),
        (["uneven.npz"], "uneven.npz.*a has 30, b has 20"),
        (["single.npz"], "single.npz: has only one class"),
        ([data, "--config", "typo.toml"], "typo.toml: setting train.epoch"),
        ([data, "--epochs", 0], "train.epochs"),
        ([data, "--device", "abacus"], "no device abacus"),
        ([data, "--model", "lenet"], "images only"),
        ([data, "--set", "regularizers.corrreg.layer=fusoin"], "nearest: fusion"),
        ([data, "--tracker", "abacus"], "tracker abacus"),
    ]:
        cli("train", *args, "--out", "run", error=error)
    cli("predict", "run", data, "--out", "p.csv", error="not a finished run")
    cli("train", data, "--out", "run", *QUICK)


def test_nothing_is_overwritten_unasked(tmp_path, cli):
    data = samples.npz(tmp_path)
    cli("train", data, "--out", ".", "--overwrite", error="holds other files")
    cli("train", data, "--out", "run", *QUICK)
    cli("train", data, "--out", "run", error="--overwrite")
    cli("predict", "run", data, "--out", data, error="inputs")
    cli("export", "run", "--out", data, error="--overwrite")
    for _ in range(2):
        cli("predict", "run", data, "--out", "p.csv")


def test_a_corrupt_file_is_named_before_training_or_skipped_aloud(tmp_path, cli):
    victim = samples.photos(tmp_path / "data") / "bee/img4.png"
    victim.write_bytes(victim.read_bytes()[:200])
    assert "img4.png" in cli("inspect", "data", error="cannot be read").out
    cli("train", "data", "--out", "run", error="img4.png.*--skip-unreadable")
    assert not (tmp_path / "run").exists()
    said = cli("train", "data", "--out", "run", "--model", "cnn", "--skip-unreadable", *QUICK).err
    assert "Skipped 1 unreadable samples: bee/img4.png" in said
    cli("predict", "run", "data", "--out", "p.csv", error="img4.png")
    assert not (tmp_path / "p.csv").exists()


def test_inspect_finds_duplicates_across_splits(tmp_path, cli):
    samples.photos(tmp_path / "data/train", 9)
    samples.photos(tmp_path / "data/test", 2)
    assert "2 samples are copies of held-out ones" in cli("inspect", "data").out
    assert (tmp_path / "viewfuse-contact-sheet.png").exists()
    cli("inspect", "data")


def test_offline_names_the_choices(tmp_path, cli, monkeypatch):
    monkeypatch.setattr(
        "timm.create_model", lambda *_, **__: (_ for _ in ()).throw(ConnectionError("offline"))
    )
    cli(
        "train",
        samples.photos(tmp_path / "data"),
        "--out",
        "run",
        error="--model cnn.*model.weights",
    )


def test_names_stay_text(tmp_path, cli):
    (values, _), labels = samples.blobs(60)
    names = ["=1+1", "<script>alert(1)</script>", "../../x|y"]
    table = pd.DataFrame(values).add_prefix("f").assign(label=np.array(names)[labels])
    table.assign(id=[f"@{n}" for n in range(59)] + ["-7"]).to_csv(tmp_path / "t.csv", index=False)
    cli("train", "t.csv", "--out", "run", *QUICK)
    cli("predict", "run", "t.csv", "--out", "p.csv")
    rows = list(csv.DictReader((tmp_path / "p.csv").read_text().splitlines()))
    assert {row["label"] for row in rows} == {"'=1+1", *names[1:]}
    assert (rows[0]["id"], rows[-1]["id"]) == ("'@0", "-7")
    page = (tmp_path / "run/report.html").read_text()
    assert "&lt;script&gt;" in page and "<script" not in page and "http://" not in page


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        ("import viewfuse.cli", set()),
        ("import viewfuse.workflows.render", set()),
        ("import viewfuse; viewfuse.attach", {"torch"}),
    ],
)
def test_heavy_imports_wait(code, allowed):
    listing = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = set(subprocess.check_output(listing, text=True).split())
    assert loaded & {"torch", "pandas", "sklearn", "timm", "pydantic", "scipy"} == allowed


@pytest.mark.slow
def test_demo(cli):
    printed = cli("demo", "--out", "run").out
    assert float(re.search(r"Test accuracy ([\d.]+)%", printed)[1]) > 95
