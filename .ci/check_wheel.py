"""The installed package has every file of the checkout's, and its command works on real tables."""

import io
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd

import pgm

# Each table with its target, a belief, and a floor for the accuracy that is well above its largest class.
TABLES = {
    "classic/penguins.csv": (
        "species",
        '[[between]]\ncolumn="flipper_length_mm"\nlow=205\nhigh=230\ngiven="Gentoo"',
        0.9,
    ),
    "classic/titanic.csv": ("survived", '[[between]]\ncolumn="age"\nlow=5\nhigh=60', 0.7),
    "ng_jordan/voting_records.csv": ("label", "[[prevalence]]\nproportions={democrat=0.6, republican=0.4}", 0.85),
}


def check_files(checkout, installed):
    """The list of packages in pyproject.toml is manual."""
    assert checkout not in installed.parents, f"pgm was imported from the checkout: {installed}"
    for folder, target in (
        ("pgm", installed),
        ("models", installed / "models"),
        ("inference", installed / "inference"),
    ):
        for source in (checkout / folder).rglob("*"):
            if source.suffix in (".py", ".jinja", ".typed"):
                assert (target / source.relative_to(checkout / folder)).exists(), f"the wheel lacks {source}"
    assert not list(installed.glob("*.pyi")), (
        "the checkout's stubs would hide the installed packages from type checkers"
    )
    for name in pgm.__all__:
        getattr(pgm, name)
    print(f"pgm {pgm.__version__} is whole in {installed}")


def command(*arguments):
    environment = os.environ | {"XDG_CACHE_HOME": str(Path("cache").resolve())}
    script = Path(sys.executable).with_name("pgm")
    return subprocess.run([script, *arguments], env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def check_command(path, target, beliefs, least_accuracy):
    model, stated, truth = f"{path.stem}.npz", Path(f"{path.stem}.toml"), pd.read_csv(path)
    stated.write_text(beliefs)
    command("fit", "naive-bayes", path, "--target", target, "--method", "mcmc", "--beliefs", stated, "-o", model)
    predicted = pd.read_csv(io.StringIO(command("predict", model, path)))
    accuracy = (predicted.prediction == truth[target]).mean()
    assert accuracy > least_accuracy, f"{path.name}: accuracy {accuracy}"
    low, high = (predicted.filter(like=f"{end}[").to_numpy() for end in ("low", "high"))
    assert low.shape == (len(truth), truth[target].nunique()) and (low <= high).all()
    drawn = pd.read_csv(io.StringIO(command("sample", model, "-n", "20")))
    assert len(drawn) == 20 and sorted(drawn) == sorted(truth)
    print(f"pgm fit, predict and sample ran on {path.name}: accuracy {accuracy:.3f}")


checkout = Path(sys.argv[1])
check_files(checkout, Path(pgm.__file__).parent)
data = checkout / os.environ.get("PGM_DATA", "../shared/data")
with ThreadPoolExecutor() as pool:
    list(pool.map(lambda name: check_command(data / name, *TABLES[name]), TABLES))
