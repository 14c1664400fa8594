"""The installed package has every file of the checkout's, whose list in pyproject.toml is manual."""

import sys
from pathlib import Path

import pgm

checkout, installed = Path(sys.argv[1]), Path(pgm.__file__).parent
assert checkout not in installed.parents, f"pgm was imported from the checkout: {installed}"
for folder, target in (("pgm", installed), ("models", installed / "models"), ("inference", installed / "inference")):
    for source in (checkout / folder).rglob("*"):
        if source.suffix in (".py", ".jinja", ".typed"):
            assert (target / source.relative_to(checkout / folder)).exists(), f"the wheel lacks {source}"
assert not list(installed.glob("*.pyi")), "the checkout's stubs would hide the installed packages from type checkers"
for name in pgm.__all__:
    getattr(pgm, name)
print(f"pgm {pgm.__version__} is whole in {installed}")
