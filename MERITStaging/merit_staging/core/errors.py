"""The one error that users are meant to see."""


class MeritError(Exception):
    """An input was refused. `code` is for programs; the message gives the cause and the remedy on one line."""

    def __init__(self, code: str, cause: str, remedy: str) -> None:
        super().__init__(code, cause, remedy)
        self.code, self.cause, self.remedy = code, cause, remedy

    def __str__(self) -> str:
        return " ".join(f"{self.cause} {self.remedy}".split())
