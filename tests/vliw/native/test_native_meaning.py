"""Native code against eager mode, at each vector width that this CPU can run."""

import numpy as np
import pytest
from vliw_support.hosts import HOSTS
from vliw_support.typed import INTEGERS, as_kernel, image, numbers

from tickpack.vliw import In, Out, gallery, kernel, repeat
from tickpack.vliw.check.inputs import Cases, Sampler
from tickpack.vliw.native import arithmetic
from tickpack.vliw.native.call import NativeCode
from tickpack.vliw.native.host import Host
from tickpack.vliw.native.module import kernel_source
from tickpack.vliw.native.objects import compile_object
from tickpack.vliw.native.witness import Witness

on_each_host = pytest.mark.parametrize("host", HOSTS, ids=lambda host: f"{host.lanes} lanes")


def check(function, *arrays, host=None, exact_nans=False):
    wrapped, shape = as_kernel(function, arrays)
    instance, start = wrapped.bind(shape), image(arrays)
    ours = NativeCode(instance, host, exact_nans=exact_nans).run_in_place(start.copy())
    np.testing.assert_array_equal(ours, instance.run(start[np.newaxis])[0])


@pytest.mark.parametrize("name", [name for name, each in gallery.kernels().items() if not each.hand_laid_out])
def test_the_gallery(name):
    instance = gallery.kernels()[name].bind({})
    witness = Witness(instance)
    witness.test(Sampler(instance).draw(6))
    assert (witness.mismatch, witness.cases) == (None, 6)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_shifts_and_division_of_every_type(dtype):
    def mixed(a, b, out):
        divisor = np.where(b == 0, 1, b)
        out[:] = (a << (b & 127)) + (a >> (b & 127)) ^ a // divisor ^ a % divisor * np.minimum(a, b) + a.max()

    check(mixed, *(numbers(dtype, 83, seed=seed) for seed in range(3)))


@on_each_host
def test_floats_to_the_last_bit(host):
    def mixed(a, b, out):
        whole = a.astype(np.int32).astype(np.float32)
        for row, value in enumerate([a * b - a / b, np.sqrt(a) + b, np.minimum(a, b), np.maximum(a, b), whole]):
            out[row] = value
        out[5] = np.where(a < b, a, 1) + np.where(a >= b, 2, b) + np.where(a == b, b, 3)

    special = np.array(
        [0, 1 << 31, 1, 0x7F800000, 0xFF800000, 0x7FC00001, 0xFF800002, 0x4F000000, 0xCF000000, 0x3FC00000]
    )
    a, b = (each.ravel().astype(np.uint32).view(np.float32) for each in np.meshgrid(special, special))
    check(mixed, a, b, np.zeros((6, a.size), np.float32), host=host, exact_nans=True)
    check(mixed, *(abs(numbers(np.float32, *shape)) + 1 for shape in [(99,), (99,), (6, 99)]), host=host)


@on_each_host
@pytest.mark.parametrize("entries", [2, 16, 29, 100, 256, 257])
def test_tables_of_each_size(entries, host):
    def look_up(table, x):
        x[:] = table[x % entries + 3]

    check(look_up, numbers(np.uint16, entries + 3), numbers(np.uint32, 205), host=host)


@on_each_host
@pytest.mark.parametrize("shape", [(16, 16), (50, 3), (5, 37), (3, 1100)], ids=str)
def test_transposes_and_totals(shape, host):
    def rearranged(table, flipped, rows, columns):
        flipped[:], rows[:], columns[:] = table.T, table.min(axis=1), table.sum(axis=0) + table.max()

    check(rearranged, *(numbers(np.uint32, *each) for each in (shape, shape[::-1], shape[:1], shape[1:])), host=host)


@on_each_host
@pytest.mark.parametrize("width", [3, 40])
def test_rows_at_computed_places(width, host):
    def moved(table, picks, other):
        other[picks[::-1] % 9] = table[picks % 20] + table[picks % 20, ::-1]

    check(moved, numbers(np.int16, 20, width), numbers(np.uint32, 50), numbers(np.int16, 9, width), host=host)


def test_a_wide_loop_whose_single_words_are_used_after_it():
    def rounds(x, key):
        x[:], key[0] = repeat(1000, lambda state: (state[0] * 3 ^ state[1], state[1] * 5 + 1), (x[:], key[0]))

    check(rounds, numbers(np.uint32, 500), numbers(np.uint32, 1))


def test_bytes_seen_as_words_and_back():
    def viewed(data, words):
        data[:], words[:] = (words * 3).view(np.uint8), data[::-1].view(np.uint32) + 1

    check(viewed, numbers(np.uint8, 400), numbers(np.uint32, 100))


def test_an_input_seen_in_wider_elements():
    @kernel
    def sums(data: In[np.uint8], out: Out[np.uint64]):
        rows = data.reshape(len(out), -1)
        out[:] = rows[:, 8:24].view(np.uint64).sum(1) + rows[:, 1:5].view(np.uint32)[:, 0] + rows.view(np.uint16)[:, 3]

    data, ours, numpys = numbers(np.uint8, 50 * 28), np.zeros(50, np.uint64), np.zeros(50, np.uint64)
    sums.native()(data, ours)
    sums.function(data, numpys)
    np.testing.assert_array_equal(ours, numpys)


def test_the_witness_finds_a_wrong_operation(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setitem(arithmetic._INTEGER, "^", "or")
    instance = gallery.kernels()["crc32"].bind({"batch": 4})
    witness = Witness(instance)
    witness.test(Cases(*Sampler(instance).draw(6)))
    assert "native code disagrees with eager mode" in str(witness) and witness.mismatch.buffer == "checksums"


def test_code_can_be_made_for_neon():
    instance, host = (
        gallery.kernels()["crc32"].bind({}),
        Host("aarch64-unknown-linux-gnu", "generic", frozenset(["neon"])),
    )
    text = kernel_source(instance.trace(for_cpu=True), instance.storages, "crc32", host, exact_nans=False).text
    assert "<4 x i32>" in text and compile_object(text, host)[18] == 183  # the ELF header's number for AArch64
