"""`--download`, through torchvision, from a server on this machine."""

import hashlib
import tarfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
import samples
from torchvision import datasets

SHORT = ["--arm=plain", "--reduce=seeds=1,samples=6", "--set=train.steps=2"]


def md5(path):
    return hashlib.md5(path.read_bytes()).hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """The served folder, with torchvision's addresses and sums turned to its small files."""
    root = tmp_path / "site"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)
    )
    address = f"http://127.0.0.1:{server.server_port}/"
    for kind in (datasets.CIFAR10, datasets.CIFAR100):
        folder = samples.cifar(root / kind.base_folder, kind is datasets.CIFAR100, binary=False)
        with tarfile.open(root / kind.filename, "w:gz") as archive:
            archive.add(folder, folder.name)
        monkeypatch.setattr(kind, "url", address + kind.filename)
        monkeypatch.setattr(kind, "tgz_md5", md5(root / kind.filename))
        monkeypatch.setitem(kind.meta, "md5", md5(folder / kind.meta["filename"]))
        for part in ("train_list", "test_list"):
            paths = [folder / name for name, _ in getattr(kind, part)]
            monkeypatch.setattr(kind, part, [[p.name, md5(p)] for p in paths if p.exists()])
    samples.mnist(root, 24), samples.svhn(root, 21)
    monkeypatch.setattr(datasets.MNIST, "mirrors", [address])
    monkeypatch.setattr(datasets.MNIST, "resources", [(p.name, md5(p)) for p in root.glob("t*.gz")])
    splits = {p.name.split("_")[0]: [address + p.name, p.name, md5(p)] for p in root.glob("*.mat")}
    monkeypatch.setattr(datasets.SVHN, "split_list", splits)
    Thread(target=server.serve_forever, daemon=True).start()
    yield root
    server.shutdown()
    server.server_close()


def test_each_recipe_finds_its_own_download_in_a_shared_folder(site, cli):
    for table, count in {3: 63, 1: 90, 2: 60, 6: 48}.items():
        name = f"minmax-table{table}"
        printed = cli("reproduce", name, "--data=data", "--download", *SHORT)
        assert f"Read {count} samples" in printed.out + printed.err


def test_a_failed_download_says_where_to_get_the_files(site, cli):
    (site / datasets.CIFAR10.filename).unlink()
    cli("reproduce", "minmax-table1", "--data=data", "--download", error="404.*cs.toronto.edu")
    cli("reproduce", "corrreg-table12", "--data=data", "--download", error="ModelNet40.zip")
