"""`bethink eval`: memory systems against LoCoMo and LongMemEval. Only this package reads labels."""
