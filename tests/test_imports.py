import gc

import pytest

from gencomp.common.imports import imported


@pytest.mark.parametrize("collecting", [True, False])
def test_the_collector_rests_during_an_import_and_is_left_as_it_was(
    collecting, tmp_path, monkeypatch
):
    name = f"notes_the_collector_{collecting}"
    (tmp_path / f"{name}.py").write_text("import gc; during = gc.isenabled()", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    n_frozen = gc.get_freeze_count()
    (gc.enable if collecting else gc.disable)()
    try:
        assert not imported(name).during
        with pytest.raises(ModuleNotFoundError):
            imported("gencomp.absent")
        assert gc.isenabled() == collecting and gc.get_freeze_count() <= n_frozen
    finally:
        gc.enable()
