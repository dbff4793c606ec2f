"""Language models. `protocol.py` defines the interface, and `providers.py` implements it.

`requests.py` sends a prompt, `replies.py` parses the reply, and `remote.py` calls the SDKs and
classifies their failures.
"""
