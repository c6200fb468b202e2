import re

import numpy as np
import pandas as pd
import pytest
import samples

from viewfuse import InputError
from viewfuse.loading.sources import read

CLEAN = """id,gene_a,gene_b,lipid_a,lipid_b,label
007,1.5,-2.25,1000,0.5,café
008,2.5,,2000,1.5,thé
009,3.5,4.75,3000,2.5,café
010,4.5,5.125,4000,3.5,thé
"""


def content(dataset):
    views = {
        name: column.values.fillna(-99).to_numpy().tolist()
        for name, column in dataset.views.items()
    }
    return views, list(dataset.labels), list(dataset.names)


SAVED_AS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "thousands": lambda text: re.sub(r"(\d)000", r'"\1,000"', text),
    "byte-order mark": lambda text: "\ufeff" + text,
    "Windows-1252": lambda text: text.encode("cp1252"),
    "Unicode text": lambda text: text.replace(",", "\t").encode("utf-16"),
    "true minus": lambda text: text.replace("-", "\u2212"),
    "totals": lambda text: text + "Total,12,7.625,10000,8,\nExported on Monday,,,,,\n",
    "headings": lambda text: ",Genes,,Lipids,,Outcome\n" + text,
    "comment": lambda text: "# exported, 2024, v1, by, me\n" + text,
    "two files end to end": lambda text: text.replace("009", text.split("\n")[0] + "\n009"),
    "spaces alone": lambda text: text.replace(",,", ",NA,").replace(",", " "),
    "pipes": lambda text: text.replace(",", "|"),
    "separator line": lambda text: "sep=;\n" + text.replace(",", ";"),
    "currency": lambda text: re.sub(r"(\d)000", r"$\g<1>000", text),
    "windows": lambda text: text.replace("\n", "\r\n"),
    "blank rows": lambda text: text.replace("\n", "\n\n,,,,,\n"),
    "title": lambda text: "Results, March\n\n" + text,
    "padded title": lambda text: "Results,,,,,\n,,,,,\n" + text,
    "upper case": lambda text: text[:38].upper() + text[38:],
    "spaces": lambda text: text.replace(",", " , "),
    "trailing separator": lambda text: text.replace("\n", ",\n"),
    "brackets": lambda text: text.replace("-2.25", "(2.25)"),
    "spelled gap": lambda text: text.replace(",,", ",N/A,"),
}


@pytest.mark.parametrize("how", SAVED_AS)
def test_a_table_as_people_save_it(tmp_path, how):
    clean = samples.prepared(samples.write(tmp_path / "clean.csv", CLEAN))
    assert list(clean.views) == ["gene", "lipid"] and clean.names[0] == "007"
    variant = samples.write(tmp_path / "Größe.CSV", SAVED_AS[how](CLEAN))
    assert content(samples.prepared(variant)) == content(clean)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.encode() + b"\x81\x8d", "data.encoding"),
        ("a;label\n950;x\n1.200;y\n", "data.decimal"),
        (CLEAN + "1,2,3,4,5,6,7,8\n", "same number of cells"),
        (CLEAN.replace("label", "drink"), "data.label"),
        ("a;label\n1,234;x\n2,345;y\n", "data.decimal"),
        ("a,label\n" + "".join(f"{n}.5,x\n" for n in range(9)) + "oops,y\n", "row 10 holds 'oops'"),
        ("a,b,label\n1.5,2,x,0\n2.5,3,y,0\n", "4 cells, and its header 3"),
        ("", "empty"),
    ],
)
def test_an_ambiguous_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"t.csv.*{cause}"):
        read(samples.write(tmp_path / "t.csv", text))


def test_tables_are_joined_by_id_and_may_lack_rows(tmp_path):
    folder = samples.table_folder(tmp_path)
    lipid = pd.read_csv(folder / "lipid.csv", index_col="id")
    lipid.drop("p7").to_csv(folder / "lipid.csv")
    dataset = read(folder)
    assert list(dataset.views) == ["gene", "lipid"]
    assert list(dataset.names[~dataset.views["lipid"].present]) == ["p7"]
    expected = lipid.drop("p7").reindex(dataset.names)
    np.testing.assert_array_equal(dataset.views["lipid"].values, expected)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("id,a,label\n1,0.5,x\n2,0.6,y\n", "id,b\n1,0.1\n1,0.2\n", "twice"),
        ("id,a,label\n1,0.5,x\n2,0.6,y\n", "id,b\ns1,0.1\ns2,0.2\n", "do not match"),
        ("a,label\n0.5,x\n0.6,y\n", "b,c\n0.1,1\n", "differ in length"),
        ("a,label\n0.5,x\n0.6,y\n", "b,label\n0.1,y\n0.2,x\n", "not aligned"),
    ],
)
def test_tables_are_never_misaligned_silently(tmp_path, first, second, cause):
    samples.write(tmp_path / "one.csv", first)
    samples.write(tmp_path / "two.csv", second)
    with pytest.raises(InputError, match=cause):
        read(tmp_path)


def test_no_label_or_id_leaks_in(tmp_path):
    (values, _), labels = samples.blobs(60)
    table = pd.DataFrame({"height": values[:, 0], "colour": ["red", "blue"] * 30, "kind": labels})
    table = table.assign(
        code=7 - labels, name=np.array(samples.CLASSES)[labels], patient_id=range(60)
    )
    table.assign(number=range(1, 61), note=[f"n{i}" for i in range(60)]).to_csv(tmp_path / "t.csv")
    dataset = samples.prepared(tmp_path / "t.csv", label="KIND")
    assert [list(column.values) for column in dataset.views.values()] == [["height", "colour"]]


def test_settings_regroup_the_columns(tmp_path):
    views, path = {"first": ["*_a"], "second": ["gene_b"]}, samples.write(tmp_path / "t.csv", CLEAN)
    dataset = samples.prepared(path, views=views, ignore=["lipid_b"])
    found = {name: list(column.values) for name, column in dataset.views.items()}
    assert found == {"first": ["gene_a", "lipid_a"], "second": ["gene_b"]}


def test_a_class_is_spelled_alike_in_every_file(tmp_path):
    samples.write(tmp_path / "train.csv", "a,label,label_name\n.5,1.0,x\n.6,TRUE,y\n.7,NA,z\n")
    samples.write(tmp_path / "test.csv", "a,label,label_name\n.4,1,x\n.3,true,y\n")
    assert list(samples.prepared(tmp_path).labels) == ["1", "True", "", "1", "True"]


def test_a_view_may_have_test_in_its_name_and_a_numeric_label(tmp_path):
    samples.write(
        tmp_path / "blood_test.csv", "id,a,diagnosis,b\n1,.5,0,1\n2,.6,1,2\n3,.2,1,5\n4,.1,1,0\n"
    )
    samples.write(tmp_path / "scan.csv", "id,c\n4,.3\n3,.5\n2,.6\n1,.7\n")
    dataset = read(tmp_path)
    assert (list(dataset.views), list(dataset.labels)) == (["blood_test", "scan"], list("0111"))
