import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmanifold._markers import feature_names, find_features, is_genes, marker_of, technical_channels
from scmanifold._markers.labels import GAUSSIAN, is_technical
from scmanifold._markers.parse import stem_of
from scmanifold._markers.table import rows

SPELLINGS = {
    "CD3": "170Er_CD3;CD3(110:114)Dd;CD3 PerCP;CD3_TotalSeqB;CD3-TATCCCTTGGGATGG;CD3.1;CD3FITC;CD3_170;X170Er_CD3",
    "CD4": "Hu.CD4;Hu.CD4_RPA.T4;CD4.1;CD4_2;CD 4;Comp-FITC-A :: CD4;anti-human CD4;CD4 PE-Cy7;Nd145CD4;CD4 (Ab)",
    "CD8a": "adt_CD8a;CD8\N{GREEK SMALL LETTER ALPHA};Ms.CD8a",
    "CD8b": "CD8 B PE",
    "CD34": "FACS_cd34",
    "CD40": "CD40_PROT",
    "CD45": "CD45(In115)Dd;CD45_89;CD45 30-F11;111Cd_CD45;PTPRC",
    "CD45RA": "CD45 RA;CD45RA|PTPRC|AHS0009|pAbO;CD45RA.PTPRC.AHS0009.pAbO",
    "CD112": "Cd112;Nectin.2",
    "CD154": "CD40L;CD40 ligand;CD40L (CD154)",
    "B220": "CD45R_B220;CD45 (B220)",
    "HLA-DR": "HLA.DR;HLADR;BV421-A :: HLA-DR;HLA-DR PerCP-Cy5.5",
    "PD-1": "PD1;CD279;CD279 (PD-1);PD-1 Super Bright 436",
    "TCRab": "Hu.TCR.AB;TCR alpha/beta",
    "pSTAT5": "pStat5(Nd150)Dd;p-STAT5;STAT5 pY694;phospho-STAT5",
    "CD16+CD56": "CD16/56;CD16_56;CD56+CD16;CD16CD56",
    None: "CD11;CD341;CD1d tetramer;CD19 CAR;IL-2 receptor;Kit ligand;TCR Vb8;APC;Dy161Di;CD45-BC2;gene_3;7;",
}
TECHNICAL = (
    "Time;Time (102.40 sec.);Event_length;Cell_length;191Ir_DNA1;DNA2;DNA-1(Ir191)Dd;195Pt_Live;Live/Dead;L/D;7-AAD;"
    "Zombie NIR;140Ce_Beads;beadDist;CD45BC1;89Y_CD45-BC1;Pd102_BC;Center;Offset;Width;Residual;Dy161Di;FL2-A;PE-TR-A;"
    "Blank;Mouse_IgG1_TGTGTATA;IgG2a-control;RatIgG2bkIsotype_PROT;Isotype_MOPC.21;HTO_1;Hashtag1_TotalSeqC"
)
BIOLOGICAL = "CD3;CD4;CD45;IgG;Ms.IgM;anti-mouse IgG;FSC-A;SSC-Height;FACS_FSC.Area;GFP;pS6;CD235ab_CD61;Unheard-of"
ANONYMOUS = [
    [pattern.format(i, *divmod(i, 8)) for i in range(n)]
    for pattern in ("{0}", "gene_{0}", "feature{0}", "pixel_{1}_{2}", "PC{0}", "V{0}")
    for n in (10, 600)
]


def var(names, **columns):
    return pd.DataFrame(columns, index=names)


@pytest.mark.parametrize("case", [str, str.lower, str.upper])
@pytest.mark.parametrize("marker", SPELLINGS)
def test_spellings(marker, case):
    names = [case(name) for name in SPELLINGS[marker].split(";")]
    assert {name: marker_of(name) for name in names} == dict.fromkeys(names, marker)


def test_cadmium_is_not_a_cd_number():
    assert [marker_of(name) for name in ("Cd112_CD45", "CD45_Cd114", "Cd112Di")] == ["CD45", "CD45", None]


def test_every_name_in_the_table_means_its_own_row():
    assert [name for names, marker in rows() for name in names if marker_of(name) != marker.name] == []


@given(st.lists(st.text() | st.text("CDp0134-_./+( )|aRL"), max_size=5))
def test_any_text_is_taken(names):
    assert all(marker_of(name) is None or marker_of(name) for name in names)
    assert not names or not technical_channels(var(names)).all()
    assert find_features(var(names), names).tolist() == [names.index(name) for name in names]


def test_published_antibody_names_resolve(data_dir):
    names = (data_dir / "marker_names.txt").read_text().splitlines()
    antibodies = [name for name in names if stem_of(name) and not (is_technical(name) or GAUSSIAN.fullmatch(name))]
    assert len(antibodies) > 900
    assert sum(marker_of(name) is not None for name in antibodies) > 0.98 * len(antibodies)


def test_technical_channels_are_told_from_biology():
    names = f"{TECHNICAL};{BIOLOGICAL}".split(";")
    assert var(names).index[technical_channels(var(names))].tolist() == TECHNICAL.split(";")


def test_detectors_are_kept_when_none_has_a_marker():
    assert technical_channels(var(["Time", "FSC-A", "FL1-H", "FL2-H"])).tolist() == [True, False, False, False]


@pytest.mark.parametrize(
    "names",
    [
        *ANONYMOUS,
        ["DNA2", "CTRL", "MS4A1", "CD4", "APC"],
        ["DNA2", "ACTB", "MALAT1"],
        ["length", "width", "center"],
        ["Time", "DNA1"],
        [],
    ],
)
def test_nothing_is_technical(names):
    assert not technical_channels(var(names)).any()


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["CD3E", "CD4", "MS4A1"], True),
        (["Cd3e", "Cd4", "Actb"], True),
        (["GRCh38_CD3E", "GRCh38_ACTB"], True),
        (["ENSG00000197993", "ENSG00000010610"], True),
        (["CD34", "KIT", *(f"gene{i}" for i in range(500))], True),
        ([*(f"g{i}" for i in range(333)), "MS4A1", *(f"g{i}" for i in range(333, 900))], True),
        (["CD3", "CD4", "CD8"], False),
        (["CD4", "CD14", "CCR7"], False),
        (["CD3", "CD20", "SOX9", "VIM", "CDX2"], False),
        (["CD3", "CD4", *(f"marker{i}" for i in range(20))], False),
        *((names, False) for names in ANONYMOUS),
    ],
)
def test_is_genes(names, expected):
    assert is_genes(names) is expected


def test_feature_names_come_from_the_more_telling_column():
    ids = ["ENSG00000198851", "ENSG00000010610.5"]
    symbols = pd.Categorical(["CD3E", None])
    assert feature_names(var(ids, feature_types="Gene Expression", symbol=symbols)).tolist() == ["CD3E", ids[1]]
    assert feature_names(var(["FBgn0000001", "FBgn0000002"], gene_name=["wg", "hh"])).tolist() == ["wg", "hh"]
    assert feature_names(var(["Time", "Er170Di"], marker=["", "CD3"])).tolist() == ["Time", "CD3"]
    assert feature_names(var(["CD34", "FcgR3"], gene=["Cd34", "Fcgr3"])).tolist() == ["CD34", "FcgR3"]
    assert feature_names(var(["CD3E", "ACTB"], marker=[True, False])).tolist() == ["CD3E", "ACTB"]


def test_find_features():
    genes = var(["ENSG00000000001", "ENSG00000000002", "ENSG00000000003"], symbol=["CD3D", "CD3E", "MS4A1"])
    assert find_features(genes, ["cd3e", "ENSG00000000001", "CD20"]).tolist() == [1, 0, 2]
    assert find_features(var(["cd4", "CD4", "174Yb_PD-1"]), ["CD4", "CD279"]).tolist() == [1, 2]
    with pytest.raises(ValueError, match=r"'MS4A2'.*nearest names are 'MS4A1'"):
        find_features(genes, "MS4A2")
    with pytest.raises(ValueError, match="could mean any"):
        find_features(genes, "CD3")
