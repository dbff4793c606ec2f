"""The routes on scopes as wholes."""

from fastapi import APIRouter, Request, Response

from bethink import Page, Receipt
from bethink.server.failures import reply
from bethink.server.guard import access_of
from bethink.server.rest import paging
from bethink.server.rest.arguments import Limit

router = APIRouter(tags=["scopes"])


@router.get("/scopes", response_model=Page[str], openapi_extra={"x-access": "read"})
def scopes(request: Request, limit: Limit = 100, cursor: str | None = None) -> Response:
    """The names of the store's scopes, or those that the key is for."""
    access = access_of(request)
    if access.scopes is None:
        return reply(access.memory.scopes(limit=limit, cursor=cursor))
    return reply(paging.page(sorted(access.scopes), limit, cursor))


@router.delete("/scopes/{scope:path}", response_model=Receipt, openapi_extra={"x-access": "write"})
def erase(request: Request, scope: str) -> Response:
    """Destroy the whole scope. No default stands in for its name."""
    return reply(access_of(request).open(scope, write=True).erase())
