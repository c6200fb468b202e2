"""Free text as a view."""

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import samples
import torch
from sklearn.feature_extraction.text import CountVectorizer

import viewfuse as vf
from viewfuse.formats.words import terms, words
from viewfuse.runs.export import export_onnx

SCRIPTS = {
    "latin": ("lovely", "awful", "the coat came in a box on time".split(), " "),
    "cyrillic": ("отлично", "ужасно", "пальто пришло в коробке вовремя вчера".split(), " "),
    "devanagari": ("अच्छा", "बुरा", "यह कोट कल डिब्बे में आया था".split(), " "),
    "han": ("很好", "太差", list("这件外套昨天装在盒子里送到"), ""),
}


def reviews(count, script="latin", seed=0):
    good, bad, filler, space = SCRIPTS[script]
    rng, labels = np.random.default_rng(seed), np.arange(count) % 2
    parts = [[*rng.choice(filler, 7), [bad, good][label]] for label in labels]
    return [space.join(rng.permutation(part)) for part in parts], labels


@pytest.mark.parametrize("script", SCRIPTS)
def test_text_in_any_script_is_learned(script):
    model = vf.MultiViewClassifier(0).fit(*reviews(80, script))
    assert [view.kind for view in model.run_.classifier.views] == ["text"]
    assert model.score(*reviews(40, script, seed=1)) > 0.95


def test_words_keep_their_marks_and_signs():
    assert words("Don\u2019t, CAFÉ! अच्छा 很好 👍") == [
        "don't",
        "café",
        "!",
        "अच्छा",
        "很",
        "好",
        "👍",
    ]


def test_a_raw_batch_counts_terms_as_scikit_learn_does():
    texts, labels = reviews(40)
    run = vf.MultiViewClassifier(0).fit({"note": texts}, labels).run_
    counter = CountVectorizer(analyzer=terms, vocabulary=run.classifier.views[0].vocabulary)
    np.testing.assert_array_equal(run.inputs(texts)["note"], counter.transform(texts).toarray())


def test_a_word_of_one_sample_is_not_stored(tmp_path):
    texts, labels = reviews(40)
    vf.MultiViewClassifier(0).fit(["signed Rumpel " + texts[0], *texts[1:]], labels).save(tmp_path)
    assert "lovely" in (saved := (tmp_path / "run.json").read_text()) and "rumpel" not in saved


def test_a_short_new_text_is_still_text_and_an_empty_one_is_missing(tmp_path):
    texts, labels = reviews(80)
    table = pd.DataFrame({"Review": texts, "size": np.arange(80) % 7, "label": labels})
    run = vf.train(table, tmp_path / "run")
    new = samples.write(tmp_path / "new.csv", "size,REVIEW\n1,lovely\n1,awful\n1,\n1,12\n")
    logits = run.predictions(new).logits
    assert logits[:2].argmax(1).tolist() == [1, 0]
    torch.testing.assert_close(logits[2], logits[3])
    assert run.predict({"review": ["lovely", "awful"]}).tolist() == [1, 0]
    assert "garbled" in run.metrics["robustness"]["damaged"]


def test_names_and_categories_are_not_free_text():
    rng, labels = np.random.default_rng(0), np.arange(200) % 2
    table = pd.DataFrame(
        {
            "who": [f"Ann Lee{n}" for n in rng.permutation(200)],
            "answer": rng.choice([f"agree with part {c} of it" for c in "abcdefghijkl"], 200),
            "label": labels,
        }
    )
    dataset = samples.prepared(table)
    assert {name: data.titles for name, data in dataset.views.items()} == {"features": ["answer"]}


def test_a_repeated_text_with_random_labels_scores_at_chance(tmp_path):
    rng = np.random.default_rng(0)
    vocabulary = ["".join(rng.choice(list("abcdefgh"), 5)) for _ in range(300)]
    texts = [" ".join(rng.choice(vocabulary, 12)) for _ in range(150)]
    table = pd.DataFrame({"note": texts, "label": rng.integers(2, size=150)})
    table = pd.concat([table] * 4, ignore_index=True).assign(x=rng.normal(size=600))
    assert vf.train(table, tmp_path / "run").metrics["test"]["accuracy"] < 0.7


@pytest.mark.pretrained
def test_a_sentence_encoder_knows_words_that_training_lacked(tmp_path):
    texts, labels = reviews(80)
    table = pd.DataFrame({"review": texts, "label": labels})
    vf.train(table, tmp_path / "run", {"text.encoder": "sentence-transformers/all-MiniLM-L6-v2"})
    run, new = vf.load(tmp_path / "run", "cpu"), ["a wonderful, beautiful thing", "terrible", None]
    assert run.views == ["review", "review meaning"] and run.predict(new)[:2].tolist() == [1, 0]
    export_onnx(run, tmp_path / "model.onnx")
    exported = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, run.inputs(new))[0]
    np.testing.assert_allclose(exported, run.predict_proba(new), atol=1e-4)
