"""Files as people save them."""

import csv
import gzip
import io
import random

import numpy as np
import pandas as pd
import pytest
import torch

import gencomp
from gencomp import InputError, TableData
from gencomp.data.coding import Coding
from gencomp.data.options import TableOptions
from gencomp.data.reading import read_table
from gencomp.data.table_data import read_tables
from gencomp.data.writing import write_table

KINDS = [
    ("0", "1"), ("1", "2"), ("n", "y"), ("No", "YES"), ("false", "True"), ("0.0", "1.0"),
    ("cat", "dog"), ("A", "a"), ("+ve", "-ve"), ("0", "1", "2"), ("1", "2", "3", "4", "5"),
    ("F", "T", "Y"), ("AA", "Aa", "aa"), ("grün", "très bien", "€ 5"),
    ("a, b", 'said "no"', "two\nlines", "x;y"), (),
]  # fmt: skip
NAMES = ["Größe", "année", "first name", "a,b", 'the "best"', "q1", "q.2", "what?"]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        """The rows in the file's order, with NaN for a gap; and the schema."""
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        options = TableOptions.parse({"path": path, **options})
        (rows,), schema, *_ = read_tables([read_table(path, options)], options)
        return rows.floats().numpy(), schema

    return read


def random_table(rng):
    """Rows of codes or numbers, and each column's values. Every value occurs often."""
    kinds, n_rows = [rng.choice(KINDS) for _ in range(rng.randint(2, 6))], rng.randint(40, 80)
    columns = []
    for values in kinds:
        cells = [
            row % len(values) if values else rng.randint(-9999, 9999) / 100 for row in range(n_rows)
        ]
        rng.shuffle(cells)
        columns.append([np.nan if rng.random() < 0.1 and columns else cell for cell in cells])
    return np.array(columns, float).T, kinds


def as_texts(rows, kinds, gap, decimal="."):
    def text(cell, values):
        if np.isnan(cell):
            return gap
        return values[int(cell)] if values else f"{cell:g}".replace(".", decimal)

    return [[*map(text, row, kinds)] for row in rows]


@pytest.mark.parametrize("seed", range(300))
def test_a_random_table_in_any_dialect_reads_back(read, seed):
    rng = random.Random(seed)
    rows, kinds = random_table(rng)
    separator = rng.choice(",;\t| ")
    gap = rng.choice(["?", "NA", "N/A", "nan"] + [""] * (separator != " "))
    lines = as_texts(rows, kinds, gap, rng.choice(".,") if separator in ";\t" else ".")
    names = rng.sample(NAMES, len(kinds)) if rng.random() < 0.7 else None
    index = names and rng.choice([None, "pandas", "R"])
    if index:
        lines = [[str(number + 1), *line] for number, line in enumerate(lines)]
    for _ in range(rng.randint(0, 2)):
        lines.insert(rng.randint(1, len(lines)), [])
    if names:
        padding = [""] * (len(kinds) - 1) * (separator != " ")
        title = rng.choice([[], [["Survey"]], [["Survey", *padding], []]])
        lines = [*title, [""] * (index == "pandas") + names, *lines]
    quoting = csv.QUOTE_ALL if separator == " " else rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending, text = rng.choice(["\n", "\r\n"]), io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting, lineterminator=ending).writerows(lines)
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16"]))
    name = rng.choice(["a[1].csv", "données (2).txt", "a.csv.gz"])
    found, schema = read(gzip.compress(content) if name.endswith("gz") else content, name)
    assert [variable.values for variable in schema.variables] == kinds
    assert schema.named == bool(names) and (
        not names or [v.column for v in schema.variables] == names
    )
    np.testing.assert_allclose(found, rows)


@pytest.mark.parametrize("suffix", ["csv", "tsv.gz", "xlsx", "parquet"])
@pytest.mark.parametrize("seed", range(10))
def test_what_we_write_reads_back(tmp_path, seed, suffix):
    rows, kinds = random_table(random.Random(seed))
    frame = pd.DataFrame(as_texts(rows, kinds, None), columns=["=a", *NAMES][: len(kinds)])
    model = gencomp.fit(gencomp.RATSPN(epochs=1), frame, recipe="quick")
    write_table(model.coding.decode(model.encode(frame)), path := tmp_path / f"out.{suffix}")
    np.testing.assert_allclose(model.coding.encode(read_table(path)).floats(), rows)


@pytest.mark.parametrize(
    ("text", "expected", "named"),
    [
        ("0,1,2\n0,1,1\n1,0,0\n0,0,1\n", [[0, 1, 1], [1, 0, 0], [0, 0, 1]], True),
        (",0,1\n0,1,1\n1,0,1\n2,1,0\n", [[1, 1], [0, 1], [1, 0]], True),
        (
            "land,2019,2020\nA,40,2500.5\nB,3000,2\nA,9,1\n",
            [[0, 40, 2500.5], [1, 3000, 2], [0, 9, 1]],
            True,
        ),
        ("# made, today, here\na,b,c\n1,0,1\n0,1,1\n", [[1, 0, 1], [0, 1, 1]], True),
        ("city\n" + "New York\nSan Jose\n" * 3, [[0], [1]] * 3, True),
        ("y,n,y\n", [[1, 0, 1]], False),
        ("a,b\n1,0\n", [[1, 0]], True),
        ("x,y\n1,0\n0,1\n", [[1, 0], [0, 1]], True),
        ("Report,,\ny,n,y\nn,y,y\n", [[1, 0, 1], [0, 1, 1]], False),
        ("a,b,c\r\ny,n,y\nn,y,y\r", [[1, 0, 1], [0, 1, 1]], True),
        ("1,,\n0,1,1\n1,0,0\n", [[1, np.nan, np.nan], [0, 1, 1], [1, 0, 0]], False),
        ("sep=;\na;b;\n1;0;\n;;\n0;1;\n", [[1, 0], [0, 1]], True),
        ("  1   0  1 \n  0   1  1 \n", [[1, 0, 1], [0, 1, 1]], False),
        (
            "Exported,today\nBy,me\n\na,b,c\n1,0,1\n0,1,1\n1,1,0\n",
            [[1, 0, 1], [0, 1, 1], [1, 1, 0]],
            True,
        ),
        ("answer\nvery good\nbad\nbad\nvery good\n", [[1], [0], [0], [1]], True),
        ('a,b\n5" disk,1\ntape,0\n', [[0, 1], [1, 0]], True),
        ("a,b\n1.0e+00,Yes\n0,YES\n1.0,no\n1,y\n", [[1, 1], [0, 1], [1, 0], [1, 1]], True),
    ],
)
def test_small_files(read, text, expected, named):
    found, schema = read(text)
    np.testing.assert_equal(found, expected)
    assert schema.named == named


def test_binary_formats(tmp_path):
    values = np.array([[0, 1, np.nan], [1, 0, 1], [1, 1, 0]])
    frame = pd.DataFrame(values, columns=list("abc"))
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", anything=values)
    frame.set_axis(["p", "q", "r"]).to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1)
    for suffix in ("npy", "npz", "parquet", "xlsx"):
        options = TableOptions(path=tmp_path / f"a.{suffix}")
        (rows,), *_ = read_tables([read_table(options.path)], options)
        np.testing.assert_equal(rows.floats().numpy(), values)


def test_a_workbook_with_several_sheets_asks_which(tmp_path):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        pd.DataFrame({"a": [0, 1] * 5}).to_excel(book, sheet_name="first", index=False)
        pd.DataFrame({"b": [0, "#DIV/0!"] * 5}).to_excel(book, sheet_name="second", index=False)
        pd.DataFrame({"Read me": []}).to_excel(book, sheet_name="notes", index=False)
    with pytest.raises(InputError, match=r"data\.sheet to one of 'first', 'second'\."):
        TableData(path).read()
    assert TableData(path, sheet="first").schema.columns == ("a",)
    with pytest.raises(InputError, match="spreadsheet's error"):
        TableData(path, sheet="second").read()


def test_a_merged_cell_fills_its_rows(tmp_path):
    index = pd.MultiIndex.from_product([["north", "south"], list("abc")], names=["site", "visit"])
    pd.DataFrame({"ok": [0, 1] * 3}, index).to_excel(path := tmp_path / "a.xlsx")
    assert read_table(path).frame().site.tolist() == ["north"] * 3 + ["south"] * 3


def test_every_skipped_row_is_counted(tmp_path):
    for text in ("a,b\n1,0\n,\n0,1\n,\n", "a\n1\n\n\n0\n\n"):
        (path := tmp_path / "a.csv").write_text(text)
        assert "2 row(s) of empty cells" in read_table(path).notes[0]


def column(*cells, copies=20):
    """A file of this column `v`, and another."""
    lines = [f'"{cell}",{row % 2}' for row, cell in enumerate(cells * copies)]
    return "\n".join(["v,w", *lines, ""])


@pytest.mark.parametrize(
    ("cells", "options", "values"),
    [
        (["F", "N"], {}, ("F", "N")),
        (["T", "t"], {}, ("T", "t")),
        (["F", "T", "Y", "N"], {}, ("F", "N", "T", "Y")),
        (["AABB", "AaBb", "aabb"], {}, ("AABB", "AaBb", "aabb")),
        (["250.1", "250.10"], {}, ("250.1", "250.10")),
        (["250.1", "250.10", "250.2"], {"categorical": "v"}, ("250.1", "250.10", "250.2")),
        (
            [2**53, 2**53 + 1, 2**53 + 4],
            {"space": "categorical"},
            tuple(str(2**53 + k) for k in (0, 1, 4)),
        ),
        (["01", "1", "2"], {}, ("01", "1", "2")),
        (["yes", "yes", "Yes", "YES", "no", "maybe"], {}, ("maybe", "no", "yes")),
        (["é", "e\u0301", "é", "Na"], {}, ("Na", "é")),
        (["very good", "very good", "very\xa0good", "bad"], {}, ("bad", "very good")),
        (["-1", "0", "1"], {}, ("-1", "0", "1")),
        (["2", "3", "4", "5more"], {}, ("5more", "2", "3", "4")),
        (["2019", "2020", "2021"], {}, ()),
        (["1", "2", "3"], {"space": "mixed"}, ()),
        (["1", "2", "3"], {"real": ["V"]}, ()),
        (["1", "2"], {"space": "real"}, ()),
        (["1", "2"], {"binary": "v", "space": "real"}, ("1", "2")),
        (["NA", "US"], {"values": {"v": ["US", "NA", "FR"]}}, ("US", "NA", "FR")),
        (["0", "1", "-99.0"], {"missing": [-99]}, ("0", "1")),
        (["Male", "male", "male", "female"], {"merge_spellings": True}, ("female", "male")),
        (["Cat", "CAT", "dog"], {"merge_spellings": False}, ("CAT", "Cat", "dog")),
    ],
)
def test_kinds_and_values(read, cells, options, values):
    rows, schema = read(column(*cells), **options)
    assert schema.variables[0].values == values
    if len(values) >= len(cells):
        assert [values[int(code)] for code in rows[: len(cells), 0]] == [*map(str, cells)]


HEIGHTS = [f"1.{number:02}" for number in range(50, 90)]


@pytest.mark.parametrize(
    ("text", "message", "settled_by", "n_rows"),
    [
        (
            column(*HEIGHTS, "#VALUE!", copies=1),
            r"'v' holds '#VALUE!' \(line 42\).*missing\.v=",
            {"missing": {"v": "#VALUE!"}},
            41,
        ),
        (
            column(*HEIGHTS, ".", copies=1),
            r"'v' holds '\.'.*missing\.v=\[\.\]",
            {"missing": "."},
            41,
        ),
        (column(*HEIGHTS, "-999", copies=1), r"'-999'.*data\.real=\[v\]", {"real": "v"}, 41),
        (
            column(*[0, 1] * 99, -99, copies=1),
            r"'v' holds '-99'.*missing\.v=\[-99\]",
            {"missing": -99},
            199,
        ),
        (
            column(*[0, 1] * 99, 7, copies=1),
            r"'7'.*data\.categorical=\[v\]",
            {"categorical": "v"},
            199,
        ),
        (column(1, 2, 3, 4, 5, 98, 99), r"missing\.v=\[98,99\]", {"missing": [98, 99]}, 140),
        (column("250.1", "250.10", "3.5"), r"'250.10'.*beside '250.1'", {"real": "v"}, 60),
        (column("1,234", "2,500", "7,125"), r"1234 or 1.234.*data\.decimal", {"decimal": "."}, 60),
        (
            column("Male", "male", "female"),
            r"'v' holds.*merge_spellings",
            {"merge_spellings": True},
            60,
        ),
        (column(*[f"{n}%" for n in range(30)]), "without units", {"ignore": "v"}, 600),
        (
            column(*map("note{}".format, range(60)), "note1", copies=1),
            r"data\.ignore=\[v\]",
            {"ignore": "v"},
            61,
        ),
        (
            column(0, 1, 1) + "40,30\n",
            r"line 62.*totals.*skip_lines=\[-1\]",
            {"skip_lines": [-1]},
            60,
        ),
        (column(0, 1, 1) + "Total,\n", r"line 62 \('Total'\)", {"skip_lines": [62]}, 60),
        (
            column("a", "b") + column("a", "b"),
            r"line 42 .*another header",
            {"skip_lines": [42]},
            80,
        ),
        (column("a", "b").replace("w\n", "w\nkg,cm\n"), r"line 2 .*units", {"skip_lines": [2]}, 40),
        (column("a", "b") + "c,2.5\n", r"keep_lines=\[42\]", {"keep_lines": [42]}, 41),
        (
            "a,b\n" + '0,"big\n' + "1,ok\n" * 9,
            r"quote on line 2 is not closed",
            {"quotes": False},
            10,
        ),
        (
            "a,b\n" + '0,"big\n1,ok\n0,5"\n' + "1,ok\n" * 9,
            "rows up to line 4",
            {"quotes": False},
            12,
        ),
        ("1,2,3\n" + "3,1,2\n2,3,1\n1,2,1\n1,1,3\n" * 9, "names or values", {"header": True}, 36),
        ("a;b\n1.234;0\n12.000;1\n950;1\n", r"1.234 or 1234", {"decimal": ","}, 3),
        (column("yes", "no", "."), r"missing\.v=\[\.\]", {"missing": "."}, 60),
        (column("1,2", "2,3", "1"), "'1,2'.* may be a code", {"categorical": "v"}, 60),
        (column(*range(10_000, 10_009), "02134"), "may be a code", {"categorical": "v"}, 200),
        (
            "red,small\nblue,large\ngreen,medium\n",
            r"data\.header=true or false",
            {"header": False},
            3,
        ),
    ],
)
def test_what_is_ambiguous_names_its_cause_and_the_key_that_settles_it(
    read, text, message, settled_by, n_rows
):
    with pytest.raises(InputError, match=message):
        read(text)
    assert len(read(text, **settled_by)[0]) == n_rows


def test_numbers_in_any_locale(read):
    for text in ("a;b\n1,234;1.000,5\n2,5;2\n3,0;7\n", 'a,b\n1.234,"1,000.5"\n2.5,2\n3,7\n'):
        assert read(text)[0].tolist() == [[1.234, 1000.5], [2.5, 2], [3, 7]]
    ambiguous = "a|b\n1,234|0\n2,500|1\n3,125|1\n"
    assert read(ambiguous, decimal=",", separator="|")[0][:, 0].tolist() == [1.234, 2.5, 3.125]
    assert read(ambiguous, decimal=".")[0][:, 0].tolist() == [1234, 2500, 3125]


def test_identifiers_and_constants_are_left_out_with_their_reason(tmp_path):
    numbers = np.arange(30)
    columns = {
        "n": numbers + 1,
        "name": [*map("p{}".format, numbers)],
        "caseID": numbers // 2 + 500,
    }
    columns |= {"site": "Oslo", "age": numbers + 20, "ok": numbers % 2, "fine": 1}
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    summary = TableData(tmp_path / "a.csv").summary
    assert summary.variables == {"binary": ["ok", "fine"], "real": ["age"]}
    assert summary.left_out == {
        "n": "it numbers the rows",
        "name": "every row has its own text",
        "caseID": "its name marks it as an identifier",
        "site": "it holds only 'Oslo'",
    }


def test_a_constant_column_is_read_like_its_neighbours(read):
    rows, schema = read("a,b,c\n1,1,Yes\n2,1,Yes\n")
    assert rows.tolist() == [[0, 0, 1], [1, 0, 1]]
    assert Coding(schema).decode(torch.tensor([[1, 1, 0]])).values.tolist() == [[2, 2, "No"]]


def test_other_columns_are_ignored_thresholded_or_one_hot(read):
    text = "id,age,colour,ok\nA,30,red,y\nB,50,blue,n\nC,?,green,y\nD,41,,y\n"
    with pytest.raises(InputError, match=r"'id' is not binary: it holds 'A', 'B'.*ignore=\[id\]"):
        read(text, space="binary")
    rows, schema = read(text, ignore=["id"], one_hot=["colour"], thresholds={"age": 40})
    expected = [[0, 2, 1], [1, 0, 0], [9, 1, 1], [1, 9, 1]]
    assert np.nan_to_num(rows, nan=9).tolist() == expected
    assert type(schema).from_record(schema.record()) == schema


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"D,E,F\n", "no rows"),
        (b"a,b,c\n1,0,1\n1,0\n0,0,1\n", "line 3 has 2 cell"),
        (b"a,b\n1,0\n1,0,1\n0,1\n", "line 3 has 3 cell"),
        (b"1,0\n1,0,1\n0,1,1\n0,0,1\n", "line 1 has 2 cell"),
        (b"a,a\n1,0\n0,1\n", "Two columns"),
        (b"a,b\n1,0\n", "too few"),
        ("a,b\n1,0\n".encode("utf-16-le"), "not text"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        TableData(tmp_path / "bad.csv").read()


@pytest.mark.parametrize("suffix", ["csv.gz", "xlsx", "npz"])
def test_a_damaged_file_is_refused_or_gives_the_same_rows(read, tmp_path, suffix):
    rng, path = np.random.default_rng(0), tmp_path / f"whole.{suffix}"
    values = rng.integers(0, 2, (100, 4))
    if suffix == "npz":
        np.savez(path, values)
    else:
        write_table(pd.DataFrame(values, columns=list("abcd")), path)
    whole, refused = path.read_bytes(), 0
    for trial in range(40):
        content = bytearray(whole[: rng.integers(1, len(whole))] if trial % 4 == 0 else whole)
        content[rng.integers(len(content))] ^= 1 << rng.integers(8)
        try:
            assert np.array_equal(read(bytes(content), f"a.{suffix}")[0], values)
        except InputError:
            refused += 1
    assert refused > 10


def test_splits_share_out_the_rows_and_respect_their_files(tmp_path):
    rows = (np.arange(120)[:, None] >> np.arange(7)) & 1
    np.save(path := tmp_path / "rows.npy", rows[:100])
    np.save(other := tmp_path / "other.npy", rows[90:])
    parts = TableData(path).rows[:3]
    assert [len(part) for part in parts] == [70, 15, 15]
    assert len(torch.cat(parts).unique(dim=0)) == 100
    data = TableData(path, valid_path=tmp_path / "other.npy")
    assert [len(part) for part in data.rows[:3]] == [85, 30, 15]
    with pytest.raises(InputError, match=r"data\.test_path \(rows\.npy\) duplicates"):
        TableData(path, test_path=path).read()
    np.save(shuffled := tmp_path / "shuffled.npy", rows[:100][::-1])
    summary = TableData(path, valid_path=other, test_path=shuffled).summary
    assert summary.test_in_training == 1 and "Warning" in str(summary)


def test_a_value_that_only_the_test_rows_hold_is_known_and_smoothed(tmp_path):
    (train := tmp_path / "a.csv").write_text(column("red", "green"))
    (test := tmp_path / "b.csv").write_text("W,V\n1,blue\n0,red\n")
    data = TableData(train, test_path=test)
    scores = gencomp.fit(gencomp.RATSPN(), data, recipe="quick").log_prob(data.rows.test)
    assert data.rows.test.tolist() == [[0, 1], [2, 0]] and -15 < scores[0] < scores[1] - 2


def test_the_same_cells_as_other_kinds_have_another_fingerprint(tmp_path):
    (path := tmp_path / "a.csv").write_text(column(0, 1, 2))
    options = [{"space": "real"}, {}, {"real": "v"}, {"values": {"v": range(4)}}]
    assert len({TableData(path, **own).fingerprint for own in options}) == 4


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    frame = pd.DataFrame({"=id": ["=1+1", "-1", "-", "@x"]})
    write_table(frame, tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["'=id", "'=1+1", "-1", "-", "'@x"]
    write_table(frame, tmp_path / "out.xlsx")
    assert pd.read_excel(tmp_path / "out.xlsx", engine="openpyxl")["'=id"].tolist() == [
        "'=1+1",
        "-1",
        "-",
        "'@x",
    ]


def test_a_folder_stands_for_its_benchmark_triple(tmp_path):
    for part, n_rows in (("train", 3), ("valid", 2), ("test", 1)):
        (tmp_path / f"nltcs.{part}.data").write_text("0,1\n1,0\n" * n_rows)
    assert [len(part) for part in TableData(tmp_path).rows[:3]] == [6, 4, 2]


def test_a_file_too_large_for_memory_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**42)
    with pytest.raises(InputError, match=r"would need about 17,592\.2 GB"):
        read_table(tmp_path / "huge.csv")
