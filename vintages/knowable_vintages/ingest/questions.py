"""Find all the questions that a source's files raise, and tell an answer from any other edit.

A question is an `InputError` that names the keys of the source that would resolve it.
"""

from collections.abc import Callable
from contextlib import suppress

from pydantic import JsonValue

from knowable_vintages.errors import Asks, InputError
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import PLACE_KEYS

MOST_QUESTIONS = 8
# Reads a source's files under these settings and keeps nothing. It returns the error, if there is one.
Trial = Callable[[Source], InputError | None]


def further_questions(source: Source, first: InputError, trial: Trial) -> list[InputError]:
    """Return the questions that would follow this one, by answering each with its example."""
    questions = [first]
    while len(questions) < MOST_QUESTIONS:
        answered = _answer_by_example(source, questions[-1].asks)
        if answered is None:
            break
        following = trial(answered)
        if not following or not following.asks or any(_is_same_question(following, asked) for asked in questions):
            break
        questions.append(following)
        source = answered
    return questions[1:]


def _answer_by_example(source: Source, asks: Asks) -> Source | None:
    """Return the source with the first example that is a valid answer, or None if there is none."""
    for key, example in asks.items():
        if example is not None and key != "format":
            with suppress(ValueError):
                return type(source).model_validate({**dict(source), key: example})
    return None


def find_answers(edited: Source, frozen: Source, trial: Trial) -> dict[str, JsonValue]:
    """Return the edited keys that only answer questions. Each was asked for, and resolves the error that asked."""
    if frozen.format != edited.format:
        return {}
    source = frozen
    answers: dict[str, JsonValue] = {}
    question = trial(source)
    while question:
        keys = _keys_answered(question, source, edited)
        if not keys:
            break
        source = source.model_copy(update={key: getattr(edited, key) for key in keys})
        following = trial(source)
        if following and _is_same_question(following, question):
            break
        answers |= edited.model_dump(mode="json", include=keys)
        question = following
    return answers


def _keys_answered(question: InputError, source: Source, edited: Source) -> set[str]:
    """Return the keys that a question asks for, and that the edit has set or added to."""
    keys = (question.asks.keys() & type(source).model_fields.keys()) - PLACE_KEYS - {"format"}
    return {key for key in keys if _adds_to(getattr(edited, key), getattr(source, key))}


def _adds_to(answer: object, before: object) -> bool:
    """Tell whether an answer is new and keeps all that a mapping or list held, since other rows would be other data."""
    if isinstance(before, dict):
        return answer != before and isinstance(answer, dict) and all(answer.get(key) == before[key] for key in before)
    if isinstance(before, list):
        return answer != before and isinstance(answer, list) and all(item in answer for item in before)
    return answer != before


def _is_same_question(error: InputError, other: InputError) -> bool:
    return (error.receipt, error.asks.keys()) == (other.receipt, other.asks.keys())
