"""Chats with SmolLM2, and prints each reply as it comes. tensord keeps the conversation's cache."""

import argparse
import io
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import tensord
from numpy.typing import NDArray
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

SYSTEM = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
START_OF_TURN, END_OF_TURN = 1, 2
MOST_AT_ONCE = 256  # each token of a request gets 200 kB of logits


class Chat:
    def __init__(self, client: tensord.Client, tokenizer: Tokenizer, temperature: float) -> None:
        self.client, self.tokenizer, self.temperature = client, tokenizer, temperature
        tokenizer.encode_special_tokens = True  # so that "<|im_end|>" in a question stays text
        self.sequence = uuid.uuid4().hex
        self.random = np.random.default_rng()
        self.tokens = [START_OF_TURN, *self.encode(f"system\n{SYSTEM}"), END_OF_TURN]
        self.cached = 0  # how many of the tokens the daemon has seen

    def encode(self, text: str) -> list[int]:
        return list(self.tokenizer.encode(text).ids)

    def next_logits(self) -> NDArray[np.float32]:
        while True:
            piece = self.tokens[self.cached : self.cached + MOST_AT_ONCE]
            try:
                logits = self.client.infer(
                    "chat",
                    {"input_ids": np.array([piece], np.int64)},
                    ["logits"],
                    sequence_id=self.sequence,
                    sequence_start=not self.cached,
                )["logits"]
            except tensord.Invalid as error:
                if not self.cached or "sequence_start" not in str(error):
                    raise
                self.cached = 0  # the daemon has restarted, or dropped the cache after a long pause
                continue
            self.cached += len(piece)
            if self.cached == len(self.tokens):
                return np.asarray(logits[0, -1])

    def next_token(self) -> int:
        logits = self.next_logits()
        # The largest of these is a sample from the softmax. Unlikely tokens are left out.
        likely = np.flatnonzero(logits >= logits.max() - 10 * self.temperature)
        noise = self.random.gumbel(size=len(likely))
        return int(likely[np.argmax(logits[likely] + self.temperature * noise)])

    def reply(self, question: str, max_tokens: int) -> Iterator[str]:
        newline = self.encode("\n")
        self.tokens += [*newline, START_OF_TURN, *self.encode(f"user\n{question}"), END_OF_TURN]
        self.tokens += [*newline, START_OF_TURN, *self.encode("assistant\n")]
        stream = DecodeStream(skip_special_tokens=True)  # a character may take several tokens
        for _ in range(max_tokens):
            if (token := self.next_token()) == END_OF_TURN:
                break
            self.tokens.append(token)
            yield stream.step(self.tokenizer, token) or ""
        self.tokens.append(END_OF_TURN)

    def end(self) -> None:
        """Frees the cache now, and not only after the daemon's `sequence_timeout`."""
        if self.cached:
            last = {"input_ids": np.array([[END_OF_TURN]], np.int64)}
            with suppress(tensord.Error):
                self.client.infer(
                    "chat", last, ["logits"], sequence_id=self.sequence, sequence_end=True
                )


def questions() -> Iterator[str]:
    if isinstance(sys.stdin, io.TextIOWrapper):
        sys.stdin.reconfigure(errors="replace")  # the tokenizer takes only valid text
    with suppress(EOFError):
        while True:
            if question := input("> " if sys.stdin.isatty() else "").strip():
                yield question


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path(__file__).with_name("model"))
    parser.add_argument("--temperature", type=float, default=0.2, help="0 takes the likeliest")
    parser.add_argument("--max-tokens", type=int, default=512, help="of one reply")
    args = parser.parse_args()
    if not args.temperature >= 0:
        parser.error("the temperature must be 0 or more")
    if not (path := args.folder / "tokenizer.json").exists():
        parser.error(f"there is no {path}: README.md says how to export the model")
    with tensord.Client() as client:
        chat = Chat(client, Tokenizer.from_file(str(path)), args.temperature)
        try:
            for question in questions():
                for text in chat.reply(question, args.max_tokens):
                    print(text, end="", flush=True)
                print(flush=True)
        except KeyboardInterrupt:
            print()
        except tensord.Error as error:
            sys.exit(f"chat: {error}")
        finally:
            chat.end()


if __name__ == "__main__":
    main()
