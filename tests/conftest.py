import gc
import itertools
import os
from pathlib import Path

import hypothesis
import jax
import pytest

MAPS = Path("/proc/self/maps")

os.environ["MPLBACKEND"] = "Agg"
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # in the two test processes, whose idle threads would spin against each other
for name, value in {
    "jax_compilation_cache_dir": str(Path(__file__).parents[1] / ".cache" / "jax"),
    "jax_persistent_cache_min_compile_time_secs": 0.05,
}.items():
    jax.config.update(name, value)
    os.environ[name.upper()] = str(value)  # for the processes that tests start

hypothesis.settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    """Compiling is most of the quick tests' time, so they get plainer machine code. The long ones get the users'."""
    if config.option.markexpr != "long" and jax.__version_info__ < (0, 11):  # later ones lack the first flag
        os.environ["XLA_FLAGS"] = (
            "--xla_cpu_use_fusion_emitters=false --xla_backend_optimization_level=1 "
            "--xla_cpu_parallel_codegen_split_count=1 --xla_llvm_disable_expensive_passes=true"
        )


@pytest.hookimpl(tryfirst=True)  # before -m chooses
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "contract":
            item.add_marker("contract")


_finished = itertools.count(1)


def pytest_runtest_logfinish():
    """Each kernel holds several memory maps, and XLA crashes when a process reaches Linux's limit of 65,530."""
    if next(_finished) % 40 == 0 and MAPS.exists() and MAPS.read_bytes().count(b"\n") > 45_000:
        jax.clear_caches()
        gc.collect()
