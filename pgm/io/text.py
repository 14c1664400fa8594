"""From the bytes of a file that a person saved to its text."""

import codecs
import gzip
import io
import zlib

from bs4.dammit import EncodingDetector, UnicodeDammit

from pgm.core.errors import InputError, warn
from pgm.core.wording import Message


def unzipped(content: bytes, most: int) -> bytes:
    """The content, unpacked if it is gzip. A few bytes can unpack to any size, so there is a limit."""
    if not content.startswith(b"\x1f\x8b"):
        return content
    pieces = []
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            while stream.tell() <= most and (piece := stream.read(2**20)):
                pieces.append(piece)
    except (OSError, EOFError, zlib.error) as error:
        template = "The file starts as gzip data, but cannot be read: it is truncated or damaged ({why})."
        raise InputError(template, cause="damaged file", why=str(error)) from None
    if sum(map(len, pieces)) > most:
        raise InputError("The file unpacks to more than the limit of {most:,} MiB.", cause="memory", most=most >> 20)
    return b"".join(pieces)


def decode_text(content: bytes, encoding: str | None, remedy: str) -> str:
    """In ``encoding``; else in Unicode, or as an XML declaration says; else in Windows-1252, with a warning.

    ``remedy`` tells the user how to settle the encoding.
    """
    # No statistical guess: on a short table it takes French for Hebrew. Latin-1 fits any bytes, so it comes last.
    in_order = ["utf-8", EncodingDetector.find_declared_encoding(content) or "utf-8", "latin-1"]
    known = encoding or ("utf-8" if content in (b"", codecs.BOM_UTF8) else None)  # the library logs an empty text
    found = known or str(UnicodeDammit(content, user_encodings=in_order).original_encoding)
    is_guess = found == "latin-1" and not encoding
    try:
        text = content.decode(found := "cp1252" if is_guess else found)
        text.encode()  # some codecs can yield lone surrogates
    except (LookupError, UnicodeError) as error:
        template = "Line {row} is not valid {name} text. {remedy}"
        if isinstance(error, LookupError):
            template = "There is no text encoding called {name!r}. {remedy}"
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(template, cause="encoding", row=line, name=found, remedy=remedy) from None
    if "\0" in text[:4]:
        template = "The file is not text, or it is UTF-16 without a byte-order mark. {remedy}"
        raise InputError(template, cause="encoding", remedy=remedy)
    if is_guess:
        line = content.decode(errors="replace").partition("\ufffd")[0].count("\n") + 1
        template = "Line {row} is not UTF-8, so the file is read as Windows-1252. If letters look wrong: {remedy}"
        warn(Message(template, "encoding", row=line, remedy=remedy))
    return text.removeprefix("\ufeff").removesuffix("\x1a")
