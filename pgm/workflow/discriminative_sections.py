from typing import Any

SECTIONS: tuple[Any, ...] = ()
