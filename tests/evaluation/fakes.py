"""Tiny files in the benchmarks' formats, and fake models that follow fixed rules."""

import json
import re

from bethink import ScriptedLLM

FACTS = {"cat": "Miso", "move": "2021", "instrument": "cello"}


def locomo(name="conv-a"):
    def turn(id, speaker, text):
        return {"dia_id": id, "speaker": speaker, "text": text}

    def item(question, category, evidence, **answers):
        return {"question": question, "category": category, "evidence": evidence, **answers}

    return {
        "sample_id": name,
        "conversation": {
            "speaker_a": "Ana",
            "speaker_b": "Bo",
            "session_1_date_time": "1:56 pm on 8 May, 2023",
            "session_1": [
                turn("D1:1", "Ana", "I adopted a cat called Miso."),
                turn("D1:2", "Bo", "My move to Porto was in 2021."),
            ],
            "session_2_date_time": "9:00 am on 2 June, 2023",
            "session_2": [turn("D2:1", "Bo", "The cello is my favourite instrument.")],
        },
        "qa": [
            item("What is Ana's cat called?", 4, ["D1:1"], answer="Miso"),
            item("When was Bo's move?", 2, ["D:1:02; D9:9"], answer=2021),
            item("Which instrument might Bo play?", 3, [], answer="violin; it is like a cello"),
            item("What did Bo adopt?", 5, ["D1:1"], adversarial_answer="a cat"),
        ],
    }


def longmemeval(name="q1", *, sessions=2, question="What is my cat called?", answer="Miso"):
    evidence = {"role": "user", "content": "I adopted a cat called Miso.", "has_answer": True}
    fillers = [
        [{"role": "user", "content": f"Tell me a riddle, number {n}."}] for n in range(1, sessions)
    ]
    return {
        "question_id": name,
        "question_type": "single-session-user",
        "question": question,
        "answer": answer,
        "question_date": "2023/05/30 (Tue) 23:40",
        "answer_session_ids": ["answer_7"],
        "haystack_session_ids": ["answer_7", *["filler"] * len(fillers)],
        "haystack_dates": ["2023/05/21 (Sun) 10:00", *["2023/05/20 (Sat) 02:21"] * len(fillers)],
        "haystack_sessions": [[evidence, {"role": "assistant", "content": " "}], *fillers],
    }


def save_records(path, *records):
    path.write_text(json.dumps(records), encoding="utf-8")
    return path


def reply(purpose, text):
    """Return a model's reply. It answers a question on one of FACTS if the prompt has the fact."""
    if purpose == "extract":
        return {"claims": [], "events": []}
    if purpose == "judge":
        case = json.loads(text)
        return {"reason": "Exact match.", "correct": case["answer"] == case["reference"]}
    shown, _, question = text.replace("The question: ", "Question: ").rpartition("Question: ")
    known = (fact for word, fact in FACTS.items() if word in question and fact in shown)
    answer = next(known, None)
    if purpose == "read":
        return {"reasoning": "", "answer": answer}
    cited = re.findall(r"\[(\d+)\]", shown)
    return {"verdict": "answered" if answer else "absent", "answer": answer, "citations": cited}


def model(name="reader", *first):
    llm = ScriptedLLM(*first, lambda prompt: reply(prompt.purpose, prompt.user))
    llm.name = name
    return llm


def output_line(request):
    """Return the line of output that OpenAI's batch API writes for a request."""
    purpose, text = request["custom_id"].split("-")[0], request["body"]["messages"][-1]["content"]
    body = {
        "choices": [{"message": {"content": json.dumps(reply(purpose, text))}}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10},
    }
    response = {"status_code": 200, "request_id": "r", "body": body}
    return {"id": "b", "custom_id": request["custom_id"], "response": response, "error": None}


def read_lines(path):
    with open(path, encoding="utf-8") as file:  # noqa: PTH123
        return [json.loads(line) for line in file]
