import pytest

from rayrag.generation.cleaning import clean


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("Sure! Here is the rewritten passage:\n\nUlm is a city.", "Ulm is a city."),
        ("<think>Well,\nlet me see.</think>\n**Ulm** is a city.", "Ulm is a city."),
        ("opened by the template</think>Ulm is a city.", "Ulm is a city."),
        ("As an AI language model, based on the provided context, the city is Ulm.", "The city is Ulm."),
        ("I\u2019d be happy to help! Ulm is a city. I hope this helps!", "Ulm is a city."),
        ('"Ulm is a city."', "Ulm is a city."),
        ("Surely Ulm is a city, according to my knowledge, of note.", None),
        ("In the context of Ulm, here is a city: a town.", None),
        ('"Hello, Dolly!" is a musical.', None),
        ("Hello, Dolly! is a musical.", None),
    ],
)
def test_only_boilerplate_and_reasoning_go(reply, text):
    assert clean(reply) == (text or reply, "ok")


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("", "empty"),
        ("Too short.", "empty"),
        ("<think>cut off by the token limit before any reply came", "empty"),
        ("I'm sorry, but I can't help with that request today.", "refusal"),
        ("The provided context does not contain the answer to this.", "refusal"),
    ],
)
def test_unusable_replies_are_told_apart(reply, status):
    assert clean(reply, min_words=5)[1] == status
