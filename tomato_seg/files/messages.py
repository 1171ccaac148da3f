"""What goes wrong with a file, told in the user's terms."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager


class UnreadableImageError(ValueError):
    """The file holds no image that can be read; the message says why."""


@contextmanager
def decoding(what: str = "the file") -> Iterator[None]:
    """Turn a decoder's failure into an UnreadableImageError. Decoders raise nearly every type on a damaged file."""
    try:
        yield
    except (UnreadableImageError, MemoryError, PermissionError, ImportError):
        raise
    except NotImplementedError as error:
        raise UnreadableImageError(f"this kind of file is not supported ({error})") from error
    except Exception as error:
        raise UnreadableImageError(f"{what} is truncated or damaged ({error.__cause__ or error})") from error


@contextmanager
def without_log(library: str, text: str) -> Iterator[None]:
    """Drop a library's log records that contain `text`, while the block runs."""

    def is_kept(record: logging.LogRecord) -> bool:
        return text not in record.getMessage()

    logger = logging.getLogger(library)
    logger.addFilter(is_kept)
    try:
        yield
    finally:
        logger.removeFilter(is_kept)
