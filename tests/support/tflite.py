"""Small TFLite models, and LiteRT's answers for them."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from flatbuffers import flexbuffers


@dataclass
class Tensor:
    index: int
    dtype: np.dtype
    shape: tuple
    scale: np.ndarray | None
    zero_point: int


class Model:
    """Operators declare no shapes for their results, since LiteRT and tensord infer them."""

    def __init__(self):
        self.file = schema.ModelT()
        self.file.version = 3
        self.file.buffers = [schema.BufferT()]
        self.file.operatorCodes = []
        self.file.subgraphs = []
        self.add_subgraph()

    @classmethod
    def load(cls, path):
        model = cls()
        model.file = schema.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)
        model.file.signatureDefs = None
        model.graph = model.file.subgraphs[0]
        return model

    def add_subgraph(self):
        """What is built from now on goes into it."""
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.graph.inputs, self.graph.outputs = [], []
        self.file.subgraphs.append(self.graph)

    def tensor(self, dtype, shape=(), scale=None, zero_point=0, axis=0, name=None):
        record = schema.TensorT()
        record.name = name or f"t{len(self.graph.tensors)}"
        record.shape = list(shape)
        record.type = getattr(schema.TensorType, getattr(dtype, "name", str(dtype)).upper())
        if scale is not None:
            scale = np.atleast_1d(np.float32(scale))
            record.quantization = schema.QuantizationParametersT()
            record.quantization.scale = scale
            record.quantization.zeroPoint = [zero_point] * len(scale)
            record.quantization.quantizedDimension = axis
        self.graph.tensors.append(record)
        return Tensor(len(self.graph.tensors) - 1, dtype, tuple(shape), scale, zero_point)

    def input(self, *args, **options):
        tensor = self.tensor(*args, **options)
        self.graph.inputs.append(tensor.index)
        return tensor

    def variable(self, *args, **options):
        tensor = self.tensor(*args, **options)
        self.graph.tensors[tensor.index].isVariable = True
        return tensor

    def constant(self, values, **quantization):
        """Lists of integers become int32."""
        values = values if isinstance(values, np.ndarray) else np.array(values, np.int32)
        return self.stored_as(values, values.dtype, values.shape, **quantization)

    def stored_as(self, stored, dtype, shape, **quantization):
        """A constant whose bytes are not simply its elements."""
        tensor = self.tensor(dtype, shape, **quantization)
        self.graph.tensors[tensor.index].buffer = len(self.file.buffers)
        self.file.buffers.append(schema.BufferT(data=np.frombuffer(stored.tobytes(), np.uint8)))
        return tensor

    def sparse(self, values, order, listed, blocks=None, index_type="Int32", **quantization):
        """`blocks` maps axes to their blocks' sizes, and the `listed` levels are sparse."""
        blocks, shape = blocks or {}, []
        for axis, extent in enumerate(values.shape):
            shape += [extent // blocks.get(axis, 1), blocks.get(axis, 1)]
        axes = [2 * axis for axis in range(values.ndim)] + [2 * axis + 1 for axis in blocks]
        cut = np.einsum(values.reshape(shape), range(len(shape)), axes)
        parts, levels = [cut.transpose(order)], []
        for level, extent in enumerate(parts[0].shape):
            kept = [[i for i in range(extent) if level not in listed or p[i].any()] for p in parts]
            parts = [part[i] for part, indices in zip(parts, kept, strict=True) for i in indices]
            levels.append(schema.DimensionMetadataT(denseSize=extent))
            if level in listed:
                vector = getattr(schema, f"{index_type}VectorT")
                code = getattr(schema.SparseIndexVector, f"{index_type}Vector")
                segments = np.cumsum([0, *map(len, kept)]).tolist()
                indices = [i for row in kept for i in row]
                levels[-1] = schema.DimensionMetadataT(
                    1, 0, code, vector(segments), code, vector(indices)
                )
        tensor = self.stored_as(np.array(parts), values.dtype, values.shape, **quantization)
        sparsity = schema.SparsityParametersT(list(order), list(blocks), levels)
        self.graph.tensors[tensor.index].sparsity = sparsity
        return tensor

    @contextmanager
    def subgraph(self):
        """What the block builds goes into a new subgraph, whose index it gets."""
        outer = self.graph
        self.add_subgraph()
        yield len(self.file.subgraphs) - 1
        self.graph = outer

    def node(self, op, inputs, outputs, table=None, struct=None, **options):
        """`table` names the schema's options. A custom operator gets a C `struct`, or a map."""
        code, node = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, op, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 3 if op == "BROADCAST_TO" else 1
        if code.builtinCode == schema.BuiltinOperator.CUSTOM:
            code.customCode = op
            stored = np.int32(struct).tobytes() if struct else flexbuffers.Dumps(options)
            node.customOptions = np.frombuffer(stored, np.uint8)
        if hasattr(schema.BuiltinOptions2, f"{table}Options"):
            node.builtinOptions2Type = getattr(schema.BuiltinOptions2, f"{table}Options")
            node.builtinOptions2 = getattr(schema, f"{table}OptionsT")(**options)
        elif table:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, f"{table}Options")
            node.builtinOptions = getattr(schema, f"{table}OptionsT")(**options)
        inputs = [x if isinstance(x, Tensor | None) else self.constant(x) for x in inputs]
        node.opcodeIndex = len(self.file.operatorCodes)
        node.inputs = [x.index if x else -1 for x in inputs]
        node.outputs = [y.index for y in outputs]
        self.file.operatorCodes.append(code)
        self.graph.operators.append(node)

    def output(self, *tensors):
        self.graph.outputs += [tensor.index for tensor in tensors]

    def save(self, path):
        builder = flatbuffers.Builder()
        builder.Finish(self.file.Pack(builder), b"TFL3")
        Path(path).write_bytes(builder.Output())
        return path


class Reference:
    """LiteRT, by default with its reference kernels. Variables keep their values between calls."""

    def __init__(self, path, kernels="BUILTIN_REF", shapes=None):
        resolver = OpResolverType[kernels]
        self.interpreter = Interpreter(str(path), experimental_op_resolver_type=resolver)
        for port in self.interpreter.get_input_details():
            if port["name"] in (shapes or {}):
                self.interpreter.resize_tensor_input(port["index"], shapes[port["name"]])
        self.interpreter.allocate_tensors()

    def random_inputs(self, random):
        inputs = {}
        for port in self.interpreter.get_input_details():
            if np.issubdtype(port["dtype"], np.integer):
                limits = np.iinfo(port["dtype"])
                low, high = max(limits.min, -(2**15)), min(limits.max, 2**15)
                values = random.integers(low, high, port["shape"], endpoint=True)
            else:
                values = random.standard_normal(port["shape"])
            inputs[port["name"]] = values.astype(port["dtype"])
        return inputs

    def __call__(self, inputs):
        interpreter = self.interpreter
        for port in interpreter.get_input_details():
            if tuple(port["shape"]) != inputs[port["name"]].shape:
                interpreter.resize_tensor_input(port["index"], inputs[port["name"]].shape)
                interpreter.allocate_tensors()
        for port in interpreter.get_input_details():
            interpreter.set_tensor(port["index"], inputs[port["name"]])
        interpreter.invoke()
        ports = interpreter.get_output_details()
        return {port["name"]: self.read(port) for port in ports}

    def read(self, port):
        if 0 in port["shape"]:  # LiteRT hands out no empty tensor
            return np.empty(port["shape"], port["dtype"])
        return self.interpreter.get_tensor(port["index"])


def assert_close(got, want, steps=0, what=""):
    """Reals within 1e-4, and integers within `steps`."""
    assert (got.dtype, got.shape) == (want.dtype, want.shape), what
    if np.issubdtype(want.dtype, np.floating):
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4, err_msg=what)
    else:
        np.testing.assert_allclose(np.int64(got), np.int64(want), 0, steps, err_msg=what)
