"""The user's module, behind the capabilities that it turns out to have."""

from typing import Any

import torch
from torch import Tensor, nn

from gencomp.common.draws import draw_seed
from gencomp.common.seeds import seeded_globally, stream
from gencomp.common.settings import UnsuitedError
from gencomp.families.module.errors import users_code
from gencomp.models.exact import with_observed
from gencomp.models.likelihood import Standing
from gencomp.rows.batch import Batch
from gencomp.rows.schema import Schema

NOT_CHECKED_YET = Standing("unchecked", caveat="it has not been checked to sum to one")
PROBE_ROWS, ROUNDING = 16, 1e-3


class Outside(nn.Module):
    """Its methods take int64 codes `x`, and where rows may have gaps, a bool mask `observed`."""

    module: Any

    def __init__(self, module: nn.Module, schema: Schema, source: str) -> None:
        super().__init__()
        self.module, self.schema, self.source = module, schema, source
        self.verdict = NOT_CHECKED_YET
        self.saved_probe: list[float] | None = None  # until it has been compared
        adapters = {
            "marginal_log_prob": self._marginal_log_prob,
            "marginals": self._marginals,
            "reconstruct": self._reconstruct,
            "memberships": self._memberships,
            "sample": self._sample,
            "draw": self._draw,
            "max_product": self._max_product,
            "configure_optimizers": self._configure_optimizers,
        }
        vars(self).update({name: call for name, call in adapters.items() if hasattr(module, name)})

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.empty(0)).device

    @property
    def row_width(self) -> int:
        """We cannot know what it holds for a row. A pass through a dense layer is a fair guess."""
        n_values = sum(self.schema.sizes)
        return n_values + sum(map(Tensor.numel, self.parameters())) // n_values

    def _call(self, name: str, shape: tuple[int | None, ...], *arguments: Any) -> Tensor:
        with users_code(self._named(name)):
            answer = getattr(self.module, name)(*arguments)
        found = tuple(answer.shape) if isinstance(answer, Tensor) else ()
        if len(found) != len(shape) or any(
            b not in (a, None) for a, b in zip(found, shape, strict=True)
        ):
            wanted = ", ".join("any" if size is None else str(size) for size in shape)
            raise UnsuitedError(
                f"{self._named(name)} must give a tensor of shape ({wanted}), not "
                f"{found if isinstance(answer, Tensor) else type(answer).__name__}."
            )
        self._require_range(name, answer)
        return torch.as_tensor(answer)

    def _named(self, method: str) -> str:
        return f"{type(self.module).__name__}.{method}"

    def _require_range(self, name: str, answer: Tensor) -> None:
        if name in ("sample", "draw", "max_product"):
            sizes = torch.tensor(self.schema.sizes, device=answer.device)
            if not ((answer >= 0) & (answer < sizes) & (answer.double() % 1 == 0)).all():
                raise UnsuitedError(f"{self._named(name)} must give codes from 0 to size - 1.")
        elif not name.endswith("log_prob"):
            if not ((answer >= -ROUNDING) & (answer <= 1 + ROUNDING)).all():
                raise UnsuitedError(f"{self._named(name)} must give probabilities, from 0 to 1.")
        elif self.training and torch.is_grad_enabled() and not answer.requires_grad:
            raise UnsuitedError(f"{self._named(name)} has no gradient to the parameters.")

    def _with_gaps(self, name: str, rows: Batch, *shape: int | None) -> Tensor:
        return self._call(name, (len(rows), *shape), rows.values.long(), ~rows.missing)

    @property
    def _shape_of_means(self) -> tuple[int, ...]:
        return (len(self.schema),) + (max(self.schema.sizes),) * (not self.schema.is_binary)

    def log_prob(self, rows: Batch) -> Tensor:
        if not len(rows):
            return rows.values.new_zeros(0, dtype=torch.float64)
        return self._call("log_prob", (len(rows),), rows.values.long()).double()

    differentiable_log_prob = log_prob

    def _marginal_log_prob(self, rows: Batch) -> Tensor:
        return self._with_gaps("marginal_log_prob", rows).double()

    def _marginals(self, rows: Batch) -> Tensor:
        return with_observed(
            self._with_gaps("marginals", rows, *self._shape_of_means), rows, self.schema
        )

    def _reconstruct(self, rows: Batch) -> Tensor:
        return self._with_gaps("reconstruct", rows, *self._shape_of_means)

    def _memberships(self, rows: Batch) -> Tensor:
        return self._with_gaps("memberships", rows, None)

    def _max_product(self, rows: Batch) -> Tensor:
        return self._with_gaps("max_product", rows, len(self.schema)).float()

    def _draw(self, rows: Batch, generator: torch.Generator) -> Tensor:
        with seeded_globally(rows.values.device, draw_seed(generator)):
            return self._with_gaps("draw", rows, len(self.schema)).float()

    def _sample(self, n: int, generator: torch.Generator) -> Tensor:
        with seeded_globally(self.device, draw_seed(generator)):
            return self._call("sample", (n, len(self.schema)), n).float()

    def _configure_optimizers(self) -> Any:
        with users_code(self._named("configure_optimizers")):
            return self.module.configure_optimizers()

    @torch.no_grad()
    def _probe(self) -> list[float]:
        """Its scores of some fixed random rows, which give away none of the user's."""
        shares = torch.rand(PROBE_ROWS, len(self.schema), generator=stream("probe"))
        codes = (shares * torch.tensor(self.schema.sizes)).long()
        return self.log_prob(Batch(codes.to(self.device))).tolist()

    def standing(self, rows: Batch) -> Standing:
        if self.saved_probe is not None:
            then, now = torch.tensor([self.saved_probe, self._probe()])
            if not torch.allclose(now, then, ROUNDING, ROUNDING, equal_nan=True):
                self.verdict = Standing(
                    "unchecked",
                    failure="it scores rows otherwise than when it was saved, so its code differs "
                    "or it holds state outside its state_dict",
                )
            self.saved_probe = None
        return self.verdict

    def memory(self) -> dict[str, Any]:
        verdict = self.verdict
        return {
            "source": self.source,
            "verdict": (verdict.kind, verdict.failure, verdict.caveat),
            "probe": self.saved_probe or (None if self.training else self._probe()),
        }

    def recall(self, memory: dict[str, Any]) -> None:
        """A verdict holds for the code that it was reached on. A failure holds for the weights."""
        kind, failure, caveat = memory["verdict"]
        self.saved_probe = memory["probe"]
        if failure or memory["source"] == self.source:
            self.verdict = Standing(kind, None, failure, caveat)
        else:
            self.verdict = Standing(
                "unchecked", caveat="its source has changed since it was checked"
            )
