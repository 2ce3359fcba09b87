"""Find all the questions that a source's files raise, and tell an answer from any other edit.

A question is an `InputError` that names the keys of the source that would resolve it.
"""

from collections.abc import Callable
from contextlib import suppress

from pydantic import JsonValue

from knowable_vintages.errors import Asks, InputError, Offer
from knowable_vintages.readers import READERS
from knowable_vintages.readers.source import Source
from knowable_vintages.readers.source_keys import PLACE_KEYS

MOST_QUESTIONS = 8
MOST_OFFERS = 4
MOST_TRIALS = 24
# These are named for any cell or column that cannot be read, so that naming them is no sign of a way on.
_KEYS_OF_LAST_RESORT = {"date_format", "skip_commits"}
# Reads a source's files under these settings and keeps nothing. It returns the error, if there is one.
Trial = Callable[[Source], InputError | None]


def try_answers(source: Source, error: InputError, trial: Trial) -> None:
    """Leave on an error only the offers that work, and add the questions that would follow its first answer."""
    trials = _Trials(trial)
    further = trials.follow(source, error, depth=0)
    # If no offer works, the file has another fault, which must be mended first.
    error.further = trials.dead_ends[:1] if further is None else further


class _Trials:
    """A limited number of trial reads, each of which may take as long as an ingest."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._left = MOST_TRIALS
        self.dead_ends: list[InputError] = []

    def follow(self, source: Source, error: InputError, depth: int) -> list[InputError] | None:
        """Drop an error's offers that fail. Return the later questions, or None if there is no way past it."""
        paths = []
        working: list[Offer] = []
        for offer in error.offers:
            if len(working) < MOST_OFFERS and (path := self._answer(source, error, offer.keys, depth)) is not None:
                paths.append(path)
                working.append(offer)
        error.offers = working
        if paths:
            return paths[0]
        # Only the user can answer the others, so their examples are just a way to find what is asked next.
        example = [(key, value) for key, value in error.sure_keys.items() if value is not None][:1]
        path = self._answer(source, error, dict(example), depth) if example else None
        return path or ([] if error.sure_keys.keys() - _KEYS_OF_LAST_RESORT else None)

    def _answer(self, source: Source, error: InputError, keys: Asks, depth: int) -> list[InputError] | None:
        """Return the questions that follow this answer, or None if it leads to a refusal that no key mends."""
        answered = _with_keys(source, keys)
        if answered is None or not self._left or depth >= MOST_QUESTIONS:
            return None
        self._left -= 1
        following = self._trial(answered)
        if following is None:
            return []
        if _is_same_question(following, error) and "missing" not in keys:
            return None
        rest = self.follow(answered, following, depth + 1)
        if rest is None:
            self.dead_ends.append(following)
            return None
        return [following, *rest]


def _with_keys(source: Source, keys: Asks) -> Source | None:
    """Return the source with these keys, or None if it does not take them. A `where` adds to the one it has."""
    reader = READERS[str(keys.get("format", source.format))]
    given = {key: getattr(source, key) for key in source.model_fields_set & reader.model_fields.keys()}
    with suppress(ValueError):
        answered = reader.model_validate(given | dict(keys))
        return answered.model_copy(update={"where": source.where | answered.where})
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
