"""The questions that a source's files raise: asking them all at once, and telling an answer from an edit."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from knowable_vintages.errors import Asks, InputError
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import PLACE_KEYS

MOST_QUESTIONS = 8
# Reads a source's files under these settings and keeps nothing. It returns the error, if there is one.
Trial = Callable[[Source], InputError | None]


def further_questions(source: Source, first: InputError, trial: Trial) -> list[InputError]:
    """The questions that follow this one, found by giving each its example as a stand-in answer."""
    questions = [first]
    while len(questions) < MOST_QUESTIONS and (answered := _with_example(source, questions[-1].asks)):
        following = trial(answered)
        if not following or not following.asks or any(_is_the_same(following, asked) for asked in questions):
            break
        questions.append(following)
        source = answered
    return questions[1:]


def _with_example(source: Source, asks: Asks) -> Source | None:
    for key, example in asks.items():
        if example is not None and key != "format":
            with suppress(ValueError):
                return type(source).model_validate({**dict(source), key: example})
    return None


def answers_in(edited: Source, frozen: Source, trial: Trial) -> dict[str, Any]:
    """The edited keys that only answer questions. Each was asked for, and mends the error that asked for it."""
    source = frozen
    answers = dict[str, Any]()
    question = trial(source) if source.format == edited.format else None
    while question and (keys := _keys_answered(question, source, edited)):
        source = source.model_copy(update={key: getattr(edited, key) for key in keys})
        following = trial(source)
        if following and _is_the_same(following, question):
            break
        answers |= edited.model_dump(mode="json", include=keys)
        question = following
    return answers


def _keys_answered(question: InputError, source: Source, edited: Source) -> set[str]:
    keys = (question.asks.keys() & type(source).model_fields.keys()) - PLACE_KEYS - {"format"}
    return {key for key in keys if _adds_to(getattr(edited, key), getattr(source, key))}


def _adds_to(answer: Any, held: Any) -> bool:
    """Whether an answer is new, and keeps what a mapping or list held: other rows would be other data."""
    if isinstance(held, dict):
        return answer != held and isinstance(answer, dict) and all(answer.get(key) == held[key] for key in held)
    if isinstance(held, list):
        return answer != held and isinstance(answer, list) and all(item in answer for item in held)
    return answer != held


def _is_the_same(error: InputError, other: InputError) -> bool:
    return (error.receipt, error.asks.keys()) == (other.receipt, other.asks.keys())
