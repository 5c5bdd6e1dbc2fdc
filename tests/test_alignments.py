"""FASTA and A2M, as people save them."""

import gzip
import random
import textwrap
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gencomp
from gencomp import InputError
from gencomp.data.alignments import ALPHABETS
from gencomp.data.table_data import TableData


def write(path, text):
    path.write_bytes((gzip.compress if path.suffix == ".gz" else bytes)(text.encode()))
    return path


def fasta(sequences):
    return "".join(f">seq {place}\n{letters}\n" for place, letters in enumerate(sequences))


def read(path, **options):
    return TableData(path, held_out=0, **options).parts


@pytest.mark.parametrize("seed", range(40))
def test_any_layout_gives_the_same_codes(seed, tmp_path):
    rng = random.Random(seed)
    alphabet, is_a2m = rng.choice([*ALPHABETS]), rng.random() < 0.4
    letters, n_sites = ALPHABETS[alphabet], rng.randint(20, 90)
    codes = [rng.choices(range(len(letters)), k=n_sites) for _ in range(rng.randint(2, 12))]
    case, gap = rng.choice([(str.upper, "-"), (str.lower, "-"), (str.upper, ".")])
    lines = ["; a comment"] * rng.randint(0, 1)
    for place, row in enumerate(codes):
        text = "".join(letters[code] for code in row)
        if is_a2m:
            text = "".join(letter + rng.choice(["", "", "", "a", "..", "cg"]) for letter in text)
        else:
            text = case(text).replace("-", gap)
        lines += [f">s{place} é, 'x'", *textwrap.wrap(text, 60, break_on_hyphens=False), ""]
    name = f"family{'.a2m' if is_a2m else rng.choice(['.fasta', '.FA'])}{rng.choice(['', '.gz'])}"
    text = rng.choice(["", "\ufeff"]) + rng.choice(["\n", "\r\n", "\r", " \n"]).join(lines)
    data = read(write(tmp_path / name, text))
    assert data.schema.alphabet == alphabet and data.schema.sizes == (len(letters),) * n_sites
    assert sorted(data.train.values.tolist()) == sorted(codes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (fasta(["ACGT", "ACGT", "ACG"]), r"'seq 2' \(line 5\) has 3 sites, and most have 4"),
        (fasta(["ACGTACGTACGT", "ACG7ACGTACGT"]), "'7' at site 4"),
        ("ACGT\n", "not FASTA"),
        (fasta(["ACGTAC", "..A...", "...C.."]), "repeat the first sequence"),
    ],
)
def test_a_faulty_alignment_is_refused_at_its_place(text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read(write(tmp_path / "a.fasta", text))


def test_sequences_are_weighted_at_80_percent_and_unknown_letters_are_gaps(tmp_path):
    path = write(tmp_path / "a.fa", fasta(["AAAAA", "AAAAC", "AAACC", "GGGGN"]))
    data = read(path)
    assert sorted(data.train.weights.tolist()) == [1 / 3, 1 / 2, 1 / 2, 1]
    assert int(data.train.missing.sum()) == 1 and read(path, reweight=False).train.weights is None
    assert read(path, alphabet="protein").schema.sizes == (21,) * 5


def test_query_scores_any_mutant_and_writes_fasta(call):
    write(Path("family.fasta.gz"), fasta(["MKV-W", "MRVLW", "MKILW", "MKVLW"]))
    write(Path("mutants.fasta"), fasta(["MKVLW", "PKVLW", "MKXLW"]))
    data = "data=file data.path=family.fasta.gz data.held_out=0 data.reweight=false"
    call(f"run {data} model=independent model.alpha=1 hydra.run.dir=model")
    call("query run=model task=score input=mutants.fasta output=scores.csv")
    scores = pd.read_csv("scores.csv", index_col="sequence").log_probability
    assert scores["seq 0"] - scores["seq 1"] == pytest.approx(np.log(4 + 1), abs=1e-5)
    call("query run=model task=impute input=mutants.fasta output=filled.fasta")
    assert Path("filled.fasta").read_text() == fasta(["MKVLW", "PKVLW", "MKVLW"])
    call("query run=model task=sample n=7 output=new.fasta.gz")
    drawn = read(Path("new.fasta.gz"), alphabet="protein").train.values
    assert sorted(drawn.tolist()) == sorted(gencomp.load("model").sample(7).tolist())
    call("query run=model task=score input=mutants.fasta output=a.fasta", error="are FASTA")


def test_other_programs_habits(tmp_path):
    plain = ["MKVLW", "MRV-W", "MKILW"]
    expected = read(write(tmp_path / "a.fa", fasta(plain))).train.values
    habits = {
        "hh.a3m": f">ss_pred\nCCHHE\n>ss_conf\n98765\n{fasta(plain)}\0",
        "mafft.a2m": fasta(map(str.lower, plain)),
        "masked.fa": fasta(f"ac{letters}" for letters in plain),
    }
    for name, text in habits.items():
        data = read(write(tmp_path / name, text))
        assert data.train.values.equal(expected)
        assert any("6 small letters" in note for note in data.notes) == (name == "masked.fa")


def test_mutants_in_a_list_and_ignored_sites(call):
    write(Path("a.fa"), fasta(["MKVLW", "MRVLW", "MKXLW"]))
    call("run data=file data.path=a.fa data.held_out=0 data.ignore=[1] model=independent runs=.")
    (run,) = Path().glob("independent-*")
    model = gencomp.load(run)
    assert model.log_prob(["MrVLW", "MKiLW"]).equal(model.log_prob(["ARVLW", "AKILW"]))
    call(f"query run={run} task=sample n=2 input=a.fa output=b.fa")
    lines = Path("b.fa").read_text().splitlines()
    assert lines[:4] == [">seq 0", "MKVLW", ">seq_2 0", "MKVLW"] and len(set(lines[::2])) == 6
    call(f"query run={run} task=sample n=3 output=c.fa")
    call(f"query run={run} task=score input=c.fa output=d.csv")
