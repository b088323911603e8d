"""What every section of the config shares."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator


class Section(BaseModel):
    """A table of the config file. Validators raise `ValueError` with a sentence for the user."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Located(Section):
    """A section that points at data, by path or by catalog name."""

    path: Any = None
    table: str | None = None

    @model_validator(mode="after")
    def _has_one_place(self) -> Self:
        if self.path and self.table:
            raise ValueError("both path and table are set; keep one")
        if not self.path and not self.table and self._needs_place():
            raise ValueError('set path = "..." or table = "..."')
        return self

    def _needs_place(self) -> bool:
        return True

    @property
    def place(self) -> str:
        """The path or table, for messages."""
        return self.table or (self.path if isinstance(self.path, str) else ", ".join(self.path))
