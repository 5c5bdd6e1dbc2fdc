import gzip
import random

import numpy as np
import pandas as pd
import pytest
import torch

from gencomp import InputError, TableData
from gencomp.data.coding import Coding, Rules
from gencomp.data.reading import read_table
from gencomp.data.writing import write_table

SPELLINGS = [
    ("0", "1"),
    ("1", "2"),
    ("n", "y"),
    ("No", "YES"),
    ("false", "True"),
    ("0.0", "1.0"),
    ("cat", "dog"),
]


def decoded(path, **rules):
    frame = read_table(path)
    coding = Coding.learn([frame], Rules(**rules))
    return coding, coding.encode(frame)


def write(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_text(text, newline="")
    return tmp_path / name


@pytest.mark.parametrize("seed", range(80))
def test_any_layout_and_spelling_gives_the_same_codes(tmp_path, seed):
    rng = random.Random(seed)
    width, separator = rng.randint(2, 6), rng.choice([",", ";", "\t", "|", " ", "   "])
    codes = [[rng.choice([0, 0, 1, 1, 2]) for _ in range(width)] for _ in range(rng.randint(0, 30))]
    codes = [[1] * width, [0] * width, *codes, [0] * width, [1] * width]
    spellings = [rng.choice(SPELLINGS) for _ in range(width)]
    gaps = ["?", "NA"] + [""] * (separator.strip(" ") != "")
    lines = [
        separator.join(
            pair[code] if code < 2 else rng.choice(gaps if column else gaps[:2])
            for column, (code, pair) in enumerate(zip(row, spellings, strict=True))
        )
        for row in codes
    ]
    for _ in range(rng.randint(0, 2)):
        lines.insert(rng.randint(0, len(lines)), "")
    if named := rng.random() < 0.6:
        title = rng.choice(
            [[], ["Survey"], ["sep=" + separator[0]], ["Survey" + separator * (width - 1), ""]]
        )
        lines = [*title, separator.join(f"q{i}" for i in range(width)), *lines]
    text = rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n"]).join([*lines, ""])
    path = tmp_path / rng.choice(["a[1].csv", "a.txt", "a.csv.gz"])
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    coding, found = decoded(path)
    assert found.tolist() == codes and coding.named == named


def test_binary_formats(tmp_path):
    values = np.array([[0, 1, np.nan], [1, 0, 1], [1, 1, 0]])
    np.save(tmp_path / "a.npy", values)
    np.savez(tmp_path / "a.npz", anything=values)
    pd.DataFrame(values, columns=list("abc")).to_parquet(tmp_path / "a.parquet")
    for suffix in ("npy", "npz", "parquet"):
        assert decoded(tmp_path / f"a.{suffix}")[1].tolist() == [[0, 1, 2], [1, 0, 1], [1, 1, 0]]


def test_a_header_of_numbers_and_a_single_row(tmp_path):
    assert decoded(write(tmp_path, "0,1,2\n0,1,1\n1,0,0\n"))[1].tolist() == [[0, 1, 1], [1, 0, 0]]
    assert decoded(write(tmp_path, "y,n,y\n"))[1].tolist() == [[1, 0, 1]]
    assert decoded(write(tmp_path, "a,b\n1,0\n"))[1].tolist() == [[1, 0]]


def test_a_padded_title_without_a_header_and_mixed_line_ends(tmp_path):
    for text in ("Report,,\ny,n,y\nn,y,y\n", "a,b,c\r\ny,n,y\nn,y,y\r\n"):
        assert decoded(write(tmp_path, text))[1].tolist() == [[1, 0, 1], [0, 1, 1]]


def test_a_constant_column_is_read_like_its_neighbours(tmp_path):
    coding, codes = decoded(write(tmp_path, "a,b,c\n1,1,Yes\n2,1,Yes\n"))
    assert codes.tolist() == [[0, 0, 1], [1, 0, 1]]
    assert [column[0] for column in coding.decode(torch.tensor([[1, 1, 0]])).values()] == [
        "2",
        "2",
        "No",
    ]


def test_other_columns_are_ignored_thresholded_or_one_hot(tmp_path):
    path = write(tmp_path, "id,age,colour,ok\nA,30,red,y\nB,50,blue,n\nC,?,green,y\nD,41,,y\n")
    with pytest.raises(
        InputError, match=r"'id' is not binary: it holds 'A', 'B'.*data.ignore=\[id\]"
    ):
        decoded(path)
    coding, codes = decoded(path, ignore=["id"], one_hot=["colour"], thresholds={"age": 40})
    assert codes.tolist() == [[0, 0, 0, 1, 1], [1, 1, 0, 0, 0], [2, 0, 1, 0, 1], [1, 2, 2, 2, 1]]
    assert Coding.from_record(coding.record()) == coding


def test_later_tables_are_matched_by_name():
    coding = Coding.learn([pd.DataFrame({"a": ["n", "y"], "b": [1, 2]})])
    assert coding.encode(pd.DataFrame({"id": ["x"], "b": [1.0], "a": [True]})).tolist() == [[1, 0]]
    with pytest.raises(InputError, match="lacks the columns 'b'"):
        coding.encode(pd.DataFrame({"a": ["y"], "c": [1]}))
    with pytest.raises(InputError, match="'b' holds '0'; expected '1' or '2'"):
        coding.encode(pd.DataFrame({"a": ["y"], "b": [0]}))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (b"a,b\n", "too few|no rows"),
        (b"a,b,c\n1,0,1\n1,0\n0,0,1\n", "row 3 has 2 cells"),
        (b"a,b\n1,0\n1,0,1\n0,1\n", "row 3 has 3 cells"),
        (b"a,a\n1,0\n0,1\n", "Two columns"),
        (b"a,b\n1,0\n", "too few"),
        ("caf\xe9,b\n1,0\n".encode("latin-1"), "(?i)utf-8"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    (tmp_path / "bad.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        TableData(tmp_path / "bad.csv").read()


def test_splits_share_out_the_rows_and_respect_their_files(tmp_path):
    rows = (np.arange(100)[:, None] >> np.arange(7)) & 1
    np.save(path := tmp_path / "rows.npy", rows)
    parts = TableData(path).rows[:3]
    assert [len(part) for part in parts] == [70, 15, 15]
    assert len(torch.cat(parts).unique(dim=0)) == 100
    assert [len(part) for part in TableData(path, test_path=path).rows[:3]] == [85, 15, 100]


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    write_table(pd.DataFrame({"=id": ["=1+1", "-1", "-", "@x"]}), tmp_path / "out.csv", header=True)
    assert (tmp_path / "out.csv").read_text().split() == ["'=id", "'=1+1", "-1", "-", "'@x"]


def test_a_folder_stands_for_its_benchmark_triple(tmp_path):
    for part, n_rows in (("train", 3), ("valid", 2), ("test", 1)):
        write(tmp_path, "0,1\n1,0\n" * n_rows, f"nltcs.{part}.data")
    assert [len(part) for part in TableData(tmp_path).rows[:3]] == [6, 4, 2]


def test_a_file_too_large_for_memory_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(2**42)
    with pytest.raises(InputError, match=r"would need about 8,796\.1 GB"):
        read_table(tmp_path / "huge.csv")
