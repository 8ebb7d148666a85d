import anndata as ad
import pandas as pd
import pytest
import readfcs

from scmanifold._markers import Link, feature_names, find_links, is_genes, technical_channels

HUMAN = ["CD3D", "CD3E", "CD4", "CD40", "CD8A", "CD8B", "MS4A1", "HLA-DRA", "PTPRC", "KEL", "FCGR3A", "NLRP2"]
DECOYS = ["FUT4", "B3GAT1", "STAT5A", "STAT3", "PLAT", "GYPA", "ITGB3", "LOX", "APC", "ANXA5", "IGHG1", "DNA2"]
PANEL = ["Time", "170Er_CD3", "CD4", "CD8", "CD20", "HLADR", "CD45RA"]


def var(names, **columns):
    return pd.DataFrame(columns, index=names)


def linked(a, b, shared=None):
    return {
        " ".join(a[i] for i in link.a): " ".join(b[i] for i in link.b) for link in find_links(var(a), var(b), shared)
    }


@pytest.mark.parametrize(
    "spell",
    [
        str,
        str.lower,
        lambda gene: gene.replace("-", "."),
        "GRCh38_{}".format,
        "hg19___{}".format,
        "{} (ENSG00000197993)".format,
        "ENSG00000197993_{}".format,
    ],
)
def test_markers_link_to_their_genes_in_either_order(spell):
    panel, rna = var([*PANEL, "CD238"]), var([spell(gene) for gene in HUMAN])
    expected = [
        Link("CD3", (1,), (0, 1)),
        Link("CD4", (2,), (2,)),
        Link("CD8", (3,), (4, 5)),
        Link("CD20", (4,), (6,)),
        Link("HLA-DR", (5,), (7,)),
        Link("CD238", (7,), (9,)),
    ]
    assert find_links(panel, rna, None) == expected
    assert find_links(rna, panel, None) == [Link(link.name, link.b, link.a) for link in expected]


def test_mouse_genes():
    genes = ["Cd3e", "Cd8a", "Cd8b1", "Fcgr3", "Cd24a", "H2-Ab1", "Ly6a", "Adgre1", "Klrb1c", "Klrb1"]
    assert linked(["CD3", "CD8", "CD16", "CD24", "I-A/I-E", "Sca-1", "F4/80", "NK1.1"], genes) == {
        "CD3": "Cd3e",
        "CD8": "Cd8a Cd8b1",
        "CD16": "Fcgr3",
        "CD24": "Cd24a",
        "I-A/I-E": "H2-Ab1",
        "Sca-1": "Ly6a",
        "F4/80": "Adgre1",
        "NK1.1": "Klrb1c",
    }


def test_names_in_var_columns_are_used():
    panel = var(["Er170Di", "Sm147Di"], marker=["CD3", "CD20"])
    rna = var(["ENSG00000156738", "ENSG00000198851"], gene_symbols=["MS4A1", "CD3E"])
    expected = [Link("CD3", (0,), (1,)), Link("CD20", (1,), (0,))]
    assert find_links(panel, rna, None) == find_links(panel, rna, ["Er170Di", "ENSG00000156738"]) == expected
    with pytest.raises(ValueError, match="only Ensembl ids"):
        find_links(panel, rna[[]], ["CD3"])


@pytest.mark.parametrize(
    "name",
    ["CD45RA", "CD45RO", "CD15", "CD57", "pSTAT3", "STAT3", "pLat", "CD235ab_CD61", "CD3/CD4", "LOX", "AnnexinV"],
)
def test_markers_that_no_transcript_tracks_link_only_between_panels(name):
    assert linked(["CD3", "CD20", name], HUMAN + DECOYS).keys() == {"CD3", "CD20"}
    assert linked(["CD20", name], [f"170Er_{name}", "CD45", "CD61", "CD3"]) == {name: f"170Er_{name}"}
    with pytest.raises(ValueError, match="No one transcript tracks"):
        linked(["CD3", "CD20", name], HUMAN + DECOYS, [name])


def test_technical_channels_are_not_linked():
    panel = ["CD3", "CD20", "CD8", "DNA2", "APC", "CD45BC1", "Mouse IgG1"]
    assert linked(panel, HUMAN + DECOYS).keys() == linked(panel, panel).keys() == {"CD3", "CD20", "CD8"}


def test_an_antibody_named_after_its_gene_needs_no_table():
    assert linked(["CD3", "NLRP2_TotalSeqB"], HUMAN)["NLRP2_TotalSeqB"] == "NLRP2"


def test_panels_link_by_marker():
    a = ["CD4", "CD8 APC", "CD8 B PE", "CD197", "FSC-A", "Foo1 PE", "pSTAT3"]
    b = ["CD40", "CD45", "CD8a", "CCR7", "FSC.Area", "FOO1", "STAT3"]
    assert linked(a, b) == {"CD8 APC": "CD8a", "CD197": "CCR7", "FSC-A": "FSC.Area", "Foo1 PE": "FOO1"}


def test_duplicates_and_two_antibodies_for_one_target():
    panel = var(["CD4_GTCCAGGC", "CD3", "CD4_CACGATTC"])
    rna = var(["CD4", "MS4A1", "CD4", "CD4"])
    assert find_links(panel, rna, None) == find_links(panel, rna, "CD4") == [Link("CD4", (0, 2), (0, 2, 3))]
    assert find_links(panel, rna, "CD4_CACGATTC") == [Link("CD4", (2,), (0, 2, 3))]
    assert [(link.a, link.b) for link in find_links(panel, panel[::-1], None)] == [
        ((0,), (2,)),
        ((2,), (0,)),
        ((1,), (1,)),
    ]


def test_rna_links_by_gene():
    assert linked(["CD3D", "CD3E", "HLA-DRA", "ACTB"], ["HLA.DRA", "Cd3e"]) == {"CD3E": "Cd3e", "HLA-DRA": "HLA.DRA"}
    with_symbols = var(["ENSG00000156738", "ENSG00000198851"], symbol=["MS4A1", "CD3E"])
    assert find_links(with_symbols, var(["ENSG00000198851.9"]), None) == [Link("CD3E", (1,), (0,))]


def test_anonymous_features_link_by_identical_names():
    assert linked(["0", "1"], ["1", "0"]) == {"0": "0", "1": "1"}
    assert linked(["x1", "x2"], ["x2", "x3"]) == {"x2": "x2"}
    assert linked(["0", "1"], ["0", "1", "2"]) == linked(["0", "1"], HUMAN) == {}


def test_a_list_restricts_the_links():
    expected = {"170Er_CD3": "CD3D CD3E", "CD20": "MS4A1"}
    assert linked(PANEL, HUMAN, ["cd3", "MS4A1", "CD20"]) == linked(PANEL, HUMAN, pd.Index(["CD3", "CD20"])) == expected
    assert linked(HUMAN, PANEL, "HLA-DR") == {"HLA-DRA": "HLADR"}
    assert linked(PANEL, HUMAN, []) == {}


def test_a_mapping_overrides_the_table():
    shared = {"CD45RA": "PTPRC", "CD3": ["CD3E"], "CD4": ("CD4", "CD40"), "CD8": "CD8"}
    expected = {"CD45RA": "PTPRC", "170Er_CD3": "CD3E", "CD4": "CD4 CD40", "CD8": "CD8A CD8B"}
    assert linked(PANEL, HUMAN, shared) == expected
    assert linked(HUMAN, ["CD8", "CD8a"], {"CD8A": "CD8a"}) == {"CD8A": "CD8a"}


def test_a_table_gives_signed_links():
    table = pd.DataFrame({"a": ["CD4", "CD4"], "b": ["CD4", "CD8A"], "sign": [1, -1]})
    assert find_links(var(PANEL), var(HUMAN), table) == [Link("CD4", (2,), (2,)), Link("CD4", (2,), (4,), -1.0)]
    assert [link.sign for link in find_links(var(PANEL), var(HUMAN), table[["a", "b"]])] == [1, 1]


@pytest.mark.parametrize(
    ("shared", "error", "message"),
    [
        (["CD44"], ValueError, "'CD44'.*of A or B.*nearest names are 'CD4'.* in A, and 'CD4'.* in B"),
        (["CD40"], ValueError, r"no feature of A\."),
        ({"CD20": "MS4A2"}, ValueError, r"'MS4A2'.*of B\..*'MS4A1'"),
        ({"CD20": []}, ValueError, "to nothing"),
        (pd.DataFrame({"x": ["CD4"]}), ValueError, "columns 'a' and 'b'"),
        (pd.DataFrame({"a": ["CD4"], "b": ["CD4"], "sign": [0]}), ValueError, "'sign'"),
        ([("CD20", "MS4A1")], TypeError, "mapping"),
        (3, TypeError, "not a name"),
    ],
)
def test_errors_name_the_cause(shared, error, message):
    with pytest.raises(error, match=message):
        linked(PANEL, HUMAN, shared)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_published_files(data_dir):
    files = {path.stem: ad.read_h5ad(path, backed="r").var for path in data_dir.glob("*.h5ad")}
    for name, features in files.items():
        assert is_genes(feature_names(features)) == name.endswith("_rna")
        assert technical_channels(features).sum() == {"himc": 5, "reap_protein": 4}.get(name.split("_plate")[0], 0)
    links = {link.name: link for link in find_links(files["himc_plate3"], files["zheng_rna"], None)}
    assert set(files["zheng_rna"]["symbol"].iloc[list(links["CD3"].b)]) == {"CD3D", "CD3E", "CD3G"}
    assert len(find_links(files["himc_plate3"], files["wang_rna"], None)) == 34


@pytest.mark.filterwarnings("ignore:Transforming to str index")
def test_an_fcs_file_matches_its_cleaned_panel(data_dir):
    raw = readfcs.read(data_dir / "fcs" / "helios_treg.fcs").var
    clean = ad.read_h5ad(data_dir / "himc_plate3.h5ad", backed="r").var
    links = find_links(raw, clean, None)
    assert len(links) == (~technical_channels(raw)).sum() == 37
    for link in links:
        assert raw.index[link.a[0]].split("_")[1].replace("-", "") == clean.index[link.b[0]]


def test_lineage_markers_are_known_by_any_name():
    panel = pd.DataFrame(index=["170Er_CD3", "CD8a PerCP", "HLADR", "CD69", "CD38"])
    links = find_links(panel, pd.DataFrame(index=["CD3E", "CD8A", "HLA-DRA", "CD69", "CD38"]), None)
    assert [link.lineage for link in sorted(links, key=lambda link: link.a)] == [True] * 3 + [False] * 2
    genes, antibodies = var(["FCGR3A", "IL7R", "MS4A1"]), var(["CD16", "CD4", "CD20"])
    assert [x.lineage for x in find_links(genes, antibodies, {"FCGR3A": "CD16", "IL7R": "CD4"})] == [True, False]
