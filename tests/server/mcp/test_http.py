import pytest
from servers import agent_of, http, listening, over_http

from bethink import Memory


@pytest.mark.parametrize("subcommand", [["serve"], ["mcp", "--http"]], ids=" ".join)
def test_mcp_over_http_obeys_the_keys(subcommand, path):
    with Memory(path, scope="north", encoder=None) as north:
        north.scoped("south").add("My boat is Dunlin")
        writer, reader = north.keys.create("w", write=True), north.keys.create("r")
        both = north.keys.create("b", scopes=["north", "south"])
        options = ["--store", path, "--encoder", "none", "--scope", "south", "--require-keys"]
        with listening(*subcommand, *options) as address:
            with agent_of(over_http(f"{address}/mcp", writer)) as agent:
                assert agent.call("remember", text="My boat is Petrel")["scope"] == "north"
                assert "Dunlin" not in agent.call("recall", query="boat")
                assert "Dunlin" not in agent.refusal("read_source", id=1, scope="south")
            with agent_of(over_http(f"{address}/mcp", reader), mode="legacy") as agent:
                assert all(tool.annotations.read_only_hint for tool in agent.tools().values())
                assert "only reads" in agent.refusal("remember", text="Hello")
                assert "Petrel" in agent.call("recall", query="boat")
            with agent_of(over_http(f"{address}/mcp?scope=north&also=south", both)) as agent:
                assert "[south:1]" in agent.call("recall", query="boat")

            north.keys.revoke(reader.id)
            listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
            for key, query, status in [
                (None, "", 401),
                (reader, "", 401),
                (writer, "?scope=south", 403),
                (writer, "?also=south", 403),
                (writer, "?scpoe=north", 422),
                (both, "?scope=north&scope=south", 422),
                (both, "?scope=north&also=", 422),
            ]:
                with http(address, key) as client:
                    assert client.post(f"/mcp{query}", json=listing).status_code == status
