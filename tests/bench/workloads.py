"""Requests of natural sizes, the same in every run: sentences, pages of text, and phonemes."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Inputs = dict[str, np.ndarray]
Request = tuple[str, Inputs]  # the model's name comes first

SENTENCES, FEWEST_TOKENS, MOST_TOKENS = 120, 4, 70
PAGE_SIZES = [(750, 1000), (768, 1024), (724, 1024), (800, 1035), (1000, 750), (700, 980)]
# RapidOCR's defaults.
SHORTEST_SIDE, LINE_HEIGHT, CLASSIFIED_WIDTH, LEAST_READ_WIDTH, LINES_IN_BATCH = (
    736,
    48,
    192,
    320,
    6,
)
TEXT = (
    "the ferry leaves from the north pier at 7:45 and calls at each island before noon Tickets "
    "cost 12.50 for adults and may be bought on board Bicycles travel free when there is room "
    "In rough weather the crossing takes longer so please allow time for your connection"
)
PHONEME_COUNTS = [31, 12, 58, 44, 19, 83, 27, 66]


def embedding_request(lengths: np.ndarray, random: np.random.Generator) -> Request:
    mask = (np.arange(lengths.max()) < lengths[:, None]).astype(np.int64)
    ids = random.integers(1000, 20000, mask.shape) * mask
    return "minilm", {"input_ids": ids, "attention_mask": mask, "token_type_ids": mask * 0}


def sentences() -> Iterator[Request]:
    """Most come alone, and the others in batches that are padded to their longest."""
    random = np.random.default_rng(0)
    lengths = random.lognormal(3, 0.65, SENTENCES).astype(int).clip(FEWEST_TOKENS, MOST_TOKENS)
    while len(lengths):
        count = 1 if random.random() < 0.88 else random.integers(2, 9)
        yield embedding_request(lengths[:count], random)
        lengths = lengths[count:]


def draw_page(
    size: tuple[int, int], random: np.random.Generator
) -> tuple[Image.Image, list[Image.Image]]:
    """The page, and its lines with the margin that the detector's boxes have."""
    page, boxes, words = Image.new("RGB", size, "white"), [], TEXT.split()
    pen, top = ImageDraw.Draw(page), 50
    while top < size[1] - 80:
        points = int(random.integers(18, 30))
        font = ImageFont.load_default(points)
        line = list(random.choice(words, random.integers(1, 14)))
        while pen.textlength(" ".join(line), font) > size[0] - 100:
            line.pop()
        pen.text((50, top), " ".join(line), "black", font)
        right, margin = 50 + int(pen.textlength(" ".join(line), font)), points // 4
        boxes.append((50 - margin, top - margin // 2, right + margin, top + points + margin))
        top += 2 * points
    return page, [page.crop(box) for box in boxes]


def planes(image: Image.Image, width: int, height: int) -> np.ndarray:
    pixels = np.asarray(image.resize((width, height), Image.Resampling.BILINEAR), np.float32)
    return pixels.transpose(2, 0, 1) / 127.5 - 1


def batch_of_lines(lines: list[Image.Image], width: int) -> Inputs:
    batch = np.zeros((len(lines), 3, LINE_HEIGHT, width), np.float32)
    for padded, line in zip(batch, lines, strict=True):
        used = min(math.ceil(LINE_HEIGHT * line.width / line.height), width)
        padded[..., :used] = planes(line, used, LINE_HEIGHT)
    return {"x": batch}


def pages() -> Iterator[Request]:
    """As RapidOCR does it: find the lines, and then, narrowest first, orient them and read them."""
    random = np.random.default_rng(0)
    for size in PAGE_SIZES:
        page, lines = draw_page(size, random)
        scale = max(SHORTEST_SIDE / min(size), 1)
        width, height = (round(int(side * scale) / 32) * 32 for side in size)
        yield "ocr_det", {"x": np.ascontiguousarray(planes(page, width, height)[None])}
        lines.sort(key=lambda line: line.width / line.height)
        batches = [lines[i : i + LINES_IN_BATCH] for i in range(0, len(lines), LINES_IN_BATCH)]
        for batch in batches:
            yield "ocr_cls", batch_of_lines(batch, CLASSIFIED_WIDTH)
        for batch in batches:
            widest = int(LINE_HEIGHT * batch[-1].width / batch[-1].height)
            yield "ocr_rec", batch_of_lines(batch, max(widest, LEAST_READ_WIDTH))


def speech() -> Iterator[Request]:
    """Piper's layout: a start, a blank after each phoneme, and an end. There is no noise."""
    random = np.random.default_rng(0)
    for count in PHONEME_COUNTS:
        ids = np.zeros((1, 2 * count + 3), np.int64)
        ids[0, 2:-1:2] = random.integers(14, 39, count)  # the letters
        ids[0, 0], ids[0, -1] = 1, 2
        scales = np.array([0, 1, 0], np.float32)
        yield "piper", {"input": ids, "input_lengths": np.array([ids.size]), "scales": scales}


WORKLOADS: dict[str, Callable[[], Iterator[Request]]] = {
    "sentences": sentences,
    "pages": pages,
    "speech": speech,
}
