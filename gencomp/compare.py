"""Rank every family at one budget.

python -m gencomp.compare data=fashion
"""

from gencomp.cli import command

if __name__ == "__main__":
    command("compare")()
