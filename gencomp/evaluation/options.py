"""What a run measures beside likelihood. These are the `evaluation.*` keys."""

from pydantic import Field, PositiveInt

from gencomp.common.limits import Effort
from gencomp.common.settings import Settings


class EvaluationOptions(Settings):
    masks: list[str] | None = None  # left and bottom for images, random for tables
    hidden_share: float = Field(0.5, gt=0, le=1)  # of a random mask
    rows: PositiveInt = 10_000  # the first test rows, for completion and reconstruction
    effort: Effort = 1.0  # of sampled queries
    pictures: bool = True
