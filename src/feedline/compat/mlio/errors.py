"""MLIO's exceptions, and Feedline's errors in their terms."""

from __future__ import annotations

from feedline.core.errors import BadSampleError, DataError, FeedlineError, StorageError
from feedline.formats.recordio.framing import Damage, TooLargeError
from feedline.stores import compressed


class MLIOError(FeedlineError, RuntimeError):
    """The base of the others."""


class NotSupportedError(MLIOError):
    """The stream or store cannot do this."""


class StreamError(MLIOError):
    """A stream cannot be read."""


class InflateError(StreamError):
    """A compressed stream is damaged."""


class RecordError(MLIOError):
    """A stream cannot be divided into records."""


class RecordTooLargeError(RecordError):
    """A record or a line is over its limit."""


class CorruptRecordError(RecordError):
    """A record is cut off, or its parts are out of order."""


class CorruptHeaderError(CorruptRecordError):
    """A record starts wrongly."""


class CorruptFooterError(CorruptRecordError):
    """A record ends wrongly."""


class DataReaderError(MLIOError):
    """The data set cannot be read. `__cause__` says why."""


class SchemaError(DataReaderError):
    """The data set gives no schema."""


class InvalidInstanceError(DataReaderError):
    """One instance is bad."""


def corrupt(damage: Damage, message: str) -> CorruptRecordError:
    return (CorruptHeaderError if damage.header else CorruptRecordError)(message)


def of_stream(error: Exception) -> Exception:
    """What MLIO's streams and record readers raise in place of this error."""
    cause, message = error.__cause__, str(error)
    if isinstance(error, compressed.InflateError):
        return InflateError(message)
    if isinstance(error, TooLargeError):
        return RecordTooLargeError(message.partition(" If ")[0])
    if isinstance(cause, Damage):
        return corrupt(cause, message)
    if isinstance(error, StorageError) and isinstance(cause, OSError):
        return cause
    return StreamError(message) if isinstance(error, StorageError | DataError) else error


def of_reader(error: Exception) -> Exception:
    """What MLIO's data readers raise in place of this error."""
    if isinstance(error, BadSampleError):
        return InvalidInstanceError(
            f"{described(error)}. Repair the data, or set bad_example_handling."
        )
    cause = of_stream(error)
    if not isinstance(cause, StreamError | RecordError | OSError):
        return error
    wrapped = DataReaderError(str(error if isinstance(cause, OSError) else cause))
    wrapped.__cause__ = cause
    return wrapped


def described(error: BadSampleError) -> str:
    """The error's place and cause, without advice that names an option of `feedline.open`."""
    cause = error.cause.partition(". If its length")[0].partition(". Choose features")[0]
    return BadSampleError(cause, error.file, error.position).summary
