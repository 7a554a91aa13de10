"""The base class of the parts of a fusion model."""

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """An immutable JSON object with finite numbers and no unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
