"""Write a trained network as quantized ONNX, with its tokenizer, into a folder."""

import json
import tempfile
from pathlib import Path

import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from tokenizers import Tokenizer

from bethink.extraction.reader.marks import LAYERS
from training.network import ReaderNetwork

_OUTPUTS = ["flags", *(f"{layer}_{part}" for layer in LAYERS for part in ("classes", "pointers"))]


def export(network: ReaderNetwork, tokenizer: Tokenizer, folder: Path) -> None:
    """Write the files that `ReaderModel` loads. The model is not calibrated yet."""
    folder.mkdir(parents=True, exist_ok=True)
    example = (torch.arange(1000, 1020), torch.zeros(20, dtype=torch.long))
    with tempfile.TemporaryDirectory() as scratch:
        exact = Path(scratch, "reader.onnx")
        torch.onnx.export(
            network.eval(),
            example,
            exact,
            input_names=["ids", "features"],
            output_names=_OUTPUTS,
            dynamic_axes={"ids": {0: "tokens"}, "features": {0: "tokens"}},
            opset_version=17,
            dynamo=False,
        )
        # Weights of seven bits cannot overflow on processors without VNNI instructions.
        quantize_dynamic(
            exact,
            folder / "reader.onnx",
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,
        )
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "calibration.json").write_text(json.dumps({}), encoding="utf-8")
