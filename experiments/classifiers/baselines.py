"""The RAT-SPN paper's MLPs, at a given parameter count."""

import copy
import math

import torch
from torch import nn

from gencomp.data.shifting import shifted

EPOCHS, BATCH, DEPTH = 30, 256, 2


class MLP(nn.Module):
    """With dropout; `plus` adds batch normalisation and Xavier's initialisation.

    A missing pixel is given its training mean. With `rescales`, the others are then scaled up
    to make good the loss, as dropout does in training.
    """

    rescales = False

    def __init__(self, rows, n_classes, n_parameters, plus):
        super().__init__()
        self.register_buffer("centres", rows.mean(dim=0))
        self.register_buffer("scale", rows.var(dim=0).mean().sqrt())
        n_inputs = rows.shape[1]
        linear = n_inputs + n_classes + DEPTH * (3 if plus else 1)  # the count's term in the width
        width = int(
            (math.sqrt(linear**2 + 4 * (DEPTH - 1) * n_parameters) - linear) / (2 * DEPTH - 2)
        )
        layers = [nn.Dropout(0.25)]
        for size in (n_inputs, *[width] * (DEPTH - 1)):
            layers += [nn.Linear(size, width), *[nn.BatchNorm1d(width)] * plus]
            layers += [nn.ReLU(), nn.Dropout(0.25)]
        self.layers = nn.Sequential(*layers, nn.Linear(width, n_classes))
        for layer in self.layers if plus else ():
            if isinstance(layer, nn.Linear):
                nn.init.xavier_uniform_(layer.weight)

    def forward(self, rows):
        observed = rows.isfinite().float().mean(dim=1, keepdim=True) if self.rescales else 1
        return self.layers(((rows - self.centres) / self.scale / observed).nan_to_num())

    @torch.no_grad()
    def predict_proba(self, rows):
        return self.eval()(rows).softmax(dim=1)

    @torch.no_grad()
    def log_prob(self, rows):
        """The mock likelihood: the outputs averaged as if they were a RAT-SPN's roots."""
        return self.eval()(rows).logsumexp(dim=1) - math.log(self.layers[-1].out_features)

    @property
    def n_parameters(self):
        return sum(parameter.numel() for parameter in self.parameters())

    def fit(self, data):
        """Adam with a falling rate, on the RAT-SPN's shifts. The best epoch on validation stays."""
        steps = EPOCHS * math.ceil(len(data.train) / BATCH)
        optimizer = torch.optim.Adam(self.parameters(), 2e-3, fused=True)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, steps)
        best = (0, None)
        for _ in range(EPOCHS):
            for batch in torch.randperm(len(data.train)).split(BATCH):
                rows = shifted(
                    data.train[batch], data.schema.image_shape, 0.5, torch.default_generator
                )
                optimizer.zero_grad()
                nn.functional.cross_entropy(self.train()(rows.values), rows.labels).backward()
                optimizer.step()
                schedule.step()
            correct = int(
                (
                    self.predict_proba(data.validation.values).argmax(dim=1)
                    == data.validation.labels
                ).sum()
            )
            if correct >= best[0]:
                best = (correct, copy.deepcopy(self.state_dict()))
        self.load_state_dict(best[1])
        return self
