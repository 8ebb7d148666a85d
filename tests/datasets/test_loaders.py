import gzip
import hashlib
import re
import runpy
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import anndata as ad
import numpy as np
import pandas as pd
import pooch
import pytest

import scmanifold as scm
from scmanifold._markers import find_links
from scmanifold.datasets import _triana, _velten
from scmanifold.datasets._download import fetch

RNA_FILE = "GSE75478_transcriptomics_raw_filtered_I{}.csv.gz"
FACS_FILE = "GSE75478_transcriptomics_facs_indeces_filtered_I{}.csv.gz"
RNA = """\
"","c1","c2","c3"
"KEL (ENSG00000197993)",0,5,2
"Y_RNA (ENSG00000000001)",1,0,0
"Y_RNA (ENSG00000000002)",7,0,3
" (ENSG00000000003)",0,0,1
"ERCC-00002",9,9,8
"""
FACS = """\
"","c3","c4","c1"
"FACS_FSC.Area",81000.5,70000,64000
"FACS_cd34",-12.25,300,4e3
"""
STAND_IN = Path(__file__).parents[2] / "tutorials" / "velten_stand_in.py"


def zipped(text):
    return gzip.compress(text.encode())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = parse_qs(urlparse(self.path).query)["file"][0]
        self.server.asked.append(name)
        if name not in self.server.files:
            self.send_error(404)
            return
        self.send_response(200)
        self.send_header("Content-Length", str(len(self.server.files[name])))
        self.end_headers()
        self.wfile.write(self.server.files[name])

    def log_message(self, *args):
        pass


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """A loopback server in the place of both hosts, with an empty cache and no SCMANIFOLD_DATA."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {RNA_FILE.format(1): zipped(RNA), FACS_FILE.format(1): zipped(FACS)}
        server.asked, server.cache = [], tmp_path / "cache"
        server.url = re.sub("https://[^/]+", f"http://127.0.0.1:{server.server_port}", _velten.URL)
        monkeypatch.setattr(_velten, "URL", server.url)
        monkeypatch.setattr(_triana, "URL", server.url + "triana_data.rda")
        monkeypatch.setattr(pooch, "os_cache", lambda name: server.cache)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("SCMANIFOLD_DATA", raising=False)
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def folder(server, tmp_path):
    folder = tmp_path / "by hand"
    folder.mkdir()
    for name, content in server.files.items():
        (folder / name).write_bytes(content)
    return folder


def assert_is_the_sample(facs, rna):
    assert list(facs.obs_names) == list(rna.obs_names) == ["c1", "c3"]
    assert list(facs.var_names) == ["FACS_FSC.Area", "FACS_cd34"]
    assert facs.X.tolist() == [[64000, 4000], [81000.5, -12.25]]
    assert list(rna.var_names) == ["KEL", "Y_RNA", "Y_RNA-1", "ENSG00000000003", "ERCC-00002"]
    assert rna.var["gene_ids"].iloc[0] == "ENSG00000197993"
    assert rna.X.toarray().tolist() == [[0, 1, 7, 0, 9], [2, 0, 3, 1, 8]]


def test_velten_is_downloaded_once_with_a_progress_bar(server, capsys):
    assert_is_the_sample(*scm.datasets.velten2017())
    assert "100%" in capsys.readouterr().err
    assert_is_the_sample(*scm.datasets.velten2017())
    assert sorted(server.asked) == sorted(server.files) == sorted(path.name for path in server.cache.iterdir())


def test_velten_can_be_saved(reload):
    assert_is_the_sample(*map(reload, scm.datasets.velten2017()))


def test_the_second_individual_has_files_of_its_own(server):
    server.files = {RNA_FILE.format(2): zipped(RNA), FACS_FILE.format(2): zipped(FACS)}
    assert_is_the_sample(*scm.datasets.velten2017(2))
    with pytest.raises(ValueError, match="`individual` must be 1 or 2"):
        scm.datasets.velten2017("I3")


def test_files_on_disk_are_not_downloaded(server, folder, monkeypatch):
    assert_is_the_sample(*scm.datasets.velten2017(folder=str(folder)))
    monkeypatch.setenv("SCMANIFOLD_DATA", str(folder))
    assert_is_the_sample(*scm.datasets.velten2017())
    assert server.asked == []


def test_downloads_go_to_the_given_folder_and_never_to_the_data_folder(server, folder, tmp_path, monkeypatch):
    (folder / RNA_FILE.format(1)).unlink()
    monkeypatch.setenv("SCMANIFOLD_DATA", str(folder))
    assert_is_the_sample(*scm.datasets.velten2017())
    assert [path.name for path in server.cache.iterdir()] == [RNA_FILE.format(1)]
    scm.datasets.velten2017(folder=tmp_path / "new" / "folder")
    assert len(list((tmp_path / "new" / "folder").iterdir())) == 2


def test_offline_error_says_what_to_download_and_where_to_put_it(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(OSError, match="by hand") as raised:
        scm.datasets.velten2017()
    assert server.url + FACS_FILE.format(1) in str(raised.value)
    assert str(server.cache / FACS_FILE.format(1)) in str(raised.value)


@pytest.mark.parametrize("content", [None, b"<html>Try later</html>", zipped(FACS)[:-12], b""])
def test_a_bad_download_is_not_kept(server, content):
    good = server.files.pop(FACS_FILE.format(1))
    if content is not None:
        server.files[FACS_FILE.format(1)] = content
    with pytest.raises(OSError, match="by hand"):
        scm.datasets.velten2017()
    assert list(server.cache.iterdir()) == []
    server.files[FACS_FILE.format(1)] = good
    assert_is_the_sample(*scm.datasets.velten2017())


@pytest.mark.parametrize(
    "text",
    [FACS.replace("\n", "\r\n"), "\ufeff" + FACS, FACS.replace('"",', ""), FACS.replace('"', ""), FACS + ",,,\n"],
    ids=["crlf", "bom", "no corner", "no quotes", "empty row"],
)
def test_other_spellings_of_a_table(folder, text):
    (folder / FACS_FILE.format(1)).write_bytes(zipped(text))
    assert_is_the_sample(*scm.datasets.velten2017(folder=folder))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (FACS.replace(",", ";"), "facs_indeces.*comma-separated"),
        (FACS.replace("300", "high"), "facs_indeces.*'high'"),
        (FACS.replace('"FACS_cd34"', ""), "row 2 has no name"),
        (FACS.replace('"c', '"d'), "no cell in common"),
    ],
)
def test_a_table_in_another_layout_is_refused(folder, text, message):
    (folder / FACS_FILE.format(1)).write_bytes(zipped(text))
    with pytest.raises(ValueError, match=message):
        scm.datasets.velten2017(folder=folder)


def test_missing_values_are_kept_and_reported(folder, caplog):
    (folder / FACS_FILE.format(1)).write_bytes(zipped(FACS.replace("-12.25", "NA")))
    facs, _ = scm.datasets.velten2017(folder=folder)
    assert np.isnan(facs.X).tolist() == [[False, False], [False, True]]
    assert "1 cells have missing FACS values" in caplog.text


def test_checksums_guard_downloads_and_files_on_disk(server, tmp_path):
    server.files["table"] = b"right"
    url, sha256 = server.url + "table", hashlib.sha256(b"right").hexdigest()
    path = fetch("table", url, tmp_path, sha256=sha256)
    assert path.read_bytes() == b"right"
    path.write_bytes(b"edited")
    with pytest.raises(ValueError, match="checksum"):
        fetch("table", url, tmp_path, sha256=sha256)
    assert path.read_bytes() == b"edited"


def test_triana_refuses_another_file(server):
    server.files["triana_data.rda"] = b"another file"
    with pytest.raises(OSError, match=r"by hand.*SHA256"):
        scm.datasets.triana2021()
    assert list(server.cache.iterdir()) == []


def test_triana_names_its_extra_before_downloading(server, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdata", None)
    with pytest.raises(ImportError, match="pip install rdata"):
        scm.datasets.triana2021()
    assert server.asked == []


def test_triana_download_gives_the_published_values(server, data_dir, tmp_path):
    server.files["triana_data.rda"] = (data_dir / "original" / "triana_data.rda").read_bytes()
    for kind, loaded in zip(("protein", "rna"), scm.datasets.triana2021(), strict=True):
        loaded.write_h5ad(tmp_path / "saved.h5ad")
        published = ad.read_h5ad(data_dir / f"triana_{kind}.h5ad")
        pd.testing.assert_frame_equal(ad.read_h5ad(tmp_path / "saved.h5ad").to_df(), published.to_df())
        pd.testing.assert_frame_equal(loaded.obs.astype(str), published.obs.astype(str))


def test_triana_is_found_in_the_data_folder(server, data_dir, monkeypatch):
    monkeypatch.setenv("SCMANIFOLD_DATA", str(data_dir))
    assert [side.shape for side in scm.datasets.triana2021()] == [(9663, 97), (9663, 422)]
    assert server.asked == []


@pytest.mark.skipif(not STAND_IN.exists(), reason="the tutorials are not in this distribution")
def test_stand_in_files_load_with_paired_cells_and_never_replace_real_ones(folder, tmp_path):
    write_stand_in = runpy.run_path(str(STAND_IN))["write_stand_in"]
    with pytest.raises(SystemExit, match="not a stand-in"):
        write_stand_in(folder)
    assert_is_the_sample(*scm.datasets.velten2017(folder=folder))

    write_stand_in(tmp_path, n_cells=300)
    facs, rna = scm.datasets.velten2017(folder=tmp_path)
    assert facs.shape == (300, 12)
    assert facs.obs_names.str.startswith("simulated").all()
    assert np.corrcoef(facs.to_df()["FACS_cd10"], rna.to_df()["EBF1"])[0, 1] > 0.4
    assert {link.name for link in find_links(facs.var, rna.var, None)} == {
        *("CD34", "CD38", "CD90", "CD135", "CD10", "CD49f")
    }
    assert scm.datasets.velten2017(2, folder=tmp_path)[0].shape == (300, 10)
