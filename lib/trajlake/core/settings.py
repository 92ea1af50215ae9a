"""The base of every group of settings, and the settings that all readers share."""

import codecs
from typing import Any, Literal, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from trajlake.core.errors import InputError


class Section(BaseModel):
    """A frozen group of settings that refuses unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        """Validate `values`, reporting every mistake in one `InputError`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError("; ".join(map(_describe, error.errors()))) from None


def _describe(mistake: Any) -> str:
    name = ".".join(map(str, mistake["loc"]))
    if mistake["type"] == "extra_forbidden":
        return f"unknown setting '{name}' (docs/settings.md lists them all)"
    return f"setting '{name}' = {mistake['input']!r}: {mistake['msg']}"


class ReadSettings(Section):
    """How text in input files is understood."""

    timezone: str = "UTC"
    encoding: str = "utf-8"
    date_order: Literal["dmy", "mdy"] | None = None
    # The name that trajlake uses -> the name in the files.
    columns: dict[str, str] = {}

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except (ZoneInfoNotFoundError, OSError):
            raise ValueError("use an IANA zone such as Asia/Shanghai") from None
        return name

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError("use a codec name such as utf-8 or gbk") from None
