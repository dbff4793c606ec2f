"""The reader's network: a pretrained encoder, with heads that mark spans, and its loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bethink.extraction.reader.marks import FLAGS, KINDS, LAYERS, POINTERS, SUBJECTS
from bethink.extraction.reader.windows import FEATURE_COUNT
from training.batches import IGNORED, Batch
from training.encoder import Encoder

_POINTER_WIDTH = 32
_MAX_DISTANCE = 24  # Pointers have a learned bias for each distance up to this.
# The weights of a mark's attribute, kind, subject and tense, and then of its pointers.
_DETAIL_WEIGHTS = (0.5, 2.0, 1.2, 0.6, *[0.5] * len(POINTERS))
_LAYER_WEIGHTS = {"fact": 1.0, "event": 0.4}
_FLAG_WEIGHTS = {"quoted": 0.4, "person": 0.4, "note": 0.07, "todo": 0.1, "reason": 0.07}


class SpanHead(nn.Module):
    """Predicts one layer of marks: the classes of each token, and the tokens that it points at."""

    def __init__(self, width: int, attributes: int) -> None:
        super().__init__()
        self.sizes = [attributes + 1, len(KINDS), len(SUBJECTS), 2]
        self.classes = nn.Linear(width, sum(self.sizes))
        self.queries = nn.Linear(width, len(POINTERS) * _POINTER_WIDTH)
        self.keys = nn.Linear(width, len(POINTERS) * _POINTER_WIDTH)
        nearness = -0.15 * torch.arange(-_MAX_DISTANCE, _MAX_DISTANCE + 1).abs()
        self.distance_bias = nn.Parameter(nearness.repeat(len(POINTERS), 1) / 10)
        with torch.no_grad():
            self.classes.bias[0] = 5.0  # Most tokens are unmarked.

    def forward(self, states: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of the classes and of the pointers, as `decode_marks` takes them."""
        queries, keys = (
            each(states).unflatten(-1, (len(POINTERS), _POINTER_WIDTH)).transpose(1, 2)
            for each in (self.queries, self.keys)
        )
        positions = torch.arange(states.shape[1])
        distances = (positions - positions[:, None]).clamp(-_MAX_DISTANCE, _MAX_DISTANCE)
        # The factor lets the bias learn faster. The start token, which means "none", has no bias.
        bias = 10 * self.distance_bias[:, distances + _MAX_DISTANCE] * (positions > 0)
        return self.classes(states), queries @ keys.transpose(2, 3) / _POINTER_WIDTH**0.5 + bias

    def loss(self, states: Tensor, mask: Tensor, chances: Tensor, targets: Tensor) -> Tensor:
        """Return the summed loss of a batch."""
        classes, pointers = self(states)
        attributes, *details = classes.split(self.sizes, -1)
        logs, is_marked = attributes.log_softmax(-1), chances > 0
        marked = logs.gather(-1, targets[..., :1].clamp(min=0))[..., 0]
        total = -(chances * marked + (1 - chances) * logs[..., 0])[chances >= 0].sum()
        pointers = pointers.masked_fill(mask[:, None, None] == 0, -1e4).transpose(0, 1)
        wanted = targets[is_marked]
        # A long value has more tokens than a short one, but its details matter no more.
        shares = (wanted[:, len(self.sizes) + 1] - wanted[:, len(self.sizes)] + 1) ** -0.7
        outputs = zip([attributes[..., 1:], *details, *pointers], _DETAIL_WEIGHTS, strict=True)
        wanted[:, 0] -= 1
        for column, (logits, weight) in enumerate(outputs):
            losses = functional.cross_entropy(
                logits[is_marked], wanted[:, column], reduction="none"
            )
            total += weight * (shares * losses).sum()
        return total


class ReaderNetwork(nn.Module):
    """The encoder and all of its heads."""

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.encoder, width = encoder, encoder.width
        self.features = nn.Embedding(FEATURE_COUNT, width)
        nn.init.zeros_(self.features.weight)
        self.heads = nn.ModuleDict({k: SpanHead(width, len(v)) for k, v in LAYERS.items()})
        self.flags = nn.Linear(width, len(FLAGS))
        nn.init.constant_(self.flags.bias, -3.0)

    def forward(self, ids: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        """Return the flags' chances for one window, and then each layer's classes and pointers."""
        states = self.encoder(ids[None], self.features(features)[None] / 10, None)
        layers = (each[0] for head in self.heads.values() for each in head(states))
        return self.flags(states)[0].sigmoid(), *layers

    def loss(self, batch: Batch) -> Tensor:
        """Return the summed loss of a batch."""
        mask, flags = batch["mask"], batch["flags"]
        states = self.encoder(batch["ids"], self.features(batch["features"]) / 10, mask)
        weights = torch.tensor([_FLAG_WEIGHTS[name] for name in FLAGS]) * (flags != IGNORED)
        total = functional.binary_cross_entropy_with_logits(
            self.flags(states), flags.clamp(min=0), weights, reduction="sum"
        )
        for name, head in self.heads.items():
            total += _LAYER_WEIGHTS[name] * head.loss(
                states, mask, batch[f"{name}_chance"], batch[name]
            )
        return total
