"""The one record for whatever is valid but suspect."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict


class Notice(BaseModel):
    model_config = ConfigDict(frozen=True)

    kind: str
    severity: Literal["warning", "grave"] = "warning"  # only formats 1 and 2 have grave ones
    platform: str | None = None  # None where it is about the whole run
    message: str

    def about(self, platform: str) -> Self:
        return self.model_copy(update={"platform": platform})

    def __str__(self) -> str:
        return self.message if self.platform is None else f"{self.platform}: {self.message}"
