"""Estimate a saved model's likelihood again.

python -m gencomp.evaluate run=DIR ais.steps=30000
"""

from gencomp.cli import command

if __name__ == "__main__":
    command("evaluate")()
