"""Which words of scratch hold numbers that are known while the program is built, so that each is made once."""

from tickpack.vliw.expert.words import Words, refuse
from tickpack.vliw.ir.words import Word


class Numbers:
    def __init__(self) -> None:
        self.holders: dict[int, Words] = {}
        self.splats: dict[Word | int, Words] = {}
        self._known: dict[Word, int] = {}
        self._shared: set[Word] = set()

    def of(self, word: Words) -> int | None:
        return self._known.get(word.places[0])

    def identity(self, word: Words) -> Word | int:
        """What a splat of this word is filed under."""
        return self._known.get(word.places[0], word.places[0])

    def learn(self, word: Words, number: int | None) -> None:
        """Note a write to one word."""
        place = word.places[0]
        if place in self._shared:
            refuse("this would overwrite a shared constant: give `into` the words of a window")
        self.splats.pop(place, None)
        if number is None:
            self._known.pop(place, None)
        else:
            self._known[place] = number

    def share(self, words: Words) -> Words:
        """Offer the numbers in these words to whoever asks for them later."""
        numbers = [self.of(word) for word in words]
        for word, number in zip(words, numbers, strict=True):
            if number is not None:
                self.holders.setdefault(number, word)
                self._shared.add(word.places[0])
        if numbers[0] is not None and numbers == numbers[:1] * words.code.lanes and words.is_packed:
            self.splats.setdefault(numbers[0], words)
        return words

    def share_splat(self, word: Words, vector: Words) -> None:
        for copy in vector:
            self.learn(copy, self.of(word))
        self._shared.update(vector.places)
        self.splats[self.identity(word)] = vector
