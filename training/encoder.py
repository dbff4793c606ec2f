"""The pretrained BERT encoder, written out so that it exports to a small and fast ONNX graph."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

_DROPOUT = 0.05


class Layer(nn.Module):
    """One transformer layer. Queries, keys and values come from a single product."""

    def __init__(self, pretrained: Any, heads: int) -> None:
        super().__init__()
        attention = pretrained.attention.self
        parts = (attention.query, attention.key, attention.value)
        self.heads = heads
        self.attention_in = nn.Linear(parts[0].in_features, 3 * parts[0].out_features)
        self.attention_in.weight = nn.Parameter(torch.cat([each.weight for each in parts]))
        self.attention_in.bias = nn.Parameter(torch.cat([each.bias for each in parts]))
        self.attention_out = pretrained.attention.output.dense
        self.attention_norm = pretrained.attention.output.LayerNorm
        self.expand, self.contract = pretrained.intermediate.dense, pretrained.output.dense
        self.output_norm = pretrained.output.LayerNorm
        self.dropout = nn.Dropout(_DROPOUT)

    def forward(self, states: Tensor, mask: Tensor | None) -> Tensor:
        """Return the next states. `mask` is added to the attention's logits."""
        packed = self.attention_in(states).unflatten(-1, (3, self.heads, -1))
        queries, keys, values = packed.permute(2, 0, 3, 1, 4).unbind()
        logits = queries @ keys.transpose(2, 3) * (self.expand.in_features / self.heads) ** -0.5
        weights = (logits if mask is None else logits + mask).softmax(-1)
        attended = self.attention_out((weights @ values).transpose(1, 2).flatten(2))
        states = self.attention_norm(self.dropout(attended) + states)
        changes = self.contract(functional.gelu(self.expand(states)))
        result: Tensor = self.output_norm(self.dropout(changes) + states)
        return result


class Encoder(nn.Module):
    """Turns tokens into states. Word embeddings stay frozen, so unseen words keep their meaning."""

    def __init__(self, pretrained: Any) -> None:
        super().__init__()
        embeddings, heads = pretrained.embeddings, pretrained.config.num_attention_heads
        self.width: int = pretrained.config.hidden_size
        self.words = embeddings.word_embeddings.requires_grad_(False)
        positions = (
            embeddings.position_embeddings.weight + embeddings.token_type_embeddings.weight[0]
        )
        self.positions = nn.Parameter(positions.detach())
        self.norm = embeddings.LayerNorm
        self.layers = nn.ModuleList(Layer(each, heads) for each in pretrained.encoder.layer)

    def forward(self, ids: Tensor, extra: Tensor, mask: Tensor | None) -> Tensor:
        """Return each token's state. `extra` is added to its embedding. `mask` is 0 for padding."""
        states: Tensor = self.norm(self.words(ids) + extra + self.positions[: ids.shape[1]])
        penalty = None if mask is None else (mask[:, None, None] == 0) * -1e4
        for layer in self.layers:
            states = layer(states, penalty)
        return states
