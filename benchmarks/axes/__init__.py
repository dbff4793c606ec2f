"""Four axes of the engine: recall fidelity, semantic drift, repair cost and replay integrity.

The texts in this folder are model-written and model-labelled, without sight of the code. Each
question is in the split "dev" or "held-out". Only the first may be read while the code is changed.
"""
