"""Make tables, figures and a page from any folder of runs.

python -m gencomp.report runs=DIR
"""

from gencomp.cli import command

if __name__ == "__main__":
    command("report")()
