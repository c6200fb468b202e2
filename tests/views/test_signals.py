"""Series and sound as views."""

import numpy as np
import pandas as pd
import pytest
import samples
import soundfile
import torch

import viewfuse as vf
from viewfuse.loading import ReadRequest
from viewfuse.loading.series_folder import read_series_folder
from viewfuse.models.rocket import KERNELS, RandomConvolutions


def waves(count, lengths=(60, 61), seed=0):
    """The class is a frequency in the second of two channels, at any phase."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 3
    series = [rng.normal(0, 0.3, (2, rng.integers(*lengths))) for _ in labels]
    for sample, label in zip(series, labels, strict=True):
        sample[1] += np.sin(0.3 * (label + 1) * np.arange(sample.shape[1]) + 7 * rng.random())
    return series, labels


@pytest.mark.parametrize("axes", [(0, 1, 2), (0, 2, 1)], ids=["time last", "time first"])
def test_an_array_of_series_is_learned_and_its_axes_are_said(axes):
    (x, y), (new, truth) = ((np.transpose(s, axes), y) for s, y in (waves(30), waves(30, seed=1)))
    with pytest.warns(vf.InputWarning, match="2 channels, up to 60 steps"):
        assert vf.MultiViewClassifier(0).fit(x, y).score(new, truth) > 0.95


@pytest.mark.parametrize("lengths", [(40, 90), (3000, 4000)], ids=["short", "long"])
def test_series_of_unequal_lengths(lengths):
    model = vf.MultiViewClassifier(0).fit([waves(30, lengths)[0]], waves(30)[1])
    new, truth = waves(30, lengths, seed=1)
    assert model.score([new], truth) > 0.9
    np.testing.assert_allclose(
        model.predict_proba([new[:1]]), model.predict_proba([new])[:1], atol=1e-6
    )


def test_random_convolutions_ignore_padding_and_follow_their_definition():
    series = torch.randn(5, 2, 40)
    padded = torch.nn.functional.pad(series, (0, 10), value=torch.nan)
    encoder = RandomConvolutions(2, 50)
    encoder.fit(lambda: iter([padded]))
    torch.testing.assert_close(encoder(padded), encoder(series), atol=1e-4, rtol=0)
    kernel = encoder.kernels[0, 7].numpy()
    response = sum(np.correlate(series[0, c].numpy(), kernel[c], "same") for c in range(2))
    largest, share = encoder(padded)[0, [5 + 7, 5 + KERNELS + 7]]
    assert largest == pytest.approx(response.max(), abs=1e-4)
    assert share == pytest.approx((response > encoder.thresholds[0, 7].item()).mean(), abs=0.1)


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_a_file_for_each_sample(tmp_path, suffix):
    series, labels = waves(45, (40, 90))
    paths = [
        tmp_path / "data" / samples.CLASSES[y] / f"run{n}{suffix}" for n, y in enumerate(labels)
    ]
    for path, sample in zip(paths, series, strict=True):
        table = pd.DataFrame(sample.T, columns=["x", "y"]).rename_axis("time")
        samples.write(path, table.to_csv())
        if suffix == ".npy":
            np.save(path, sample)
    manifest = pd.DataFrame({"sensor": list(map(str, paths)), "label": labels})
    assert vf.train(manifest, tmp_path / "listed").metrics["test"]["accuracy"] > 0.85
    run = vf.train(tmp_path / "data", tmp_path / "run")
    assert run.views == ["series"] and run.metrics["test"]["accuracy"] > 0.85
    assert run.predict(paths[1]).tolist() == ["bee"] and set(run.predict(paths[2].parent)) == {
        "cat"
    }


def test_sound_is_read_alike_in_any_format_rate_and_number_of_channels(tmp_path):
    run = vf.train(samples.sounds(tmp_path / "data"), tmp_path / "run")
    assert run.views == ["sound"] and run.metrics["test"]["accuracy"] == 1
    rng = np.random.default_rng(1)
    for suffix, rate, channels in [(".flac", 44_100, 2), (".ogg", 16_000, 1), (".mp3", 48_000, 2)]:
        for label, name in enumerate(samples.CLASSES):
            clip = np.column_stack([samples.tone(rng, label, rate)] * channels)
            soundfile.write(tmp_path / f"new{suffix}", clip, rate)
            assert run.predict(tmp_path / f"new{suffix}").tolist() == [name]


@pytest.mark.parametrize("content", [b"", b"RIFF\0\0\0\0WAVEjunk", b"not sound"])
def test_a_damaged_sound_file_is_named(tmp_path, content):
    samples.write(samples.sounds(tmp_path / "data", 9) / "ant/bad.wav", content)
    with pytest.raises(vf.InputError, match=r"bad\.wav: cannot be read as sound"):
        samples.prepared(tmp_path / "data")
    assert len(samples.prepared(tmp_path / "data", skip_unreadable=True)) == 9


def test_a_sound_file_past_the_limit_is_refused(tmp_path):
    soundfile.write(samples.sounds(tmp_path / "data", 9) / "ant/long.wav", np.zeros(4000), 1)
    with pytest.raises(vf.InputError, match=r"long\.wav: is over the limits"):
        samples.prepared(tmp_path / "data")


def test_a_sound_file_that_is_cut_short_is_named(tmp_path):
    path = samples.sounds(tmp_path / "data", 9) / "ant/ant_a_0.wav"
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(vf.InputError, match=r"ant_a_0\.wav.*ends far earlier"):
        samples.prepared(tmp_path / "data")


def test_clocks_and_constants_are_no_channels(tmp_path):
    rng = np.random.default_rng(0)
    for n in range(12):
        columns = {"t_ms": 100 * n + np.arange(30), "subject": f"s{n}", "activity": n // 6}
        table = pd.DataFrame(rng.normal(size=(30, 2)), columns=["x", "y"]).assign(**columns)
        samples.write(tmp_path / f"data/{'ab'[n // 6]}/{n}.csv", table.to_csv(index=False))
    with pytest.warns(vf.InputWarning, match="series of x, y. Left out.*t_ms, subject, activity"):
        assert vf.train(tmp_path / "data", tmp_path / "run").classifier.views[0].channels == 2


def test_tables_in_folders_by_year_are_no_series(tmp_path):
    for n in range(12):
        (x, _), labels = samples.blobs(30, seed=n)
        table = pd.DataFrame(x).add_prefix("x").assign(y=labels)
        samples.write(tmp_path / f"{2023 + n // 6}/m{n}.csv", table.to_csv(index=False))
    assert read_series_folder(tmp_path, sorted(tmp_path.rglob("*.csv")), ReadRequest()) is None


def test_the_estimator_takes_a_plain_list_of_series():
    (series, labels), (new, truth) = waves(30, (40, 90)), waves(30, (40, 90), seed=1)
    model = vf.MultiViewClassifier(0).fit(series, labels)
    assert model.score(new, truth) > 0.9
    np.testing.assert_array_equal(model.predict([x.tolist() for x in new]), model.predict(new))
