"""The text of a file that a person saved."""

import codecs
import contextlib

from pgm.core.errors import InputError, warn


def decode_text(content: bytes, encoding: str | None, remedy: str, declared: str | None = None) -> str:
    """In ``encoding``; else as the byte-order mark says, or as UTF-8; else as Windows-1252, with a warning.

    What the file has ``declared`` counts only if it is not UTF-8, since editors leave such claims as they are.
    ``remedy`` tells the user how to settle the encoding.
    """
    marked = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode(encoding or ("utf-16" if marked else "utf-8"))
        text.encode()  # some codecs can yield lone surrogates
    except LookupError:
        raise InputError(f"There is no text encoding called {encoding!r}. {remedy}") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        if encoding or marked:
            raise InputError(f"Line {line} is not valid {encoding or 'UTF-16'} text. {remedy}") from None
        if declared:
            with contextlib.suppress(InputError):
                return decode_text(content, declared, remedy)
        text = decode_text(content, "cp1252", remedy)
        warn(f"Line {line} is not UTF-8, so the file is read as Windows-1252. If letters look wrong: {remedy}")
    if "\0" in text[:4]:
        raise InputError(f"The file is not text, or it is UTF-16 without a byte-order mark. {remedy}")
    return text.removeprefix("\ufeff").removesuffix("\x1a")
