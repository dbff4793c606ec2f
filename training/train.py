"""Fine-tune the encoder and train the heads."""

import logging
import time
from collections.abc import Sequence
from random import Random

import torch
from tokenizers import Tokenizer
from transformers import AutoModel

from training.batches import make_batches
from training.corpus import Example
from training.encoder import Encoder
from training.network import ReaderNetwork

BASE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

logger = logging.getLogger("training")

_ENCODER_RATE, _HEAD_RATE = 2.5e-4, 1e-3
_WARM_UP_SHARE = 0.04
_LOSS_SCALE = 100  # This is about the number of marked tokens in a batch.


def load_pretrained() -> tuple[ReaderNetwork, Tokenizer]:
    """Return the network with untrained heads, and its tokenizer."""
    torch.manual_seed(0)
    tokenizer = Tokenizer.from_pretrained(BASE_MODEL)
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return ReaderNetwork(Encoder(AutoModel.from_pretrained(BASE_MODEL))), tokenizer


def train(
    network: ReaderNetwork, tokenizer: Tokenizer, examples: Sequence[Example], epochs: int
) -> None:
    """Train a network. The learning rates warm up, and then fall in a line to zero."""
    torch.set_flush_denormal(True)
    encoder = [each for each in network.encoder.parameters() if each.requires_grad]
    heads = [p for name, p in network.named_parameters() if not name.startswith("encoder.")]
    groups = [{"params": encoder}, {"params": heads}]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    random, start = Random(0), time.monotonic()
    network.train()
    for epoch in range(epochs):
        batches, total = make_batches(examples, tokenizer, random), 0.0
        for step, batch in enumerate(batches):
            done = (epoch + (step + 0.5) / len(batches)) / epochs
            share = min(done / _WARM_UP_SHARE, (1 - done) / (1 - _WARM_UP_SHARE))
            for group, rate in zip(
                optimizer.param_groups, (_ENCODER_RATE, _HEAD_RATE), strict=True
            ):
                group["lr"] = share * rate
            loss = network.loss(batch) / _LOSS_SCALE
            torch.autograd.backward(loss)
            torch.nn.utils.clip_grad_norm_([*encoder, *heads], 1.0)
            optimizer.step()
            optimizer.zero_grad()
            total += loss.item()
        minutes = (time.monotonic() - start) / 60
        logger.info("Epoch %d: loss %.3f, %.0f min.", epoch + 1, total / len(batches), minutes)
