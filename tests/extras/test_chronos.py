import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from chronos import BaseChronosPipeline
from huggingface_hub import hf_hub_download

import knowable
from knowable_pipeline.study.pretrained import pin_weights
from tests.pipeline.models.test_adapters import tables

BOLT = "amazon/chronos-bolt-small"
TWO = "amazon/chronos-2"
NOISE = np.random.default_rng(0).normal(size=(3, 96))
WALKS = dict(zip("abc", 50 + NOISE.cumsum(axis=1), strict=True))


def cached(name):
    pinned, _ = pin_weights({"name": name}, Path())
    return Path(hf_hub_download(name, "config.json", revision=pinned["revision"])).parent


@pytest.mark.parametrize("name", [BOLT, TWO])
def test_it_gives_the_librarys_numbers_quietly(name, capfd):
    made = knowable.Chronos(str(cached(name)))(*tables(WALKS), [0.1, 0.125, 0.9])
    assert capfd.readouterr() == ("", "")
    pipeline = BaseChronosPipeline.from_pretrained(cached(name))
    quantiles, _ = pipeline.predict_quantiles(list(map(torch.tensor, WALKS.values())), 3, [0.5, 0.1, 0.125, 0.9])
    expected = np.stack(list(quantiles)).reshape(-1, 4)
    np.testing.assert_allclose(made[["value", "q0.1", "q0.125", "q0.9"]], expected, rtol=1e-6)


def test_levels_beyond_the_models_own_are_wider():
    made = knowable.Chronos(str(cached(BOLT)))(*tables(WALKS), [0.025, 0.1, 0.9, 0.975])
    for outer, own in (("q0.025", "q0.1"), ("q0.975", "q0.9")):
        np.testing.assert_allclose((made[outer] - made["value"]) / (made[own] - made["value"]), 1.96 / 1.2816, 1e-3)


@pytest.mark.parametrize("name", [BOLT, TWO])
def test_awkward_series_get_numbers_and_leave_the_others_alone(name):
    model = knowable.Chronos(str(cached(name)))
    awkward = {"zero": [0] * 96, "new": [np.nan] * 95 + [7], "ended": [5, np.nan, 6, 5] + [np.nan] * 92}
    made = model(*tables(WALKS | awkward), [0.1, 0.9]).set_index("entity")
    assert np.isfinite(made[["value", "q0.1", "q0.9"]]).all(axis=None)
    np.testing.assert_allclose(made.loc[["zero", "new"], "value"], [0, 0, 0, 7, 7, 7], atol=0.01)
    np.testing.assert_allclose(made.loc[list(WALKS), "value"], model(*tables(WALKS), [])["value"], rtol=1e-5)


def test_chronos_2_nowcasts_from_a_series_that_is_out_sooner():
    sooner = np.append(NOISE[0, :-1], 2)
    target = np.append(10 + sooner[:-1], np.nan)
    model = knowable.Chronos(str(cached(TWO)))
    alone = model(*tables({"": target}, [0]), [])["value"].item()
    helped = model(*tables({"": target}, [0], sooner=sooner, empty=np.nan), [])["value"].item()
    assert abs(helped - 12) < 0.5 < abs(alone - 12)


def test_the_numbers_do_not_depend_on_torchs_threads_or_on_earlier_calls():
    model = knowable.Chronos(str(cached(TWO)))
    torch.set_num_threads(1)
    first = model(*tables(WALKS), [0.1])
    model(*tables({"": NOISE[0]}), [])
    torch.set_num_threads(2)
    assert model(*tables(WALKS), [0.1]).equals(first)
    assert torch.get_num_threads() == 2


def test_a_folder_is_pinned_by_its_contents(tmp_path):
    folder = tmp_path / "my weights"
    folder.mkdir()
    (folder / "config.json").write_text("{}")
    with pytest.raises(knowable.InputError, match="cannot read .*model.safetensors"):
        pin_weights({"name": "my weights"}, tmp_path)
    (folder / "model.safetensors").write_text("one")
    pinned, word = pin_weights({"name": "my weights", "batch_size": 2}, tmp_path)
    assert pinned == {"name": str(folder), "batch_size": 2}
    assert word.startswith("my_weights=")
    shutil.copytree(folder, tmp_path / "moved" / "my weights")
    assert pin_weights({"name": "my weights"}, tmp_path / "moved")[1] == word
    (folder / "model.safetensors").write_text("two")
    assert pin_weights({"name": "my weights"}, tmp_path)[1] != word
    with pytest.raises(knowable.InputError, match="cannot load the weights"):
        knowable.Chronos(**pinned)(*tables(WALKS), [])
    with pytest.raises(knowable.InputError, match="Remove `revision`"):
        pin_weights({"name": "my weights", "revision": "main"}, tmp_path)
