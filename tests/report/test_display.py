"""Tables and documents in every format."""

import csv
import html
import io
import re
import shutil
import subprocess
import sys

import pytest

from gevglm._common.words import count, number, p_value
from gevglm._report.writers.document import Document, check_suffix
from gevglm._report.writers.layout import characters
from gevglm._report.writers.parts import Bullets, Heading, Paragraph, Picture
from gevglm._report.writers.summary import Summary
from gevglm._report.writers.table import Section, Table

NAN, INF = float("nan"), float("inf")
NAMES = [
    *("R&D", "top 5%", "<b>", "=cost", "+x", "@a", "-cmd", "año", r"a_b^c~{d}\e$#", "C(x)[T.a]"),
    *("[first", "*star", "x < 3 | y > 2", "\"a\" 'b'", "a--b", "inflation", "βάρος", "высота"),
    "海拔",
]
REGRESSION = Table(
    "Onset given ξ",
    ["", "Logit", "GEV-FY"],
    [
        Section([["Oil", "-0.954***", "12.5"], ["", "(0.314)", "(1.2e-05)"]]),
        Section([["ξ", "", "0.12†"], ["Interval", "", "(-inf, 0.06]"]], "Shape"),
        Section([["Rows", "6,327", "6,327"], ["Log-likelihood", "-1,480.4"]]),
    ],
    ["† χ² ≤ 3.84, β ≥ -∞ ± 1."],
)
NAMED = Table(
    " ".join(NAMES),
    ["[name", "R&D <i>"],
    [Section([[name, "1.0"] for name in NAMES], "*<u>")],
    ["two\nlines, a bell \x07 and a lone \ud800", *NAMES],
)
WIDE = Table(
    "Wide",
    ["", *(f"m{i}" for i in range(20))],
    [Section([["海拔" * 40 + end, *(f"-{i}.954***" for i in range(20))] for end in "AB"])],
    ["word " * 60],
)
LONG = Table(
    "Long",
    ["", "Logit"],
    [Section([row for i in range(85) for row in ([f"x{i}", "0.5"], ["", "(0.1)"])])],
)
PROSE = Table("", [], [Section([["Check", "word " * 50, "y" * 150]])], prose=True)
TABLES = [REGRESSION, NAMED, WIDE, LONG, PROSE, Table("Empty", ["a", "b"], []), Table("", [], [])]

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")


@pytest.fixture
def document():
    figure = pytest.importorskip("matplotlib.figure").Figure(figsize=(2, 1))
    figure.subplots().plot([0, 1])
    text = " ".join(NAMES) + "\x00"
    parts = [Heading(text), Paragraph(text), Bullets(NAMES), Bullets([]), Picture(figure, text)]
    return Document(text, [*parts, *TABLES])


def compile_latex(path):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-draftmode", path.name]
    run = subprocess.run(command, cwd=path.parent, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    return run.stdout


@pytest.mark.parametrize(
    ("value", "digits", "expected"),
    [
        (-0.9541, 3, "-0.954"),
        (0.0123, 3, "0.012"),
        (0.00996, 3, "0.010"),
        (0.00031, 3, "0.00031"),
        (-3.1e-5, 3, "-3.1e-05"),
        (3.1e-5, 6, "0.000031"),
        (-0.0, 3, "0.000"),
        (-480.44, 1, "-480.4"),
        (7.2, 0, "7"),
        (2.5e12, 3, "2.50e+12"),
        (NAN, 3, ""),
        (-INF, 3, "-inf"),
    ],
)
def test_number(value, digits, expected):
    assert number(value, digits) == expected


def test_p_values_and_counts():
    assert [p_value(p) for p in (0.00099, 0.001, 1, NAN)] == ["<0.001", "0.001", "1.000", ""]
    assert [count(n) for n in (6327, 1234.56, 0.1 * 3 * 10, NAN)] == ["6,327", "1,234.6", "3", ""]


def test_frame_holds_the_strings():
    frame = REGRESSION.to_frame()
    assert list(frame.columns) == ["", "Logit", "GEV-FY"]
    assert list(frame.iloc[-1]) == ["Log-likelihood", "-1,480.4", ""]
    assert PROSE.to_frame().shape == (1, 3)


def test_row_longer_than_header_is_refused():
    with pytest.raises(ValueError, match="3 cells"):
        Table("", ["a", "b"], [Section([["1", "2", "3"]])])


def test_text_is_ascii_and_lines_up_on_the_point():
    summary = Summary([REGRESSION])
    text = summary.as_text()
    assert text == str(summary) == repr(summary)
    assert text.isascii()
    assert "+ chi2 <= 3.84, beta >= -inf +/- 1." in text
    ends = {
        line.index(whole) + len(whole.rstrip("."))
        for line in text.splitlines()
        for whole in ("-0.", "(0.", "6,327", "-1,480")
        if whole in line
    }
    assert len(ends) == 1


def test_text_fits_100_columns_and_loses_nothing():
    assert max(map(characters, Summary(TABLES).as_text().splitlines())) <= 100
    assert characters("海n\u0303") == 3
    text = Summary([WIDE]).as_text()
    panels = text.count("Wide")
    assert panels > 1
    assert text.count("海") == 80 * panels
    assert text.count("A") == text.count("B") == panels
    assert all(text.count(f"-{i}.954***") == 2 for i in range(20))
    assert text.count("word") == 60


def test_names_stay_text():
    summary = Summary([NAMED])
    assert not re.search("<[biu]>", summary.as_html())
    labels = re.findall(r'<th scope="row"[^>]*>(.*?)</th>', summary._repr_html_())
    assert [html.unescape(label.replace("<wbr>", "")) for label in labels] == NAMES
    assert all(f"\n{name}  " in summary.as_text() for name in NAMES)


def test_html_styles_are_scoped():
    style = re.search("<style>(.*)</style>", Summary([REGRESSION]).as_html(), re.S)[1]
    selectors = re.findall(r"([^{}]+)\{", style)
    assert all(selector.strip().startswith(("div.gevglm", "@media")) for selector in selectors)


def test_csv_guards_formulas_but_not_numbers():
    rows = list(csv.reader(io.StringIO(Summary([REGRESSION, NAMED]).as_csv())))
    assert ["Oil", "'-0.954***", "12.5"] in rows
    assert ["", "'(0.314)", "'(1.2e-05)"] in rows
    assert ["Log-likelihood", "-1480.4", ""] in rows
    for name in NAMES:
        assert [f"'{name}" if name[0] in "=+-@" else name, "1.0"] in rows


def test_latex_sets_signs_and_escapes_names():
    source = Summary([REGRESSION, NAMED]).as_latex()
    assert r"$-$0&.954$^{***}$ & 12&.5 \\*" in source
    expected = [r"($-$$\infty$, 0.06]", r"$\chi$$^2$ $\leq$", r"R\&D", "\n{}[first", "\n{}*star"]
    expected += ["a-{}-b", "\ninflation", r"\unicodeor{海拔}{\allowbreak[U+6D77]"]
    assert [piece for piece in expected if piece not in source] == []


@needs_latex
@pytest.mark.parametrize("size", ["10pt", "12pt"])
def test_latex_fragment_compiles_and_fits(tmp_path, size):
    codes = [*range(0x250), *range(0x370, 0x400), *range(0x2000, 0x20B0), 0x1F600]
    alphabet = Table("", [], [Section([[chr(code), "1"] for code in codes])])
    (tmp_path / "tables.tex").write_text(Summary([*TABLES, alphabet]).as_latex(), encoding="utf-8")
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass[{size}]{{article}}\usepackage{{array,booktabs,longtable}}"
        r"\begin{document}\input{tables}\end{document}"
    )
    assert "Overfull" not in compile_latex(tmp_path / "paper.tex")


@needs_latex
def test_latex_document_compiles(document, tmp_path):
    path = document.save(tmp_path / "report.tex")
    assert "Overfull" not in compile_latex(path)


def test_latex_figures_have_safe_distinct_names(document, tmp_path):
    paths = [document.save(tmp_path / f"{stem}.tex") for stem in ("año 5%.v2", "año 5#.v2")]
    names = {re.search(r"\{(\S+\.pdf)\}", path.read_text("utf-8"))[1] for path in paths}
    assert len(names) == 2
    assert all(re.fullmatch(r"[\w-]+\.pdf", name, re.ASCII) for name in names)
    assert all((tmp_path / name).read_bytes().startswith(b"%PDF") for name in names)


def test_html_page_is_self_contained(document, tmp_path):
    page = document.save(str(tmp_path / "report.HTML")).read_text("utf-8")
    assert re.findall(r'(?:src|href)="([^,"]*)', page) == ["data:image/png;base64"]
    assert "<b>" not in page
    assert "высота" in page


def test_word_tables(document, tmp_path):
    docx = pytest.importorskip("docx")
    saved = docx.Document(document.save(tmp_path / "report.docx"))
    regression, named, *_ = saved.tables
    assert [cell.text for cell in regression.rows[1].cells] == ["Oil", "−0.954***", "12.5"]
    assert [row.cells[0].text for row in named.rows[2:]] == NAMES
    assert len(saved.inline_shapes) == 1
    (long,) = (table for table in saved.tables if len(table.rows) == 171)
    assert len(long._tbl.xpath("w:tr[1]/w:trPr/w:tblHeader")) == 1
    kept = [row.cells[0].paragraphs[0].paragraph_format.keep_with_next for row in long.rows[1:5]]
    assert kept == [True, None, True, None]


def test_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"\.html, \.docx or \.tex"):
        Document("", []).save(tmp_path / "report.pdf")
    assert not list(tmp_path.iterdir())


def test_missing_word_library_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "docx", None)
    with pytest.raises(ImportError, match=r"gevglm\[report\]"):
        check_suffix("report.docx")
