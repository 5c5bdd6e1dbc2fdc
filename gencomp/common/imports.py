"""Imports with the garbage collector at rest.

torch and Lightning make a million lasting objects. Going through them again and again, while they
load and when the process ends, takes about as long as loading them.
"""

import gc
import sys
from importlib import import_module
from types import ModuleType


def imported(name: str, for_good: bool = False) -> ModuleType:
    """`for_good` hides all that exists from later collections too; it is for our own processes."""
    if name in sys.modules:  # or each job of a sweep would hide the garbage of the last
        return import_module(name)
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        if for_good:
            gc.freeze()
        elif not gc.get_freeze_count():  # together, these move all to the oldest generation
            gc.freeze()
            gc.unfreeze()
        if was_collecting:
            gc.enable()
