"""The harness behind `bethink eval`, which tests memory systems on LoCoMo and LongMemEval.

No other package in bethink reads a benchmark's labels. Start with `runner.evaluate`.
"""
