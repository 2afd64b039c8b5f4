from ood_engine.cli import command

command()
