import json

from bethink import Memory
from bethink.memory.keys import Credentials


def test_a_key_is_shown_once_listed_and_revoked(bethink, path):
    secret = bethink("key create 'the bot' --scope north --also team --write").stdout.strip()
    bethink("key create dashboard --all-scopes")
    listed = bethink("key list").stdout
    assert "reads and writes north, team" in listed
    assert "reads every scope" in listed
    assert secret not in listed + bethink("key list --json").stdout
    with Memory(path, encoder=None) as memory:
        key = Credentials(memory).by_secret(secret)
        assert json.loads(bethink(f"key revoke {key.id} --json").stdout)["revoked_at"]
        assert Credentials(memory).by_secret(secret) is None


def test_a_bad_key_command_names_its_remedy(bethink):
    assert bethink("key list").exit_code == 1  # a mistyped store must not look like an empty one
    for named in ("--also b", "--scope b"):
        assert "some scopes or for all" in bethink(f"key create a --all-scopes {named}").stderr
    assert "List the keys" in bethink("key revoke k-0").stderr
    assert "needs a name" in bethink("key create ' '").stderr
