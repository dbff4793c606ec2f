"""Masked values are in users' stores. The literals here were written by earlier versions."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import Memory
from bethink.integrations.langgraph import BethinkStore
from bethink.integrations.masking import mask, unmask
from bethink.integrations.openai_agents import BethinkSession
from bethink.nlp.redaction import redact


@pytest.mark.parametrize(
    ("masked", "nonce", "value"),
    [
        ("gK37iU01H2Q-5YNrDyBVoqo", "00" * 16, ["msg_1"]),
        ("yZcTbbPDOfsTsQ", "n", []),
        (
            "igRvHnv1-st38n_hXp0shTFB614ZM6A5kH1HwQFTa_yTb5jVbvCNIZUZmV-duJ2tsyeR_a1_BoXdP8a5oBFx"
            "O4CVdYurbg",
            "0123456789abcdef",
            ["Zoë 日本\0\ud800", {"logprobs": [-0.25, None]}],
        ),
    ],
    ids=["id", "empty", "awkward"],
)
def test_a_value_masked_by_version_0_1_is_unmasked(masked, nonce, value):
    assert unmask(masked, nonce) == value


def test_an_image_in_an_agents_item_from_version_0_1_comes_back():
    content = [
        {"type": "input_text", "text": {"$bethink_text": 0}},
        {"type": "input_image", "image_url": {"$bethink_opaque": 0}},
    ]
    fields = {
        "shape": [[[], {"role": "user", "content": content}]],
        "nonce": "d78cd46a65ceafe382d3088296f14769",
        "sealed": "t7zKpbP7vlrU9CdWhG7QpN7AlnJwvOU-BjpAEk9tubRhwrSPGc1CbholFDnGMA",
        "of": 1,
    }
    with Memory(":memory:", encoder=None) as memory:
        memory.add("Look", id="m-44cac5ddd1ee85ec", session="s", metadata={"openai_agents": fields})
        [item] = asyncio.run(BethinkSession(memory, "s").get_items())
    assert item["content"] == [
        {"type": "input_text", "text": "Look"},
        {"type": "input_image", "image_url": "data:image/png;base64,iVBORw0KGgo="},
    ]


def test_the_secrets_in_a_stored_langgraph_value_come_back():
    with Memory(":memory:", encoder=None) as memory:
        memory.add(
            'users/ilka —\nnote: "password=[secret removed]"',
            id="langgraph-store-45e37a20189e858e.1",
            role="assistant",
            actor="langgraph-store",
            session="langgraph-store-e5d8308b9768251be91c03d1",
            metadata={
                "path": ["users", "ilka"],
                "place": "/7dfb4cf67742cb0660305e56/2d01af5a79c881b02fcf034c",
                "nonce": "45e37a20189e858e",
                "aside": "pin: [secret removed]",
                "sealed": "mPUtn3oACT6rE9ULnpDvaggomk9GLGcwfj3FEzJwP-xRVDYTximnYSRrs1vQCU4",
            },
        )
        item = BethinkStore(memory).get(("users",), "ilka")
    assert item.value == {"note": "password=hunter2x9", "pin": 4711}


@given(value=st.lists(st.binary().map(bytes.hex)), nonce=st.binary(min_size=8).map(bytes.hex))
def test_a_masked_value_survives_redaction(value, nonce):
    assert unmask(redact(mask(value, nonce)), nonce) == value
