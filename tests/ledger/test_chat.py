from anthropic.types import Message as AnthropicMessage
from openai.types.chat import ChatCompletionMessage


def said(messages):
    return [(each.role, each.speaker, each.text) for each in messages]


def test_openai_messages_keep_their_roles_and_names(memory):
    call = {
        "id": "c",
        "type": "function",
        "function": {"name": "tide", "arguments": '{"at":"Ness"}'},
    }
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    stored = memory.add_many(
        [
            {"role": "developer", "content": "Be brief."},
            {
                "role": "user",
                "name": "Wren",
                "content": [{"type": "text", "text": "When?"}, picture],
            },
            ChatCompletionMessage.model_validate({"role": "assistant", "tool_calls": [call]}),
            {"role": "tool", "tool_call_id": "c", "content": "06:12"},
            {"role": "assistant", "content": ""},
        ]
    )
    assert said(stored) == [
        ("system", "system", "Be brief."),
        ("user", "Wren", "When?\n[image]"),
        ("assistant", "assistant", '[called tide: {"at":"Ness"}]'),
        ("tool", "tool", "06:12"),
    ]


def test_a_tool_result_in_an_anthropic_user_turn_is_not_the_users_word(memory):
    reply = AnthropicMessage.model_validate(
        {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "any",
            "usage": {"input_tokens": 1, "output_tokens": 1},
            "content": [
                {"type": "thinking", "thinking": "private", "signature": ""},
                {"type": "tool_use", "id": "t", "name": "tide", "input": {"at": "Ness"}},
            ],
        }
    )
    result = {
        "type": "tool_result",
        "tool_use_id": "t",
        "content": [{"type": "text", "text": "06:12"}],
    }
    turn = {
        "role": "user",
        "speaker": "Wren",
        "content": [result, {"type": "text", "text": "Early!"}],
    }
    assert said(memory.add_many([reply, turn])) == [
        ("assistant", "assistant", '[called tide: {"at": "Ness"}]'),
        ("tool", "tool", "06:12"),
        ("user", "Wren", "Early!"),
    ]
