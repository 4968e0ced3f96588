"""BART's byte-level tokenizer and T5's SentencePiece, set so that text is never a special token."""

import hashlib
import json
import re
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import tokenizers
from tokenizers import decoders, pre_tokenizers, processors

from factsum_jax.console.errors import InputError
from factsum_jax.storage.paths import is_remote

SEPARATOR = "<summary>"  # How an exported JAENS model spells its separator.
_SPECIAL = re.compile(r"<(?:/?s|pad|unk|mask|extra_id_\d+)>")
_LONGEST_TOKEN = 128  # Characters.
TOKENIZER_FILES = ("tokenizer.json", "spiece.model", "vocab.json", "merges.txt")


class Encoded(NamedTuple):
    ids: list[int]
    spans: list[tuple[int, int]]  # Each token's characters, without its leading space.
    cut: bool
    lead: int = 0  # Tokens before the first that has a span.


class SpecialIds(NamedTuple):
    """The tokens that are put around a text. Where only lengths matter, any ids will do."""

    bos: int | None
    eos: int = 0
    separator: int = 0

    @property
    def opening(self) -> list[int]:
        """What sources and targets start with."""
        return [] if self.bos is None else [self.bos]


class Tokenizer:
    def __init__(self, described: str) -> None:
        """From the text of a `tokenizer.json`."""
        parts = json.loads(described)
        parts["added_tokens"] = [t for t in parts["added_tokens"] if t["content"] != SEPARATOR]
        self._backend = backend = tokenizers.Tokenizer.from_str(json.dumps(parts))
        vocab = backend.get_vocab()
        backend.add_special_tokens(sorted(filter(_SPECIAL.fullmatch, vocab), key=vocab.__getitem__))
        backend.encode_special_tokens = True  # That is, encode their spelling as plain text.
        backend.no_truncation()
        backend.no_padding()
        self._is_bytes = parts["model"]["type"] == "BPE"
        if self._is_bytes:
            backend.post_processor = processors.ByteLevel(add_prefix_space=False, trim_offsets=True)
        else:
            # Its special tokens are ordinary pieces too, so their spellings have to be broken up.
            opening = tokenizers.Regex(r"<(?=(?:/s|pad|unk|extra_id_\d+)>)")
            steps = [*_words(), pre_tokenizers.Split(opening, "isolated")]
            backend.pre_tokenizer = pre_tokenizers.Sequence(steps)
            backend.decoder = decoders.Metaspace()
        self.bos: int | None = vocab["<s>"] if self._is_bytes else None
        self.eos: int = vocab["</s>"]
        self.pad: int = vocab["<pad>"]
        self._mask: int = vocab.get("<mask>", vocab.get("<extra_id_0>", self.pad))
        self.separator: int = max(vocab.values()) + 1  # JAENS's. No text encodes to it.

    @cached_property
    def identity(self) -> str:
        """Equal for two tokenizers that give the same ids, however their files are laid out."""
        parts = json.loads(self._backend.to_str())
        prefix_space = (parts["pre_tokenizer"] or {}).get("add_prefix_space")
        rules = [parts["model"].get("merges"), parts["normalizer"], prefix_space]
        # The T5s share one vocabulary, and each publishes its normaliser in another form.
        described = json.dumps(
            [self._backend.get_vocab(), rules if self._is_bytes else []], sort_keys=True
        )
        return hashlib.sha256(described.encode()).hexdigest()[:32]

    @property
    def opening(self) -> list[int]:
        return self.special.opening

    @property
    def special(self) -> SpecialIds:
        return SpecialIds(self.bos, self.eos, self.separator)

    def encode(self, text: str, limit: int) -> Encoded:
        """The first `limit` tokens. Text that cannot be among them is not even read."""
        size = (limit + 1) * _LONGEST_TOKEN
        while True:  # T5 drops white space, so a long stretch may hold few tokens.
            encoding = self._backend.encode(text[:size], add_special_tokens=False)
            if len(encoding) > limit or size >= len(text):
                return Encoded(
                    encoding.ids[:limit], encoding.offsets[:limit], len(encoding) > limit
                )
            size *= 4

    def encode_source(
        self, text: str, limit: int, prefix: str = "", gaps: Sequence[int] = ()
    ) -> Encoded:
        """As the encoder reads it, with a mask at each offset in `gaps`.

        `<s>`, the prefix and `</s>` have no spans.
        """
        room = limit - len(self.opening) - 1
        ids, spans, cut, _ = self.encode(prefix + text, room)
        if prefix:
            skip = len(prefix)
            spans = [(max(start - skip, 0), end - skip) for start, end in spans if end > skip]
        before = len(ids) - len(spans)
        for offset in reversed(gaps):
            at = bisect_left(spans, (offset, 0))
            ids.insert(before + at, self._mask)
            spans.insert(at, (offset, offset))
        ids, spans, cut = ids[:room], spans[: room - before], cut or len(ids) > room
        return Encoded([*self.opening, *ids, self.eos], spans, cut, len(self.opening) + before)

    def decode(self, ids: Iterable[int]) -> str:
        return self._backend.decode([i for i in ids if i < self.separator]).strip()

    def pieces(self) -> list[bytes]:
        """Each token's text in UTF-8, its leading space included. A special token has none."""
        # Byte-level tokens write the printable bytes as themselves, and the others from 256 on.
        printable = [ord(c) for c in pre_tokenizers.ByteLevel.alphabet() if ord(c) < 256]
        byte_of = dict(enumerate((b for b in range(256) if b not in printable), 256))
        added, pieces = self._backend.get_added_tokens_decoder(), [b""] * self.separator
        for token, at in self._backend.get_vocab().items():
            if at in added:
                pieces[at] = b"" if added[at].special else token.encode()
            elif self._is_bytes:
                pieces[at] = token.translate(byte_of).encode("latin-1", "ignore")
            else:
                pieces[at] = token.replace("▁", " ").encode()
        return pieces

    def save(self, path: Path, *, with_separator: bool = False) -> None:
        """In the form that transformers reads, which adds the special tokens by itself."""
        backend = tokenizers.Tokenizer.from_str(self._backend.to_str())
        if self.bos is None:
            backend.pre_tokenizer = pre_tokenizers.Sequence(_words())
            backend.post_processor = processors.TemplateProcessing(
                "$A </s>", "$A </s> $B </s>", [("</s>", self.eos)]
            )
        else:
            backend.post_processor = processors.RobertaProcessing(
                ("</s>", self.eos), ("<s>", self.bos), add_prefix_space=False
            )
        if with_separator:  # Not as a special token, which decoding would drop.
            backend.add_tokens([tokenizers.AddedToken(SEPARATOR, normalized=False)])
        backend.save(str(path))


def _words() -> list[pre_tokenizers.PreTokenizer]:
    return [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]


def _from_sentencepiece(path: Path) -> str:
    """T5 1.1 is published in this form alone."""
    protos = import_module("sentencepiece.sentencepiece_model_pb2")
    model = protos.ModelProto.FromString(path.read_bytes())
    pieces = [(piece.piece, piece.score) for piece in model.pieces]
    pieces += [(f"<extra_id_{number}>", 0.0) for number in reversed(range(100))]
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, model.trainer_spec.unk_id))
    if charsmap := model.normalizer_spec.precompiled_charsmap:
        backend.normalizer = tokenizers.normalizers.Precompiled(charsmap)
    return backend.to_str()


@cache
def _load(folder: Path, modified: tuple[int, ...]) -> Tokenizer:
    whole, sentencepiece, vocab, merges = (folder / name for name in TOKENIZER_FILES)
    if is_remote(folder):
        return Tokenizer(whole.read_bytes().decode())
    if whole.is_file():
        return Tokenizer(tokenizers.Tokenizer.from_file(str(whole)).to_str())
    if sentencepiece.is_file():
        return Tokenizer(_from_sentencepiece(sentencepiece))
    return Tokenizer(tokenizers.ByteLevelBPETokenizer(str(vocab), str(merges)).to_str())


def load_tokenizer(folder: Path) -> Tokenizer:
    files = [folder / name for name in TOKENIZER_FILES]
    try:
        if is_remote(folder):  # Only our own folders are, and they keep one tokenizer for good.
            return _load(folder, ())
        return _load(folder.absolute(), tuple(f.stat().st_mtime_ns for f in files if f.exists()))
    except Exception as error:  # The library raises bare Exceptions.
        raise InputError(
            f"Cannot load a tokenizer from {folder}: {error}. Put its tokenizer.json there, or "
            "BART's vocab.json and merges.txt, or T5's spiece.model."
        ) from error
