"""A virtual environment for each peer, so that none of its packages meets one of ours."""

import subprocess
import sys
from pathlib import Path

from huggingface_hub import snapshot_download
from huggingface_hub.utils.tqdm import disable_progress_bars

from benchmarks.peers.peers import Peer

ROOT = Path(__file__).parents[2]
CACHE = (ROOT / ".cache" / "peers").resolve()

_MODEL_FILES = ["*.json", "*.txt", "model.safetensors", "onnx/model.onnx"]


def python_of(peer: Peer) -> Path:
    """With its packages installed and its models fetched, since the peer itself runs offline."""
    folder = CACHE / "environments" / peer.name
    python, done, wanted = folder / "bin" / "python", folder / "installed", " ".join(peer.packages)
    if not done.exists() or done.read_text() != wanted:
        print(f"Installing {wanted}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", str(python)]
        subprocess.run([*pip, "install", "--quiet", "--no-compile", *peer.packages], check=True)
        done.write_text(wanted)
    disable_progress_bars()
    for model in peer.models:
        snapshot_download(model, allow_patterns=_MODEL_FILES)
    return python
