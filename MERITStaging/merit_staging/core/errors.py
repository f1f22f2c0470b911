"""The one error that users are meant to see, and how a lack of memory becomes that error."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

# Native libraries have no exception for it. A thread's stack and a library's code need address space too.
_NO_MEMORY = re.compile(
    "bad[ _]alloc|failed to allocate|allocate memory|out of memory|not enough memory|memory allocation failed"
    "|can't start new thread|unable to create a thread|pthread_create|^resource temporarily unavailable"
    "|failed to map segment|cannot map zero-fill pages|paging file is too small",
    re.IGNORECASE,
)


class MeritError(Exception):
    """An input was refused. `code` is for programs; the message gives the cause and the remedy on one line."""

    def __init__(self, code: str, cause: str, remedy: str) -> None:
        super().__init__(code, cause, remedy)
        self.code, self.cause, self.remedy = code, cause, remedy

    def __str__(self) -> str:
        return " ".join(f"{self.cause} {self.remedy}".split())


@contextmanager
def memory_explained(remedy: str = "Close other programs, or use a machine with more memory.") -> Iterator[None]:
    """Raise `out_of_memory` for any error that a lack of memory caused, whatever it was called on the way up.

    It serves as a decorator too: `@memory_explained()`.
    """
    try:
        yield
    except Exception as error:
        if not lacks_memory(error) or (isinstance(error, MeritError) and error.code == "out_of_memory"):
            raise
        raise MeritError("out_of_memory", "There is not enough memory.", remedy) from error


def lacks_memory(error: BaseException | None) -> bool:
    """Whether this error, or one that led to it, is a failure to get memory."""
    if error is None:
        return False
    if isinstance(error, OSError) and error.errno:
        return error.errno == errno.ENOMEM or getattr(error, "winerror", None) in (8, 1455)
    said = not isinstance(error, MeritError) and _NO_MEMORY.search(str(error))
    return isinstance(error, MemoryError) or bool(said) or lacks_memory(error.__cause__ or error.__context__)
