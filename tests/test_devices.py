"""The choice of a device and of its kernels, with torch's account of the cards made up."""

from pathlib import Path

import pytest
import torch

from gencomp import InputError
from gencomp.common import devices
from gencomp.common.devices import device_for, runs_triton
from gencomp.common.files import is_writable

BUILT_FOR = ["sm_75", "sm_80", "sm_90", "sm_100", "compute_100"]
GPU = torch.device("cuda")


@pytest.fixture
def cards(monkeypatch, tmp_path):
    def install(*capabilities):
        facts = {
            "is_available": lambda: True,
            "device_count": lambda: len(capabilities),
            "get_device_capability": lambda at: capabilities[at if isinstance(at, int) else 0],
            "get_device_name": lambda at: f"card {at}",
            "get_arch_list": lambda: BUILT_FOR,
            "set_device": current.append,
        }
        for name, fact in facts.items():
            monkeypatch.setattr(torch.cuda, name, fact)
        return current

    current, caches = [], (runs_triton, devices._first_usable_gpu)
    monkeypatch.setenv("CC", "cc")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    for own in caches:
        own.cache_clear()
    yield install
    for own in caches:
        own.cache_clear()


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (12, 0)])
def test_a_card_that_torch_has_code_for_is_taken(cards, capability, capsys):
    cards(capability)
    assert device_for("auto") == GPU and not capsys.readouterr().err


def test_another_is_passed_over_with_one_line(cards, capsys):
    cards((7, 0))
    assert device_for("auto").type == device_for("auto").type == "cpu"
    (line,) = capsys.readouterr().err.splitlines()
    assert "card 0" in line and "sm_70" in line
    with pytest.raises(InputError, match="no CUDA GPU"):
        device_for("gpu")


def test_the_next_card_takes_its_place(cards):
    current = cards((6, 1), (8, 6))
    assert device_for("auto") == torch.device("cuda", 1) and current == [1]


@pytest.mark.parametrize("lacking", ["a new card", "Triton", "a compiler", "CUDA"])
def test_triton_is_not_used_without(cards, lacking, monkeypatch):
    cards((7, 5) if lacking == "a new card" else (8, 0))
    if lacking == "Triton":
        monkeypatch.setattr(devices, "find_spec", lambda name: None)
    if lacking == "a compiler":
        monkeypatch.delenv("CC")
        monkeypatch.setenv("PATH", "")
    if lacking == "CUDA":
        monkeypatch.setattr(torch.version, "hip", "6.4")
    assert not runs_triton(GPU)


def test_triton_runs_on_ampere_even_if_its_cache_is_read_only(cards, monkeypatch, tmp_path):
    knobs = pytest.importorskip("triton.knobs")
    cards((8, 0))
    (tmp_path / "file").touch()
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "file" / "cache"))
    with knobs.cache.scope():
        assert runs_triton(GPU) and is_writable(Path(knobs.cache.dir))
