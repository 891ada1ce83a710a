import pytest

from tickpack.vliw import In, InOut, Out, kernel, repeat


def mirror(x: InOut, p: In):
    x[:] = x[p]


def swap(x: InOut, p: In):
    def step(i):
        x[p[i]] += x[i]

    repeat(len(p), step)


def digest(x: Out, p: In):
    x[:] = repeat(len(p), lambda i, h: (h ^ p[i]) * 0x01000193 >> 3, 1)


def scale(x: InOut, p: In):
    x[:] = x * p


@pytest.mark.parametrize(
    ("function", "said"), [(mirror, "are copied"), (swap, "may alias"), (digest, "wait for a chain"), (scale, None)]
)
def test_a_remark_says_what_became_of_a_line(function, said):
    remarks = kernel(function).build({"x": 5000, "p": 5000}).remarks
    assert [said in each.text and each.file == __file__ for each in remarks] == [True] * bool(said)
