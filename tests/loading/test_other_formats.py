"""Workbooks, Parquet, ARFF, AnnData and biologists' layouts give what plain CSV files do."""

import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
import samples
import scipy.sparse as sp

import viewfuse as vf

(GENES, LIPIDS), CODES = samples.blobs(60, (6, 4))
IDS = pd.Index([f"p{n}" for n in range(60)], name="sample")
GENE, LIPID = (
    pd.DataFrame(x, IDS).add_prefix(prefix).round(3) for x, prefix in ((GENES, "g"), (LIPIDS, "l"))
)
LABELS = pd.DataFrame({"label": np.array(samples.CLASSES)[CODES]}, IDS)
WIDE = GENE.assign(site=list("abcd") * 15, label=LABELS["label"])
ABOUT_GENES = pd.DataFrame({"gene": GENE.columns, "Label": list("uvwxyz"), "length": range(6)})


def assert_holds(dataset, **views):
    assert list(dataset.views) == list(views)
    assert list(dataset.labels) == list(LABELS["label"])
    for name, expected in views.items():
        assert dataset.views[name].titles == list(expected)
        assert dataset.views[name].values.to_numpy().tolist() == expected.to_numpy().tolist()


def arff(table, path):
    types = [f"g{n} numeric" for n in range(6)] + ["site {a,b,c,d}", "kind {ant,bee,cat}"]
    lines = ["@relation r", *(f"@attribute {x}" for x in types), "@data"]
    samples.write(path, "\n".join(lines) + "\n" + table.to_csv(header=False, index=False))


WRITERS = {
    "t.xlsx": lambda table, path: table.to_excel(path, startrow=2, startcol=1),
    "t.ods": lambda table, path: table.to_excel(path, engine="odf"),
    "t.parquet": lambda table, path: table.astype({"site": "category"}).to_parquet(path),
    "t.csv.gz": lambda table, path: table.to_csv(path, sep=";", decimal=","),
    "t.arff": arff,
}


@pytest.mark.parametrize("name", WRITERS)
def test_one_table_in_any_format(tmp_path, name):
    WRITERS[name](WIDE, tmp_path / name)
    assert_holds(samples.prepared(tmp_path / name), features=WIDE.drop(columns="label"))


@pytest.mark.parametrize("name", [*WRITERS, "t.h5ad", "t.h5mu"])
def test_a_damaged_file_is_named(tmp_path, name):
    with pytest.raises(vf.InputError, match=f"{name}: cannot be read"):
        samples.prepared(samples.write(tmp_path / name, b"PK\3\4 and then nonsense"))


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("viewfuse.errors.find_spec", lambda name: None)
    with pytest.raises(vf.InputError, match="pip install pyarrow"):
        samples.prepared(samples.write(tmp_path / "t.parquet", ""))


def test_a_view_for_each_sheet_but_one_that_describes_features(tmp_path):
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name, table in {"Gene": GENE, "Lipid": LIPID.iloc[::-1].T, "Patients": LABELS}.items():
            table.to_excel(book, sheet_name=name)
        ABOUT_GENES.to_excel(book, sheet_name="About", index=False)
    dataset = samples.prepared(tmp_path / "book.xlsx")
    assert_holds(dataset, gene=GENE, lipid=LIPID)
    assert any("[About], as it describes features" in note for note in dataset.notes)
    run = vf.train(tmp_path / "book.xlsx", tmp_path / "run")
    np.testing.assert_allclose(
        run.predict_proba(tmp_path / "book.xlsx"),
        run.predict_proba({"gene": GENE, "lipid": LIPID}),
        atol=1e-5,
    )


def test_features_in_rows(tmp_path):
    for name, table in {"gene": GENE.T, "lipid": LIPID.iloc[::-1].T, "clinic": LABELS}.items():
        samples.write(tmp_path / f"data/{name}.csv", table.to_csv())
    assert_holds(samples.prepared(tmp_path / "data"), gene=GENE, lipid=LIPID)
    run = vf.train(tmp_path / "data", tmp_path / "run")
    one = samples.write(tmp_path / "new/gene.csv", GENE.iloc[[4]].T.to_csv())
    assert run.predict_frame(one)["label"].to_dict() == {"p4": "bee"}
    lone = samples.write(tmp_path / "t.csv", GENE.join(LABELS).T.to_csv())
    assert_holds(samples.prepared(lone), features=GENE)


def test_mogonets_layout(tmp_path):
    for name, table in {"1": GENE, "2": LIPID, "labels": pd.DataFrame(CODES)}.items():
        for part, rows in (("tr", table[:40]), ("te", table[40:])):
            np.savetxt(tmp_path / f"{name}_{part}.csv", rows, delimiter=",")
        if name != "labels":
            samples.write(tmp_path / f"{name}_featname.csv", "\n".join(table.columns))
    dataset = samples.prepared(tmp_path)
    assert [data.titles for data in dataset.views.values()] == [list(GENE), list(LIPID)]
    assert list(dataset.test_rows) == list(range(40, 60)) and list(dataset.labels) == list(
        "012" * 20
    )


def test_a_split_that_lacks_a_view(tmp_path):
    for name, table in {"gene": GENE, "lipid": LIPID, "labels": LABELS}.items():
        samples.write(tmp_path / f"data/train/{name}.csv", table[:45].to_csv())
        if name != "lipid":
            samples.write(tmp_path / f"data/test/{name}.csv", table[45:].to_csv())
    run = vf.train(tmp_path / "data", tmp_path / "run")
    assert run.views == ["gene", "lipid"] and run.metrics["test"]["accuracy"] > 0.9


def test_anndata_keeps_names_and_sparsity_and_leaves_derived_columns_out(tmp_path):
    obs = LABELS.assign(cluster=np.where(np.arange(60) % 9, CODES, 3))
    cells = anndata.AnnData(sp.csr_matrix(GENE), obs, pd.DataFrame(index=GENE.columns))
    cells.write_h5ad(tmp_path / "a.h5ad")
    cells[:, ::-1].copy().write_h5ad(tmp_path / "reversed.h5ad")
    cells[:, 1:].copy().write_h5ad(tmp_path / "short.h5ad")
    (data,) = samples.prepared(tmp_path / "a.h5ad").views.values()
    assert sp.issparse(data.values) and data.feature_names == list(GENE)
    assert list(samples.prepared(tmp_path / "a.h5ad", keep=["cluster"]).views) == ["X", "obs"]
    run = vf.train(tmp_path / "a.h5ad", tmp_path / "run")
    found, expected = (run.predict_proba(tmp_path / f"{name}.h5ad") for name in ("reversed", "a"))
    np.testing.assert_array_equal(found, expected)
    with pytest.raises(vf.InputError, match="lacks the training features g0"):
        run.predict(tmp_path / "short.h5ad")


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_mudata_is_joined_on_its_samples(tmp_path):
    gene, lipid = anndata.AnnData(GENE), anndata.AnnData(LIPID.iloc[:9:-1])
    gene.obs, lipid.X = LABELS, sp.csr_matrix(lipid.X)
    mudata.MuData({"gene": gene, "lipid": lipid}).write_h5mu(tmp_path / "m.h5mu")
    dataset = samples.prepared(tmp_path / "m.h5mu")
    order = pd.Index(dataset.names).get_indexer(IDS)
    assert list(dataset.labels[order]) == list(LABELS["label"])
    assert list(dataset.views["lipid"].present[order]) == [False] * 10 + [True] * 50
    np.testing.assert_allclose(dataset.views["lipid"].values[order[10:]].toarray(), LIPID[10:])


def test_data_frames_are_read_as_tables_are():
    assert_holds(samples.prepared(WIDE), features=WIDE.drop(columns="label"))
    frames = {"gene": GENE, "lipid": LIPID.iloc[::-1], "clinic": LABELS}
    assert_holds(samples.prepared(frames), gene=GENE, lipid=LIPID)


@pytest.mark.parametrize("has_table", [True, False])
def test_files_named_by_object_and_side(tmp_path, has_table):
    rng = np.random.default_rng(0)
    for house, side in ((n, s) for n in range(1, 13) for s in ("front", "living_room")):
        folder = tmp_path / ("" if has_table else samples.CLASSES[house % 3])
        samples.save(samples.photo(rng, house), folder / f"{house}_{side}.jpg")
    if has_table:
        rows = [f"{n},{n % 5},{samples.CLASSES[n % 3]}" for n in range(12, 0, -1)]
        samples.write(tmp_path / "houses.csv", "\n".join(["id,rooms,label", *rows]))
    dataset = samples.prepared(tmp_path)
    assert list(dataset.views)[:2] == ["front", "living_room"] and len(dataset) == 12
    houses = [int(path.stem.partition("_")[0]) for path in dataset.views["front"].values]
    assert list(dataset.labels) == [samples.CLASSES[house % 3] for house in houses]


def test_row_numbers_that_do_not_match_the_files_are_refused(tmp_path):
    for house in range(1, 13):
        samples.save(samples.photo(np.random.default_rng(house), house), tmp_path / f"{house}.jpg")
    pd.DataFrame({"label": list("ab") * 6}).to_csv(tmp_path / "houses.csv")
    with pytest.raises(vf.InputError, match="row numbers"):
        samples.prepared(tmp_path)


def test_an_untitled_column_of_names_may_list_a_file_that_is_gone(tmp_path):
    for house in range(11):
        samples.save(samples.photo(np.random.default_rng(house), house), tmp_path / f"h{house}.jpg")
    labels = pd.DataFrame({"label": list("ab") * 6}, [f"h{house}" for house in range(12)])
    labels.to_csv(tmp_path / "houses.csv")
    assert list(samples.prepared(tmp_path).labels) == list(labels["label"][:11])


def test_merged_cells_a_codebook_and_a_sheet_of_notes(tmp_path):
    patients = pd.MultiIndex.from_arrays([np.arange(60) // 5, IDS], names=["patient", "sample"])
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        WIDE.set_axis(patients).to_excel(book, sheet_name="Data", startrow=1, startcol=1)
        codebook = pd.DataFrame({"Variable": ["sample", *WIDE], "Meaning": list("abcdefghi")})
        codebook.to_excel(book, sheet_name="Codebook", index=False)
        pd.Series(["Made in May", "Ask Jo"], name="Notes").to_excel(
            book, sheet_name="N", index=False
        )
    dataset = samples.prepared(tmp_path / "book.xlsx")
    assert_holds(dataset, features=WIDE.drop(columns="label"))
    assert list(dataset.groups) == [str(n // 5) for n in range(60)]


def test_columns_that_annotate_features_are_no_samples(tmp_path):
    about = pd.DataFrame({"desc": list("uvwxyz"), "Entrez_Gene_Id": range(6)}, GENE.columns)
    samples.write(tmp_path / "data/gene.csv", about.join(GENE.T).to_csv(index_label="gene"))
    samples.write(tmp_path / "data/clinic.csv", LABELS.to_csv())
    assert_holds(samples.prepared(tmp_path / "data"), gene=GENE)
    run = vf.train(tmp_path / "data", tmp_path / "run")
    for path in ("data", "data/gene.csv"):
        assert list(run.predict_frame(tmp_path / path).index) == list(IDS)
