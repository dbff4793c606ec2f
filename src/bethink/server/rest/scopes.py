"""The routes on scopes as wholes."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict

from bethink import Page, Receipt
from bethink.server.access import Access
from bethink.server.failures import reply
from bethink.server.guard import access_of
from bethink.server.rest import paging
from bethink.server.rest.arguments import Limit

router = APIRouter(tags=["scopes"])


class _Nothing(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Window(_Nothing):
    limit: Limit = paging.DEFAULT_LIMIT
    cursor: str | None = None


@router.get("/scopes", response_model=Page[str], openapi_extra={"x-access": "read"})
def scopes(request: Request, window: Annotated[_Window, Query()]) -> Response:
    """The names of the store's scopes, or those that the key is for."""
    return reply(scope_names(access_of(request), window.limit, window.cursor))


def scope_names(access: Access, limit: int, cursor: str | None) -> Page[str]:
    if access.scopes is None:
        return access.memory.scopes(limit=limit, cursor=cursor)
    return paging.page(sorted(access.scopes), limit, cursor)


@router.delete("/scopes/{scope:path}", response_model=Receipt, openapi_extra={"x-access": "write"})
def erase(request: Request, scope: str, query: Annotated[_Nothing, Query()]) -> Response:
    """Destroy the whole scope. No default stands in for its name."""
    return reply(access_of(request).open(scope, write=True).erase())
