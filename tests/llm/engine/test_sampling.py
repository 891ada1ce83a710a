import numpy as np
import pytest

from tickpack.llm.engine.sampling import Sampling, sample

CHANCES = np.array([0.1, 0.4, 0.05, 0.3, 0.15])


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, CHANCES),
        ({"temperature": 0.5}, CHANCES**2),
        ({"temperature": 0}, [0, 1, 0, 0, 0]),
        ({"temperature": 1e-300}, [0, 1, 0, 0, 0]),
        ({"top_p": 0.75}, [0, 0.4, 0, 0.3, 0.15]),
        ({"top_p": 1e-9}, [0, 1, 0, 0, 0]),
        ({"top_k": 2}, [0, 0.4, 0, 0.3, 0]),
        ({"top_k": 3, "top_p": 0.8}, [0, 0.4, 0, 0.3, 0]),
        ({"top_k": 10**30}, CHANCES),
        ({"presence_penalty": 1}, CHANCES * np.exp([0, -1, 0, -1, 0])),
        ({"frequency_penalty": 1}, CHANCES * np.exp([0, -2, 0, -1, 0])),
    ],
)
def test_tokens_are_drawn_at_their_chances(options, weights):
    sampling, random, logits = Sampling(**options), np.random.default_rng(0), np.log(CHANCES, dtype=np.float32)
    draws = [sample(logits.copy(), sampling, random, [0, 1, 1, 3], prompt=1) for _ in range(3000)]
    shares, expected = np.bincount(draws, minlength=5) / len(draws), np.array(weights) / np.sum(weights)
    np.testing.assert_allclose(shares, expected, atol=0.03)
    assert ((shares == 0) == (expected == 0)).all()
