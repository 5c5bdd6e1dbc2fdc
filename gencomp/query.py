"""Ask a saved model.

python -m gencomp.query run=DIR task=score input=new.csv output=scores.csv
"""

from gencomp.cli import command

if __name__ == "__main__":
    command("query")()
