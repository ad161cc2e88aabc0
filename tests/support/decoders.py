"""Small decoders in the form of Hugging Face's exports, and its loop around ONNX Runtime."""

import numpy as np

from tests.support.models import onnxruntime_session, random_tensor, save_model

WORDS, HEADS = 50, 2


def attention(name, query, keys, values, mask=None):
    scores = f"{name}_raw" if mask is None else f"{name}_masked"
    return f"""{name}_turned = Transpose<perm = [0, 1, 3, 2]>({keys})
        {name}_raw = MatMul({query}, {name}_turned)
        {"" if mask is None else f"{scores} = Add({name}_raw, {mask})"}
        {name}_weights = Softmax({scores})
        {name}_heads = MatMul({name}_weights, {values})
        {name}_rows = Transpose<perm = [0, 2, 1, 3]>({name}_heads)
        {name} = Reshape({name}_rows, joined)
    """


def heads(name, x, weight):
    return f"""{name}_flat = MatMul({x}, {weight})
        {name}_split = Reshape({name}_flat, split)
        {name} = Transpose<perm = [0, 2, 1, 3]>({name}_split)
    """


def caches(prefix, names, size, dtype="float"):
    return ", ".join(f'{dtype}[B, {HEADS}, {prefix}, {size}] "{prefix}.{name}"' for name in names)


def save(path, text, size, positions, seed, **more):
    width = HEADS * size
    tables = {"words": WORDS, "places": positions}
    weights = {
        name: random_tensor(tables.get(name, width), width, seed=seed + i) / np.float32(size**0.5)
        for i, name in enumerate([*tables, "wq", "wk", "wv"])
    }
    numbers = {"split": [0, 0, HEADS, size], "joined": [0, 0, width], "zero": 0, "one": 1}
    numbers |= {"second": [1], "middle": [1, 2], "third": [2], "window": [-4], "end": [2**62]}
    numbers |= {"open": np.float32(0), "shut": np.float32(-1e9)}
    return save_model(path, text, out=weights["words"].T, **weights, **numbers, **more)


def save_decoder(
    path, size=8, positions=64, cache="float", declared_size=None, window=False, seed=0
):
    """Two layers. With `window`, the cache keeps only its last four rows."""
    names = [f"{layer}.{part}" for layer in range(2) for part in ("key", "value")]
    declared = declared_size or size
    text = f"""decoder (int64[B, N] input_ids, int64[B, T] attention_mask, int64[B, N] position_ids,
                        {caches("past_key_values", names, declared, cache)})
        => (float[B, N, {WORDS}] logits, {caches("present", names, declared, cache)}) {{
        word = Gather(words, input_ids)
        place = Gather(places, position_ids)
        x0 = Add(word, place)
        past_shape = Shape("past_key_values.0.key")
        past = Gather(past_shape, third)
        ids_shape = Shape(input_ids)
        steps = Gather(ids_shape, second)
        total = Add(past, steps)
        first = Squeeze(past)
        last = Squeeze(total)
        columns = Range(zero, last, one)
        counted = Range(first, last, one)
        rows = Unsqueeze(counted, second)
        causal = LessOrEqual(columns, rows)
        real = Cast<to = 9>(attention_mask)
        spread = Unsqueeze(real, middle)
        seen = And(causal, spread)
        mask = Where(seen, open, shut)
    """
    for i in range(2):
        text += heads(f"q{i}", f"x{i}", "wq")
        for part, weight in [("key", "wk"), ("value", "wv")]:
            new, kept = f"{part}{i}", f"{i}.{part}"
            last = f"Slice(all_{new}, window, end, third)" if window else f"Identity(all_{new})"
            text += f"""{heads(new, f"x{i}", weight)}
                cast_{new} = Cast<to = {1 if cache == "float" else 10}>({new})
                all_{new} = Concat<axis = -2>("past_key_values.{kept}", cast_{new})
                "present.{kept}" = {last}
                wide_{new} = Cast<to = 1>(all_{new})
            """
        text += attention(f"a{i}", f"q{i}", f"wide_key{i}", f"wide_value{i}", "mask")
        text += f"x{i + 1} = Add(x{i}, a{i})\n"
    return save(path, text + "logits = MatMul(x2, out) }", size, positions, seed)


def save_grouped(path, size=16, positions=16):
    """As onnxruntime-genai builds it: the mask only gives lengths, and a head has a free size."""
    names = [f"{layer}.{part}" for layer in range(2) for part in ("key", "value")]
    text = f"""grouped (int64[B, N] input_ids, int64[B, T] attention_mask, int64[B, N] position_ids,
                        {caches("past_key_values", names, "size")})
        => (float[B, N, {WORDS}] logits, {caches("present", names, "size")}) {{
        x0 = Gather(words, input_ids)
        lengths = ReduceSum(attention_mask, second)
        ends = Sub(lengths, one)
        lasts = Cast<to = 6>(ends)
        mask_shape = Shape(attention_mask)
        columns = Gather(mask_shape, one)
        total = Cast<to = 6>(columns)
    """
    for i in range(2):
        text += f"""q{i} = MatMul(x{i}, wq)
            k{i} = MatMul(x{i}, wk)
            v{i} = MatMul(x{i}, wv)
            a{i}, "present.{i}.key", "present.{i}.value" = com.microsoft.GroupQueryAttention<
                num_heads = {HEADS}, kv_num_heads = {HEADS}, do_rotary = 1
            >(q{i}, k{i}, v{i}, "past_key_values.{i}.key", "past_key_values.{i}.value",
              lasts, total, cosines, sines)
            x{i + 1} = Add(x{i}, a{i})
        """
    angles = random_tensor(positions, size // 2)
    text += "logits = MatMul(x2, out) }"
    return save(path, text, size, positions, 0, cosines=np.cos(angles), sines=np.sin(angles))


def branch(has_past, size):
    b = "later" if has_past else "first"
    before = 'Shape<start = 2, end = 3>("past_key_values.0.decoder.key")'
    text = f"""{b}_word = Gather(words, input_ids)
        {b}_past = {before if has_past else "Constant<value_ints = [0]>()"}
        {b}_steps = Shape<start = 1>(input_ids)
        {b}_total = Add({b}_past, {b}_steps)
        {b}_place = Slice(places, {b}_past, {b}_total)
        {b}_x = Add({b}_word, {b}_place)
        {heads(f"{b}_q", f"{b}_x", "wq")}
    """
    for part, weight in [("key", "wk"), ("value", "wv")]:
        if has_past:
            text += f"""{heads(f"{b}_new_{part}", f"{b}_x", weight)}
                {b}_{part} = Concat<axis = 2>("past_key_values.0.decoder.{part}", {b}_new_{part})
                {b}_cross_{part} = Constant<value = float[0, {HEADS}, 1, {size}] {{}}>()
            """
        else:
            text += heads(f"{b}_{part}", f"{b}_x", weight)
            text += heads(f"{b}_cross_{part}", "encoder_hidden_states", weight)
    cross = '"past_key_values.0.encoder.{}"' if has_past else b + "_cross_{}"
    results = ["logits", "key", "value", "cross_key", "cross_value", "across_weights"]
    return f"""{b} () => ({", ".join(f"{b}_{name}" for name in results)}) {{
        {text}
        {attention(f"{b}_own", f"{b}_q", f"{b}_key", f"{b}_value")}
        {heads(f"{b}_asked", f"{b}_own", "wq")}
        {attention(f"{b}_across", f"{b}_asked", cross.format("key"), cross.format("value"))}
        {b}_y = Sum({b}_x, {b}_own, {b}_across)
        {b}_logits = MatMul({b}_y, out)
    }}"""


def save_merged(path, size=8, positions=16):
    """As Whisper's: its positions are a slice, and with a past it gives a dummy cross cache."""
    names = [f"0.{side}.{part}" for side in ("decoder", "encoder") for part in ("key", "value")]
    presents = ", ".join(f'"present.{name}"' for name in names)
    text = f"""merged (int64[B, N] input_ids, float[B, E, {HEADS * size}] encoder_hidden_states,
                       {caches("past_key_values", names, size)}, bool[1] use_cache_branch)
        => (float[B, N, {WORDS}] logits, {caches("present", names, size)},
            float[B, {HEADS}, N, E] "cross_attentions.0") {{
        logits, {presents}, "cross_attentions.0" = If<
            then_branch = {branch(True, size)}, else_branch = {branch(False, size)}
        >(use_cache_branch)
    }}"""
    return save(path, text, size, positions, 0)


class Loop:
    """Keeps the cache on the client's side, and sends every input, as transformers does."""

    def __init__(self, path, size=8, encoded=None, cache=np.float32, run=None):
        self.run = run or onnxruntime_session(path)
        self.size, self.encoded, self.cache = size, encoded, cache
        self.past = self.mask = None

    def start(self, batch):
        layers = ["0", "1"] if self.encoded is None else ["0.decoder", "0.encoder"]
        # Optimum's dummies for a merged decoder have one row.
        empty = np.zeros((batch, HEADS, int(self.encoded is not None), self.size), self.cache)
        self.past = {f"past_key_values.{i}.{p}": empty for i in layers for p in ("key", "value")}
        self.mask = np.zeros((batch, 0), np.int64)

    def __call__(self, ids, mask=None, positions=None):
        is_first = self.past is None
        if is_first:
            self.start(len(ids))
        self.mask = np.hstack([self.mask, np.ones_like(ids) if mask is None else mask])
        inputs = {"input_ids": ids, **self.past}
        if self.encoded is None:
            if positions is None:
                positions = np.where(self.mask, self.mask.cumsum(1) - 1, 1)[:, -ids.shape[1] :]
            total = self.past["past_key_values.0.key"].shape[2] + ids.shape[1]
            inputs |= {"attention_mask": self.mask[:, -total:], "position_ids": positions}
        else:
            inputs |= {"encoder_hidden_states": self.encoded, "use_cache_branch": [not is_first]}
        outputs = self.run({name: np.asarray(value) for name, value in inputs.items()})
        for name in self.past:
            if is_first or ".encoder." not in name:
                self.past[name] = outputs[name.replace("past_key_values", "present")]
        return outputs
