"""The same rows mean the same thing in any container."""

import copy
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import torch

import gencomp
from gencomp import Independent, InputError
from gencomp.data.given import as_splits

RNG = np.random.default_rng(0)
BITS = (RNG.random((60, 4)) < [0.1, 0.3, 0.6, 0.8]).astype(int)
GAPS = RNG.random(BITS.shape) < 0.1
FLOATS = np.where(GAPS, np.nan, BITS)
SURVEY = pd.DataFrame(
    {
        "vote": np.array(["no", "yes"])[BITS[:, 1]],
        "grade": pd.array(np.where(GAPS[:, 0], None, RNG.integers(1, 5, 60)), "Int8"),
        "height": RNG.normal(1.7, 0.1, 60).round(2),
        "member": pd.array(np.where(GAPS[:, 1], None, BITS[:, 2] == 1), "boolean"),
    }
)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (np.ma.array(BITS, mask=GAPS), FLOATS),
        (np.where(GAPS, None, BITS).tolist(), FLOATS),
        (pd.DataFrame(FLOATS).astype("Int64"), FLOATS),
        (pd.DataFrame(FLOATS).astype("Int64").to_numpy(object), FLOATS),
        (pd.DataFrame(BITS).astype(pd.SparseDtype(int)), BITS),
        (BITS.astype(">u2")[::-1][::-1], BITS),
        (BITS.astype(str), BITS),
        (scipy.sparse.csr_matrix(BITS), BITS),
        (scipy.sparse.coo_array(FLOATS), FLOATS),
        (torch.tensor(BITS).to_sparse(), BITS),
    ],
)
def test_arrays(rows, expected):
    model = gencomp.fit(Independent(), rows)
    means = (np.nansum(expected, axis=0) + 1) / ((expected == expected).sum(axis=0) + 2)
    np.testing.assert_allclose(model.marginals([[np.nan] * 4])[0], means, atol=1e-6)
    np.testing.assert_equal(model.encode(rows).floats().numpy(), expected)


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        pa.Table.from_pandas,
        lambda frame: frame.astype("category"),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv())),
    ],
)
def test_frames(convert):
    ours, theirs = as_splits(SURVEY), as_splits(convert(SURVEY))
    assert ours.fingerprint == theirs.fingerprint and ours.schema.sizes == (2, 4, 0, 2)
    assert ours.schema.digest == theirs.schema.digest


def test_a_file_its_frame_and_its_own_rows_score_alike(tmp_path):
    SURVEY.to_csv(tmp_path / "a.csv", index=False)
    SURVEY.iloc[:, ::-1].to_parquet(tmp_path / "b.parquet")
    data, reordered = (gencomp.TableData(tmp_path / name) for name in ("a.csv", "b.parquet"))
    model = gencomp.fit(gencomp.RATSPN(epochs=2), data, recipe="quick")
    expected = model.log_prob(SURVEY).sort().values
    for rows in (torch.cat(data.rows[:3]), torch.cat(reordered.rows[:3]), SURVEY.to_numpy()):
        torch.testing.assert_close(model.log_prob(rows).sort().values, expected)
    again = gencomp.fit(gencomp.RATSPN(epochs=2), data.rows.train[:20], recipe="quick")
    assert again.schema == model.schema


def test_decoded_rows_keep_their_types_and_gaps():
    model = gencomp.fit(gencomp.RATSPN(epochs=1), SURVEY, recipe="quick")
    drawn = model.coding.decode(samples := model.sample(20))
    assert [dtype.kind for dtype in drawn.dtypes] == list("Oifb")
    assert torch.equal(model.log_prob(drawn), model.log_prob(samples))


def test_columns_match_by_label():
    frame = pd.DataFrame(BITS)[[3, 1, 0, 2]]
    model = gencomp.fit(Independent(), frame)
    for rows in (frame.sort_index(axis=1), frame.assign(id=range(60)), frame.to_numpy()):
        assert torch.equal(model.log_prob(rows), model.log_prob(frame))
    model = gencomp.fit(Independent(), pd.DataFrame({"a": ["n", "y"], "b": [1, 2]}))
    new = pd.DataFrame({"id": ["x"], "B": [1.0], "a": [True]})
    assert model.encode(new).values.tolist() == [[1, 0]]
    with pytest.raises(InputError, match="lacks the columns 'b'"):
        model.encode(pd.DataFrame({"a": ["y"], "c": [1]}))
    with pytest.raises(InputError, match=r"'b' holds '0' \(row 1\).*only '1', '2'"):
        model.encode(pd.DataFrame({"a": ["y"], "b": [0]}))


def test_an_array_that_reads_in_two_ways_is_refused():
    frame = pd.DataFrame(BITS + 1, columns=list("abcd"))
    model = gencomp.fit(Independent(), frame)
    expected = model.log_prob(frame)
    assert all(torch.equal(model.log_prob(rows), expected) for rows in (BITS, BITS + 1))
    for rows in ([[1, 1, 1, 1]], torch.ones(1, 4)):
        with pytest.raises(InputError, match="a value of the training table or a code"):
            model.log_prob(rows)
    ones = model.sample(given=pd.DataFrame([[2] * 4], columns=frame.columns))
    for rows in (ones, ones[:1].double(), copy.deepcopy(ones), torch.cat([ones, ones])[1:, :]):
        assert model.encode(rows).values.tolist() == [[1] * 4]
    torch.save(ones, buffer := io.BytesIO())
    buffer.seek(0)
    assert {type(own) for own in (torch.load(buffer), ones + 1, ones[:, [1, 0, 2, 3]])} == {
        torch.Tensor
    }


@pytest.mark.parametrize(
    "keywords",
    [
        {"seed": np.arange(3)[1], "budget": np.int64(500), "image_shape": np.array([2, 2])},
        {"y": pd.cut(pd.Series(BITS.sum(axis=1)), 2)},
        {"y": pd.Series(pd.to_datetime(["2020-01-01", "2021-01-01"] * 30))},
        {"y": np.array(["a", "b"] * 30), "missing": [np.int64(9)]},
    ],
)
def test_what_save_writes_load_opens(keywords, tmp_path):
    model = gencomp.RATClassifier(epochs=np.int64(1))
    gencomp.fit(model, BITS, recipe="quick", **{"y": BITS[:, 1]} | keywords)
    gencomp.save(model, tmp_path)
    assert gencomp.load(tmp_path).predict(BITS) == model.predict(BITS)


def test_a_damaged_checkpoint_is_refused_or_gives_the_same_model(tmp_path):
    model, rng = gencomp.fit(gencomp.SPN(epochs=1), BITS, recipe="quick"), np.random.default_rng(0)
    gencomp.save(model, path := tmp_path / "model.ckpt")
    whole, refused = path.read_bytes(), 0
    for _ in range(400):
        content = bytearray(whole)
        content[rng.integers(len(whole))] ^= 1 << rng.integers(8)
        path.write_bytes(content)
        try:
            assert torch.equal(gencomp.load(path).log_prob(BITS), model.log_prob(BITS))
        except InputError:
            refused += 1
    assert refused > 150
