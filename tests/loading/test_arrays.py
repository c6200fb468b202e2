import pickle
import zipfile

import h5py
import numpy as np
import pytest
import samples
import scipy.sparse as sp
from scipy.io import savemat

from viewfuse import InputError
from viewfuse.loading import ReadRequest
from viewfuse.loading.sources import read
from viewfuse.settings import DataSettings, Settings
from viewfuse.workflows.prepare import checked

(A, B), Y = samples.blobs(12)


def cell(*items, shape=(1, -1)):
    result = np.empty(len(items), dtype=object)
    for place, item in enumerate(items):
        result[place] = item
    return result.reshape(shape)


def assert_clean(dataset):
    views = [column.values for column in dataset.views.values()]
    for found, expected in zip(views, (A, B), strict=True):
        np.testing.assert_allclose(found.toarray() if sp.issparse(found) else found, expected)
    assert dataset.targets(dataset.classes).tolist() == Y.tolist()


@pytest.mark.parametrize(
    "content",
    [
        {"X": cell(A, B), "Y": Y[:, None] + 1},
        {"X": cell(A.T, B.T), "gt": Y},
        {"X1": A, "X2": B, "Y": Y[None]},
        {"X": cell(sp.csc_array(A.T), sp.csc_array(B.T)), "gt": Y},
        {"bbc": sp.csc_array(A), "guardian": B.T, "truth": Y},
        {"data": cell(A, B, shape=(-1, 1)), "truelabel": cell(Y, Y)},
        {"fea": cell(A, B), "gnd": np.eye(3)[Y], "k": 3},
        {"x1_train": A[:8], "x2_train": B[:8], "gt_train": Y[:8]}
        | {"x1_test": A[8:], "x2_test": B[8:], "gt_test": Y[8:]},
    ],
)
def test_matlab_conventions(tmp_path, content):
    savemat(tmp_path / "data.mat", content)
    assert_clean(read((tmp_path / "data.mat").rename(tmp_path / "DATA.MAT")))


def test_version_7_3_with_a_sparse_view_in_a_cell(tmp_path):
    path, double, sparse = tmp_path / "data.mat", np.bytes_("double"), sp.csc_array(B)
    with h5py.File(path, "w", userblock_size=512) as file:
        dense, group = file.create_dataset("#refs#/a", data=A.T), file.create_group("#refs#/b")
        group["data"], group["ir"], group["jc"] = sparse.data, sparse.indices, sparse.indptr
        group.attrs["MATLAB_sparse"] = np.uint64(len(B))
        file.create_dataset("X", data=[[dense.ref], [group.ref]], dtype=h5py.ref_dtype)
        file["Y"] = Y[None].astype(float)
        file["X"].attrs["MATLAB_class"] = np.bytes_("cell")
        for item in (dense, group, file["Y"]):
            item.attrs["MATLAB_class"] = double
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    assert_clean(read(path))


def test_a_square_matrix_asks_which_way_it_lies(tmp_path):
    square = np.arange(144.0).reshape(12, 12)
    savemat(tmp_path / "data.mat", {"X": square, "Y": Y})
    with pytest.raises(InputError, match="samples_in"):
        read(tmp_path / "data.mat")
    dataset = read(tmp_path / "data.mat", ReadRequest(DataSettings(samples_in="columns")))
    np.testing.assert_array_equal(dataset.views["X"].values, square.T)


def test_ids_groups_and_copies_of_the_label_are_no_views(tmp_path):
    np.savez(tmp_path / "d.npz", a=A, b=B, y=Y, again=Y, id=np.arange(12), group=Y)
    assert_clean(checked(read(tmp_path / "d.npz"), Settings()))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_pickles_are_never_run(tmp_path):
    trap = Trap(tmp_path / "ran")
    np.savez(tmp_path / "d.npz", a=np.array([trap] * 12), y=Y)
    samples.write(samples.cifar(tmp_path / "c", binary=False) / "test_batch", pickle.dumps(trap))
    for path in ("d.npz", "c"):
        with pytest.raises(InputError, match="cannot be read"):
            read(tmp_path / path)
    assert not trap.path.exists()


def test_a_header_that_claims_too_much_is_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive, archive.open("a.npy", "w") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**6)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match=r"d\.npz"):
        read(tmp_path / "d.npz")
