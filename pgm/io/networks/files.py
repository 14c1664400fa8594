"""From a path to a network and back: compression, text encoding and the choice of format."""

import gzip
import os
import re
from collections.abc import Callable
from pathlib import Path

from pgm.core.arguments import check_choice
from pgm.core.errors import InputError, about, listing

from ..paths import PathLike, replacing
from ..text import decode_text, unzipped
from . import bif, elements, hugin, linear_gaussian, uai, xdsl, xmlbif
from .content import MOST_BYTES, Network, fail

_WRITERS: dict[str, Callable[[Network], str]] = {
    ".bif": bif.write,
    ".xml": xmlbif.write,
    ".xmlbif": xmlbif.write,
    ".bifxml": xmlbif.write,
    ".net": hugin.write,
    ".xdsl": xdsl.write,
    ".uai": uai.write,
    ".json": linear_gaussian.write,
}
_FIRST_WORD = re.compile(r"(?:\s+|(?://|%|#)[^\n]*|/\*.*?\*/)*+([<{]|\w*)", re.DOTALL)
_READERS: dict[str, Callable[[str, bool], Network]] = {
    **dict.fromkeys(("network", "variable", "probability"), bif.read),
    **dict.fromkeys(("net", "node", "discrete", "continuous", "class", "potential"), hugin.read),
    **dict.fromkeys(("markov", "bayes"), uai.read),
}


def read_network(path: PathLike, normalize: bool = False) -> Network:
    """The format and the compression are told from the content, whatever the file is called."""
    check_choice("normalize", normalize, (False, True))
    if os.path.isdir(path):
        raise InputError("Cannot read {path}: it is a folder. Give a file name.", cause="path", path=os.fspath(path))
    with open(path, "rb") as file:
        content = file.read(MOST_BYTES + 1)
    with about(path):
        return _parse(_decode(content), normalize)


def write_network(path: PathLike, network: Network) -> None:
    """In the format of the path's suffix, gzipped if ``.gz`` follows it."""
    name = Path(path).name.lower()
    write = _WRITERS.get(Path(name.removesuffix(".gz")).suffix)
    if write is None:
        template = "Cannot tell a format from the name {path}. End it in one of {endings}."
        raise InputError(template, cause="path", path=os.fspath(path), endings=listing(_WRITERS))
    if network.regressions and write is not linear_gaussian.write:
        raise InputError("Gaussian nodes can be written only as JSON. End the name in .json.", cause="format")
    content = write(network).encode()
    with replacing(path) as file:
        file.write(gzip.compress(content, mtime=0) if name.endswith(".gz") else content)


def _decode(content: bytes) -> str:
    if len(content) > MOST_BYTES:
        raise InputError("the file holds more than the limit of {most} MiB.", cause="memory", most=MOST_BYTES >> 20)
    text = decode_text(unzipped(content, MOST_BYTES), None, "Save it as UTF-8.")
    if "\0" in text:
        raise InputError("the file is not text. Save it as UTF-8.", cause="encoding")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _parse(source: str, normalize: bool) -> Network:
    found = _FIRST_WORD.match(source)
    assert found is not None
    if found[1] == "<":
        root = elements.parse(source)
        if root.tag not in ("bif", "smile"):
            fail(root.line, f"the root element is <{root.tag}>, and neither XMLBIF's <BIF> nor XDSL's <smile>.")
        return (xmlbif if root.tag == "bif" else xdsl).read(root, normalize)
    if found[1] == "{":
        return linear_gaussian.read(source)
    if bif.SIGN.search(source):  # any text may come first
        return bif.read(source, normalize)
    if found[1].lower() not in _READERS:
        what = "this is not the start of" if source.strip() else "the file is empty, and so not"
        fail(source.count("\n", 0, found.end()) + 1, f"{what} a BIF, XMLBIF, Hugin NET, XDSL, UAI or JSON network.")
    return _READERS[found[1].lower()](source, normalize)
