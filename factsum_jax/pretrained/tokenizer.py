"""Loads a byte-level BPE or SentencePiece tokenizer that reads "</s>" in a text as plain text."""

import hashlib
import json
import re
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import tokenizers
from tokenizers import decoders, normalizers, pre_tokenizers, processors

from factsum_jax.console.errors import InputError
from factsum_jax.distributed.process_pool import CHUNK, chunked
from factsum_jax.models.special_tokens import MARKERS, SEPARATOR, Markers, SpecialIds, SpecialTokens
from factsum_jax.pretrained.added_characters import (
    Characters,
    added_characters,
    space_after,
    with_characters,
)
from factsum_jax.pretrained.ascii_forms import ascii_form, joiner_for
from factsum_jax.storage.paths import is_remote

_LONGEST_TOKEN = 128  # Characters.
_BYTE = "<0x[0-9A-F]{2}>"  # With byte fallback, such pieces spell whatever has no piece of its own.
TOKENIZER_FILES = ("tokenizer.json", "spiece.model", "vocab.json", "merges.txt")
# A new newline token's embedding is initialised from these sentence openers. One copied from a
# space would be written inside sentences, and one from the end token would cut summaries short.
_OPENERS = " The In He It A"


class Encoded(NamedTuple):
    ids: list[int]
    spans: list[tuple[int, int]]  # Each token's characters, without its leading space.
    cut: bool
    prefix_length: int = 0  # Tokens with no span: the opening token and the task prefix.


class Tokenizer:
    def __init__(
        self, tokenizer_json: str, tokens: SpecialTokens, new_from: int | None = None
    ) -> None:
        """Takes the text of a `tokenizer.json`, and the special tokens of the model's family.

        The ids from `new_from` on are of pieces that the model has no embeddings for yet.
        """
        parts = json.loads(tokenizer_json)
        if parts["model"]["type"] != tokens.algorithm:
            raise ValueError("it is another family's tokenizer")
        plain = [SEPARATOR]
        if tokens.line_end and tokens.line_end in dict(parts["model"]["vocab"]):
            plain.append(tokens.line_end)  # Keep it a plain piece, or decoding might drop it.
        parts["added_tokens"] = [t for t in parts["added_tokens"] if t["content"] not in plain]
        self.special_tokens, self.is_byte_level = tokens, tokens.algorithm == "BPE"
        self._has_bytes = not self.is_byte_level and "<0xFF>" in dict(parts["model"]["vocab"])
        if self._has_bytes:  # Some converted files have the pieces, but not the setting.
            parts["model"]["byte_fallback"] = True
        self.characters = added_characters(parts)
        self._unknown, self._lost = parts["model"].get("unk_id"), dict[str, bool]()
        self._extended: dict[Characters, Tokenizer] = {}
        self._backend = backend = tokenizers.Tokenizer.from_str(json.dumps(parts))
        vocab = backend.get_vocab()
        is_special = re.compile(tokens.pattern).fullmatch
        specials = sorted(filter(is_special, vocab), key=vocab.__getitem__)
        backend.add_special_tokens(specials)
        backend.encode_special_tokens = True  # That is, encode their spelling as plain text.
        backend.no_truncation()
        backend.no_padding()
        if self.is_byte_level:
            backend.post_processor = processors.ByteLevel(add_prefix_space=False, trim_offsets=True)
        else:
            # SentencePiece has special tokens among its ordinary pieces, so the text "</s>" would
            # encode as the end token. Splitting off the "<" keeps such text from matching them.
            rests = "|".join(re.escape(token.partition("<")[2]) for token in specials)
            rests += f"|{_BYTE[1:]}" * self._has_bytes
            opening = pre_tokenizers.Split(tokenizers.Regex(f"<(?={rests})"), "isolated")
            backend.pre_tokenizer = pre_tokenizers.Sequence([*self._words(), opening])
            backend.decoder = self._decoder()
        self._published_normalizer = backend.normalizer
        self.line_end = tokens.line_end if tokens.line_end in vocab else None
        if self.line_end:
            backend.normalizer = _marking_line_ends(backend.normalizer, self.line_end)
        self.bos: int | None = vocab[tokens.bos] if tokens.bos else None
        self.eos: int = vocab[tokens.eos]
        self.pad: int = vocab[tokens.pad]
        self._mask: int = next((vocab[mask] for mask in tokens.masks if mask in vocab), self.pad)
        self.separator: int = max(vocab.values()) + 1  # The first unused id.
        self._new_ids = tuple(range(new_from or self.separator, self.separator))

    def _words(self) -> list[pre_tokenizers.PreTokenizer]:
        split: pre_tokenizers.PreTokenizer = pre_tokenizers.WhitespaceSplit()
        if self.characters.added:  # Added white space, such as a line end, must not be split on.
            split = pre_tokenizers.Split(tokenizers.Regex(" (?! )"), "removed")
        return [split, pre_tokenizers.Metaspace()]

    def _decoder(self) -> decoders.Decoder:
        steps: list[decoders.Decoder] = [decoders.ByteFallback()] * self._has_bytes
        steps.append(decoders.Metaspace())
        if space := space_after(self.characters.added):
            steps += decoders.Fuse(), decoders.Replace(tokenizers.Regex(space), "")
        return decoders.Sequence(steps) if len(steps) > 1 else steps[0]

    def loses(self, character: str) -> bool:
        """Says whether tokenising turns a character into `<unk>`, or could corrupt a number.

        For example, a normaliser that turns "²" into "2" makes "10²" into "102".
        """
        if character not in self._lost:
            self._lost[character] = not self.is_byte_level and (
                self._unknown in self.encode(character, 99).ids
                or (bool(joiner_for(character)) and not self._keeps(character))
            )
        return self._lost[character]

    def _keeps(self, character: str) -> bool:
        text = "a  a" if character == " " else f"1{character}1"
        return self.decode(self.encode(text, 99).ids) == text

    def lacking(self, read: Collection[str], written: Collection[str]) -> str:
        """Returns the characters that must be added, to read all of `read` and write `written`.

        Put " " in `written` only if a target has consecutive spaces.
        """
        if self.is_byte_level:
            return ""
        needed = {c for c in read if self.loses(c)} | {c for c in written if not self._keeps(c)}
        # Never add "\r", which is normalised to "\n", or "▁", which SentencePiece uses for a space.
        return "".join(sorted(needed - {"\r", "▁", *self.characters.added}))

    def with_characters(self, characters: Characters) -> "Tokenizer":
        """Returns a tokenizer that keeps these characters too, and has new ids for them."""
        if not characters.added or characters == self.characters:
            return self
        if characters not in self._extended:
            self._extended[characters] = self._with_new(characters)
        return self._extended[characters]

    def _with_new(self, characters: Characters) -> "Tokenizer":
        backend = tokenizers.Tokenizer.from_str(self._backend.to_str())
        if normaliser := self._published_normalizer:
            backend.normalizer = normaliser
        parts = json.loads(backend.to_str()) | ({} if normaliser else {"normalizer": None})

        def is_changed(character: str) -> bool:
            return normaliser is not None and normaliser.normalize_str(character) != character

        described = json.dumps(with_characters(parts, characters, is_changed))
        return Tokenizer(described, self.special_tokens, new_from=self.separator)

    def relatives(self, token: int) -> list[int]:
        """Returns the existing tokens that a new character's embedding is initialised from."""
        character = self._backend.id_to_token(token) or ""
        text = " " if character.isspace() else ascii_form(character).rstrip()
        text = _OPENERS if character == "\n" else text
        found = (piece.id for piece in self._backend.model.tokenize(text.replace(" ", "▁")))
        return [at for at in found if at not in self._new_ids] or [self._unknown]

    @property
    def transformers_config(self) -> dict[str, Any]:
        """Returns what `tokenizer_config.json` needs for transformers to give our ids."""
        tokens = self.special_tokens
        if not (self.characters.added or self._has_bytes):
            options = dict(tokens.transformers_options)
            return {"tokenizer_class": tokens.transformers_class, **options}
        # A model family's tokenizer class reads only the vocabulary from `tokenizer.json`. Name the
        # generic class, which also reads our normaliser and byte fallback from that file.
        return {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "model_input_names": ["input_ids", "attention_mask"],
            "eos_token": tokens.eos,
            "pad_token": tokens.pad,
            "unk_token": self._backend.id_to_token(self._unknown),
        }

    @cached_property
    def identity(self) -> str:
        """Returns a hash that is equal for tokenizers that give the same ids."""
        parts = json.loads(self._backend.to_str())
        prefix_space = (parts["pre_tokenizer"] or {}).get("add_prefix_space")
        rules = [parts["model"].get("merges"), parts["normalizer"], prefix_space]
        # Ignore SentencePiece's normaliser, which models with one vocabulary publish in many forms.
        rules = rules if self.is_byte_level else [*self.characters.added]
        described = json.dumps([self._backend.get_vocab(), rules], sort_keys=True)
        return hashlib.sha256(described.encode()).hexdigest()[:32]

    @property
    def opening(self) -> list[int]:
        return self.special.opening

    @cached_property
    def special(self) -> SpecialIds:
        *words, colon = (tuple(self.encode(text, 99).ids) for text in MARKERS)
        # Keep only the colon's last token, since SentencePiece may put a "▁" token before it.
        markers = Markers._make([*words, colon[-1:]])
        return SpecialIds(self.bos, self.eos, self.separator, markers, self._new_ids)

    def encode(self, text: str, limit: int) -> Encoded:
        """Returns the first `limit` tokens, without tokenising the whole of a long text."""
        size = (limit + 1) * _LONGEST_TOKEN
        while True:  # Retry with more text if needed: white space may yield no tokens.
            encoding = self._backend.encode(text[:size], add_special_tokens=False)
            if len(encoding) > limit or size >= len(text):
                is_cut = len(encoding) > limit
                return Encoded(encoding.ids[:limit], encoding.offsets[:limit], is_cut)
            size *= 4

    def encode_source(
        self, text: str, limit: int, prefix: str = "", gaps: Sequence[int] = ()
    ) -> Encoded:
        """Encodes a document as the encoder reads it, with a mask token at each offset in `gaps`.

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

    def source_lengths(self, texts: Iterable[str], limit: int, prefix: str = "") -> Iterator[int]:
        """Counts each text's ids as a source, on every core. Past `limit`, it may undercount."""
        starts = ((prefix + text)[: (limit + 1) * _LONGEST_TOKEN] for text in texts)
        for some in chunked(starts, CHUNK, len):
            for encoding in self._backend.encode_batch_fast(some, add_special_tokens=False):
                yield len(self.opening) + len(encoding) + 1

    def prefix_length(self, prefix: str) -> int:
        """Counts the tokens that come before a source's document."""
        return self.encode_source("A", 4 * len(prefix) + 8, prefix).prefix_length

    def decode(self, ids: Iterable[int]) -> str:
        text = self._backend.decode([i for i in ids if i < self.separator])
        return (text.replace(self.line_end, "\n") if self.line_end else text).strip()

    def pieces(self) -> list[bytes]:
        """Lists each token's text in UTF-8, with any leading space. A special token's is empty."""
        # Byte-level tokens write the printable bytes as themselves, and the others from 256 on.
        printable = [ord(c) for c in pre_tokenizers.ByteLevel.alphabet() if ord(c) < 256]
        byte_of = dict(enumerate((b for b in range(256) if b not in printable), 256))
        added, pieces = self._backend.get_added_tokens_decoder(), [b""] * self.separator
        for token, at in self._backend.get_vocab().items():
            if token == self.line_end:
                pieces[at] = b"\n"
            elif at in added:
                pieces[at] = b"" if added[at].special else token.encode()
            elif self.is_byte_level:
                pieces[at] = token.translate(byte_of).encode("latin-1", "ignore")
            elif self._has_bytes and re.fullmatch(_BYTE, token):
                pieces[at] = bytes.fromhex(token[3:5])
            else:
                pieces[at] = token.replace("▁", " ").encode()
        return pieces

    def save(self, path: Path, *, with_separator: bool = False) -> None:
        """Writes a `tokenizer.json` for transformers, which adds the special tokens by itself."""
        backend = tokenizers.Tokenizer.from_str(self._backend.to_str())
        bos, eos = self.special_tokens.bos, self.special_tokens.eos
        if not self.is_byte_level:
            backend.pre_tokenizer = pre_tokenizers.Sequence(self._words())
        if self.line_end:
            backend.normalizer = self._published_normalizer
        if bos is None or self.bos is None:
            backend.post_processor = processors.TemplateProcessing(
                f"$A {eos}", f"$A {eos} $B {eos}", [(eos, self.eos)]
            )
        else:
            backend.post_processor = processors.RobertaProcessing(
                (eos, self.eos), (bos, self.bos), add_prefix_space=False
            )
        if with_separator:  # Not as a special token, which decoding would drop.
            backend.add_tokens([tokenizers.AddedToken(SEPARATOR, normalized=False)])
        backend.save(str(path))


def _marking_line_ends(published: normalizers.Normalizer | None, mark: str) -> normalizers.Sequence:
    """Puts one mark in place of each line end and the white space around it, before all else."""
    line_end = normalizers.Replace(tokenizers.Regex(r"(?<!\s)[^\S\r\n]*[\r\n]\s*"), mark)
    return normalizers.Sequence([normalizers.Strip(), line_end, *filter(None, [published])])


def _from_sentencepiece(path: Path, tokens: SpecialTokens) -> str:
    """Converts a `spiece.model`, which is all that some models are published with."""
    protos = import_module("sentencepiece.sentencepiece_model_pb2")
    model = protos.ModelProto.FromString(path.read_bytes())
    pieces = [(piece.piece, piece.score) for piece in model.pieces]
    unknown = pieces[model.trainer_spec.unk_id]
    pieces[2:2] = [(token, 0.0) for token in tokens.reserved]
    pieces += [(sentinel, 0.0) for sentinel in tokens.sentinels]
    backend = tokenizers.Tokenizer(tokenizers.models.Unigram(pieces, pieces.index(unknown)))
    if charsmap := model.normalizer_spec.precompiled_charsmap:
        backend.normalizer = normalizers.Precompiled(charsmap)
    return backend.to_str()


@cache
def _load(folder: Path, tokens: SpecialTokens, modified: tuple[int, ...]) -> Tokenizer:
    whole, sentencepiece, vocab, merges = (folder / name for name in TOKENIZER_FILES)
    if is_remote(folder):
        described = whole.read_bytes().decode()
    elif whole.is_file():
        described = tokenizers.Tokenizer.from_file(str(whole)).to_str()
    elif sentencepiece.is_file():
        described = _from_sentencepiece(sentencepiece, tokens)
    else:
        described = tokenizers.ByteLevelBPETokenizer(str(vocab), str(merges)).to_str()
    return Tokenizer(described, tokens)


def load_tokenizer(folder: Path, tokens: SpecialTokens) -> Tokenizer:
    """Loads the tokenizer in a folder, or reuses it if its files have not changed."""
    files = [folder / name for name in TOKENIZER_FILES]
    try:
        if is_remote(folder):  # Skip the check: a remote run's tokenizer never changes.
            return _load(folder, tokens, ())
        modified = tuple(file.stat().st_mtime_ns for file in files if file.exists())
        return _load(folder.absolute(), tokens, modified)
    except Exception as error:  # The library raises bare Exceptions.
        others = "vocab.json and merges.txt" if tokens.algorithm == "BPE" else "spiece.model"
        raise InputError(
            f"Cannot load a tokenizer from {folder}: {error}. Put the model's own tokenizer.json "
            f"there, or its {others}."
        ) from error
