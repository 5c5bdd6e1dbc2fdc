"""Train one model, evaluate it and save it.

python -m gencomp.run model=rbm data=fashion
"""

from gencomp.cli import command

if __name__ == "__main__":
    command("run")()
