"""A failed job's account of itself."""

import traceback
from contextlib import suppress
from pathlib import Path

ERROR_FILE = "error.txt"


def leave_error(error: Exception, folder: Path) -> Path:
    """Write the error into a folder, unless it is in one already. Return where it is."""
    if "left_in" not in vars(error):
        vars(error)["left_in"] = folder
        with suppress(OSError):  # the cause may be a full disk
            folder.mkdir(parents=True, exist_ok=True)
            text = f"{error}\n\n{''.join(traceback.format_exception(error))}"
            (folder / ERROR_FILE).write_text(text, encoding="utf-8")
    return Path(vars(error)["left_in"])
