"""Name the collection that a mem0 config stands for.

Two configs have one collection if mem0 would keep their memories in one place. Credentials and
tuning are left out, so that a new password or index type loses nothing.
"""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

from bethink import InputError

DEFAULT_COLLECTION = "default"

_PLACE_KEYS = {
    *("collection_name", "table_name", "namespace", "keyspace", "schema", "catalog", "tenant"),
    *("path", "db", "dbname", "db_name", "database", "database_name", "vector_bucket_name"),
    *("host", "port", "contact_points", "cloud_id", "service_name", "secure_connect_bundle"),
    *("region", "region_name", "environment", "project_id", "index_id", "endpoint_id"),
    *("endpoint_name", "options"),
}
_ADDRESS_KEYS = {
    *("url", "redis_url", "valkey_url", "cluster_url", "workspace_url", "mongo_uri"),
    *("endpoint", "connection_string", "dsn"),
}
_URL = re.compile(r"[\w+.-]+://(?:(?P<user>[^:@]*)(?::.*)?@)?(?P<place>[^?]*)\??(?P<query>.*)")


def given_settings(config: object) -> dict[str, Any]:
    """Return what the caller set in a dict or in one of mem0's pydantic models."""
    if hasattr(config, "model_fields_set"):
        return {name: getattr(config, name) for name in config.model_fields_set}
    if not isinstance(config, Mapping | None):
        raise InputError(
            "The config, and its vector_store, must be a dict or one of mem0's config objects. "
            "A store goes in store=."
        )
    return {str(key): value for key, value in (config or {}).items() if value is not None}


def collection_name(config: object) -> str:
    """Return "default", or a digest of the settings that say where the vector store is."""
    store = given_settings(given_settings(config).get("vector_store"))
    provider = str(store.get("provider", "qdrant"))
    place = {"provider": provider, **_place(given_settings(store.get("config")))}
    defaults = {
        "provider": "qdrant",
        "collection_name": "memories" if provider == "cassandra" else "mem0",
        "path": _absolute(f"/tmp/{provider}"),
    }
    place = {key: value for key, value in place.items() if value != defaults.get(key)}
    if not place:
        return DEFAULT_COLLECTION
    return hashlib.sha256(json.dumps(place, sort_keys=True).encode()).hexdigest()[:16]


def _place(settings: Mapping[str, Any]) -> dict[str, Any]:
    place: dict[str, Any] = {}
    for key, value in settings.items():
        if value is None or value == "":
            continue
        if key == "connection_params":
            place |= _place(given_settings(value))
        elif key in _ADDRESS_KEYS:
            place[key] = _address(str(value))
        elif key == "path":
            place[key] = _absolute(str(value))
        elif key in _PLACE_KEYS:
            place[key] = sorted(map(str, value)) if isinstance(value, list) else str(value)
    return place


def _address(address: str) -> object:
    """Return the parts of a URL or a connection string that say where it leads."""
    if url := _URL.fullmatch(address):
        # Supabase's poolers serve many projects, which only the user name tells apart.
        user = url["user"] if ".pooler.supabase.com" in url["place"] else None
        return [url["place"].rstrip("/"), user, _place(dict(parse_qsl(url["query"])))]
    pairs = dict(re.findall(r"(\w+)\s*=\s*('[^']*'|\S+)", address))
    return _place(pairs) or address.rpartition("@")[2]


def _absolute(path: str) -> str:
    """As in mem0, a relative path is a different store in each working directory."""
    return path if path == ":memory:" else os.path.abspath(path)  # noqa: PTH100
