"""A network for images: small layers that all pixels share, told about the rest of the image."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from gencomp.families.autoregressive.conditionals import Cursor, Network, indicators


class ImageSizes(NamedTuple):
    image_shape: tuple[int, ...]  # a pixel's colours count as neighbouring pixels of its line
    columns: int  # of one pixel's value
    n_channels: int
    n_layers: int
    radius: int
    n_hidden: int

    @property
    def height(self) -> int:
        return self.image_shape[0]

    @property
    def width(self) -> int:
        return math.prod(self.image_shape[1:])

    @property
    def n_context(self) -> int:
        """The numbers through which a pixel hears of all that lies beyond its neighbours."""
        return math.ceil(self.n_channels / 4)

    @property
    def offsets(self) -> list[tuple[int, int]]:
        """From a pixel to its earlier neighbours."""
        up = min(self.radius, self.height - 1)
        side = min(self.radius * math.prod(self.image_shape[2:]), self.width - 1)
        window = ((i, j) for i in range(-up, 1) for j in range(-side, side + 1))
        return [offset for offset in window if offset < (0, 0)]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the parameters. A matrix is (inputs, outputs)."""
        height, width, columns, channels = self.height, self.width, self.columns, self.n_channels
        hidden, context = self.n_hidden, self.n_context
        return {
            "above_weights": ((height - 1) * width * columns, hidden),
            "above_bias": (height, hidden),
            "hidden_weights": (hidden, hidden),
            "hidden_bias": (hidden,),
            "context_weights": (hidden, width * context),
            "left_weights": (width * (width - 1) // 2 * columns * context,),
            "input_weights": (len(self.offsets) * columns + context, channels),
            "line_bias": (height, channels),
            "place_bias": (width, channels),
            "gate_weights": (self.n_layers, channels, channels),
            "gate_bias": (self.n_layers, channels),
            "layer_weights": (self.n_layers, channels, channels),
            "layer_bias": (self.n_layers, channels),
            "output_weights": (channels, columns),
            "output_bias": (columns,),
        }

    @property
    def n_parameters(self) -> int:
        return sum(map(math.prod, self.shapes.values()))


class ImageNetwork(Network):
    """A pixel's logits come from its earlier neighbours, its position and a context.

    The context is the sum of two parts. A running sum over the lines above, as in NADE, goes
    through two hidden layers once a line. The pixels to the left add to it linearly.
    """

    above_weights: nn.Parameter
    above_bias: nn.Parameter
    hidden_weights: nn.Parameter
    hidden_bias: nn.Parameter
    context_weights: nn.Parameter
    left_weights: nn.Parameter
    input_weights: nn.Parameter
    line_bias: nn.Parameter
    place_bias: nn.Parameter
    gate_weights: nn.Parameter
    gate_bias: nn.Parameter
    layer_weights: nn.Parameter
    layer_bias: nn.Parameter
    output_weights: nn.Parameter
    output_bias: nn.Parameter
    neighbours: Tensor  # (pixels, inputs): places in the flat image; one past its end is outside
    is_left: Tensor  # (inputs, context) of a line: where `left_weights` go

    def __init__(self, sizes: ImageSizes) -> None:
        super().__init__()
        self.sizes = sizes
        for name, shape in sizes.shapes.items():
            self.register_parameter(name, nn.Parameter(torch.zeros(shape)))

        height, width, columns = sizes.height, sizes.width, sizes.columns
        pixels, places = torch.arange(height * width), torch.arange(width)
        offsets = torch.tensor(sizes.offsets)
        i, j = pixels[:, None] // width + offsets[:, 0], pixels[:, None] % width + offsets[:, 1]
        inside = (i >= 0) & (j >= 0) & (j < width)
        neighbours = (i * width + j)[:, :, None] * columns + torch.arange(columns)
        neighbours = neighbours.where(inside[:, :, None], len(pixels) * columns).flatten(1)
        sources, targets = (places.repeat_interleave(n) for n in (columns, sizes.n_context))
        tables = {"order": pixels, "neighbours": neighbours, "is_left": sources[:, None] < targets}
        for name, table in tables.items():
            self.register_buffer(name, table, persistent=False)

        shared = self.input_weights.numel() + 2 * self.layer_weights.numel()
        self.pass_width = len(pixels) * max(self.input_weights.shape)
        self.cursor_width = len(pixels) * columns
        self.multiplications = len(pixels) * shared + sizes.n_parameters

    def initialise(self, generator: torch.Generator) -> None:
        for matrix in (*self.matrices(), self.output_weights):
            inputs = max(1, matrix.shape[-2])
            matrix.copy_(torch.randn(matrix.shape, generator=generator) / math.sqrt(3 * inputs))

    def weights(self) -> list[nn.Parameter]:
        return [*self.matrices(), self.left_weights, self.output_weights]

    def matrices(self) -> list[nn.Parameter]:
        above = [self.above_weights, self.hidden_weights, self.context_weights]
        return [*above, self.input_weights, self.gate_weights, self.layer_weights]

    def encode(self, values: Tensor) -> Tensor:
        """Binary values become ±1, so that no value looks like the outside, which is 0."""
        ones = indicators(values, self.sizes.columns)
        return 2 * ones - 1 if self.sizes.columns == 1 else ones

    def left_matrix(self) -> Tensor:
        matrix = self.left_weights.new_zeros(self.is_left.shape)
        return matrix.masked_scatter(self.is_left, self.left_weights)

    def context_from_above(self, sums: Tensor, dropout: float = 0.0) -> Tensor:
        """(..., width · context), from the running sums with their bias."""
        hidden = functional.dropout(sums.relu(), dropout)
        hidden = functional.linear(hidden, self.hidden_weights.T, self.hidden_bias).relu()
        return hidden @ self.context_weights

    def shared_layers(self, patches: Tensor, context: Tensor, position: Tensor) -> Tensor:
        near, far = self.input_weights.split([patches.shape[-1], context.shape[-1]])
        units = patches @ near
        units = units.add_(context @ far).add_(position.to(units.dtype))
        layers = (self.gate_weights, self.gate_bias, self.layer_weights, self.layer_bias)
        for gate_weights, gate_bias, weights, bias in zip(*layers, strict=True):
            gate = functional.linear(units, gate_weights.T, gate_bias).relu()
            units = units.addcmul(gate, functional.linear(units, weights.T, bias))
        return (units.relu() @ self.output_weights).float() + self.output_bias

    def forward(self, values: Tensor, dropout: float = 0.0) -> Tensor:
        height, width, device = self.sizes.height, self.sizes.width, values.device.type
        inputs = self.encode(values).flatten(1)
        if torch.is_autocast_enabled(device):  # before the copies for each neighbour are made
            inputs = inputs.to(torch.get_autocast_dtype(device))
        lines = inputs.unflatten(1, (height, -1))  # (rows, height, width · columns)
        steps = lines.transpose(0, 1)[:-1] @ self.above_weights.unflatten(0, (height - 1, -1))
        sums = functional.pad(steps, (0, 0, 0, 0, 1, 0)).cumsum(dim=0)  # (height, rows, hidden)
        above = self.context_from_above(sums + self.above_bias[:, None].to(sums.dtype), dropout)
        context = lines @ self.left_matrix() + above.transpose(0, 1)
        patches = functional.pad(inputs, (0, 1)).index_select(1, self.neighbours.flatten())
        return self.shared_layers(
            patches.unflatten(1, self.neighbours.shape),
            context.unflatten(2, (width, -1)).flatten(1, 2),
            (self.line_bias[:, None] + self.place_bias).flatten(0, 1),
        )

    def cursor(self, n_rows: int) -> Cursor:
        return _ImageCursor(self, n_rows)


class _ImageCursor(Cursor):
    """It adds each line to the running sums once, and works out each line's context once."""

    def __init__(self, network: ImageNetwork, n_rows: int) -> None:
        self.network, self.left, sizes = network, network.left_matrix(), network.sizes
        widths = (network.cursor_width + 1, sizes.n_hidden, sizes.width * sizes.n_context)
        self.state = [self.left.new_zeros(n_rows, width) for width in widths]

    def logits(self, step: int) -> Tensor:
        network, sizes, (inputs, sums, above) = self.network, self.network.sizes, self.state
        line, place = divmod(step, sizes.width)
        start, end = (step - place) * sizes.columns, step * sizes.columns
        if place == 0:
            last_line = slice(max(0, start - len(self.left)), start)
            sums.addmm_(inputs[:, last_line], network.above_weights[last_line])
            above.copy_(network.context_from_above(sums + network.above_bias[line]))
        units = slice(place * sizes.n_context, (place + 1) * sizes.n_context)
        return network.shared_layers(
            inputs.index_select(1, network.neighbours[step]),
            above[:, units].addmm(inputs[:, start:end], self.left[: end - start, units]),
            network.line_bias[line] + network.place_bias[place],
        )

    def write(self, step: int, values: Tensor) -> None:
        columns = self.network.sizes.columns
        self.state[0][:, step * columns : (step + 1) * columns] = self.network.encode(values)
