"""The texts of a corpus's sequences, in one buffer. As strings they would take thrice the memory, and keep it."""

from array import array
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray


class Texts:
    def __init__(self) -> None:
        self._content, self._edges = bytearray(), array("q", [0])

    def append(self, text: str) -> None:
        self._content += text.encode(errors="surrogatepass")
        self._edges.append(len(self._content))

    def __len__(self) -> int:
        return len(self._edges) - 1

    def __getitem__(self, index: int) -> str:
        return self._content[self._edges[index] : self._edges[index + 1]].decode(errors="surrogatepass")

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def where(self, marked: NDArray[np.bool_]) -> Texts:
        kept = Texts()
        for index in np.flatnonzero(marked).tolist():
            kept.append(self[index])
        return kept
