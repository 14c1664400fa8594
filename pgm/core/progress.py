"""Progress bars for long fits."""

import sys
from typing import Protocol, Self

_DELAY = 2.0  # seconds before an automatic bar appears


class Bar(Protocol):
    total: float

    def update(self, n: int = 1) -> object: ...

    def __enter__(self) -> Self: ...

    def __exit__(self, *error: object) -> None: ...


def progress_bar(show: bool | None, total: int | None, label: str) -> Bar:
    """A tqdm bar on standard error. ``None`` shows it for a long fit in a terminal or notebook."""
    from tqdm import tqdm

    in_notebook = "ipykernel" in sys.modules
    if in_notebook and "ipywidgets" in sys.modules:
        from tqdm.auto import tqdm
    watched = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    return tqdm(
        total=total,
        desc=label,
        disable=not (watched if show is None else show),
        delay=_DELAY if show is None else 0,
        leave=bool(show),
    )
