"""A dataset's policy: the checks before a version is published, and the retention of versions."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field

from mapfold.spec.params import Size

DEFAULT_CACHE_SIZE = ByteSize(10 << 30)


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class Checks(StrictModel):
    min_rows: int = Field(0, ge=0)
    max_drop: float | None = Field(None, ge=0, le=1)
    """The largest fraction by which the row count may fall below the current version's."""
    sql: Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    """Statements that select invalid rows."""


class Retention(StrictModel):
    """If both limits are set, a version expires only when it exceeds both. They apply within each date."""

    keep: int | None = Field(None, ge=1)
    keep_days: float | None = Field(None, gt=0)
    max_dates: int | None = Field(None, ge=1)


class Policy(StrictModel):
    checks: Checks = Field(default_factory=Checks)
    retention: Retention = Field(default_factory=Retention)
    cache_size: Size = DEFAULT_CACHE_SIZE
