"""DINOv2's transformer with 8-bit matrix products, on ONNX Runtime.

The graph is written out here because exporting and quantizing the module takes seconds, at every
start. Each image is quantized by its own range and runs alone on one core, so that its features
never depend on the others.
"""

import os
import re
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

MODELS = re.compile(r"vit_(small|base|large)_patch14_dinov2(\.lvd142m)?")
WIDTHS = {"small": 384, "base": 768, "large": 1024}
HEAD_WIDTH, EPSILON = 64, 1e-6
LARGEST_WEIGHT = 63  # with a full byte, AVX2's sums of pairs would overflow
_CONTRIBUTED = {"DynamicQuantizeMatMul", "MultiHeadAttention", "Gelu"}


class SavedTensors(nn.Module):
    """Holds whatever is loaded into it. For a saved int8 run it stands for timm's model, whose
    import would take longer than predicting some dozens of images.
    """

    pretrained_cfg: ClassVar = {"mean": (0.0,) * 3, "std": (1.0,) * 3}  # loaded too

    def __init__(self, name: str) -> None:
        super().__init__()
        self.head_hidden_size = WIDTHS[name.split("_")[1]]
        self.register_load_state_dict_pre_hook(SavedTensors._make_room)

    def _make_room(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        for key in (key for key in state if key.startswith(prefix)):
            *parents, name = key.removeprefix(prefix).split(".")
            module: nn.Module = self
            for parent in parents:
                if not hasattr(module, parent):
                    module.add_module(parent, nn.Module())
                module = module.get_submodule(parent)
            module.register_buffer(name, state[key].clone())


class _Graph:
    """Builds on a timm module's tensors, by their names."""

    def __init__(self, state: dict[str, Tensor]) -> None:
        self.state, self.nodes, self.constants = state, list[Any](), list[Any]()

    def node(self, operator: str, *inputs: str | Tensor, **attributes: Any) -> str:
        from onnx import helper, numpy_helper

        output, names = f"value{len(self.nodes)}", []
        for place, given in enumerate(inputs):
            names.append(given if isinstance(given, str) else f"{output}.{place}")
            if isinstance(given, Tensor):
                self.constants.append(numpy_helper.from_array(given.numpy(), names[-1]))
        domain = "com.microsoft" if operator in _CONTRIBUTED else None
        self.nodes.append(helper.make_node(operator, names, [output], domain=domain, **attributes))
        return output

    def norm(self, tokens: str, name: str) -> str:
        weight, bias = self.state[f"{name}.weight"], self.state[f"{name}.bias"]
        return self.node("LayerNormalization", tokens, weight, bias, epsilon=EPSILON)

    def linear(self, tokens: str, weight: Tensor, bias: Tensor, gain: Tensor | int = 1) -> str:
        scale = weight.abs().amax(1).clamp_min(1e-12) / LARGEST_WEIGHT
        whole = (weight / scale[:, None]).round_().to(torch.int8).T
        zero = torch.zeros(len(scale), dtype=torch.int8)
        return self.node("DynamicQuantizeMatMul", tokens, whole, scale * gain, zero, bias * gain)

    def first_token(self, tokens: str) -> str:
        return self.node("Gather", tokens, torch.tensor([0]), axis=1)

    def block(self, tokens: str, name: str, is_last: bool) -> str:
        """Only the class token is read in the end, so the last block updates no other."""

        def layer(part: str) -> tuple[Tensor, Tensor]:
            return self.state[f"{name}.{part}.weight"], self.state[f"{name}.{part}.bias"]

        normed = self.norm(tokens, f"{name}.norm1")
        inputs = [self.first_token(normed) if is_last else normed, normed, normed]
        weights, biases = (tensor.chunk(3) for tensor in layer("attn.qkv"))
        heads = len(biases[0]) // HEAD_WIDTH
        query_key_value = map(self.linear, inputs, weights, biases, strict=True)
        attended = self.node("MultiHeadAttention", *query_key_value, num_heads=heads)
        change = self.linear(attended, *layer("attn.proj"), self.state[f"{name}.ls1.gamma"])
        tokens = self.node("Add", self.first_token(tokens) if is_last else tokens, change)
        hidden = self.linear(self.norm(tokens, f"{name}.norm2"), *layer("mlp.fc1"))
        hidden = self.node("Gelu", hidden)
        change = self.linear(hidden, *layer("mlp.fc2"), self.state[f"{name}.ls2.gamma"])
        return self.node("Add", tokens, change)


def _serialized(state: dict[str, Tensor]) -> bytes:
    """From (1, patches, pixels) to the (1, 1, width) class token."""
    from onnx import TensorProto, helper

    graph, depth = _Graph(state), sum(name.endswith(".norm1.bias") for name in state)
    tokens = graph.node("MatMul", "patches", state["patch_embed.proj.weight"].flatten(1).T)
    tokens = graph.node("Add", tokens, state["patch_embed.proj.bias"])
    tokens = graph.node("Concat", state["cls_token"], tokens, axis=1)
    tokens = graph.node("Add", tokens, state["pos_embed"])
    for number in range(depth):
        tokens = graph.block(tokens, f"blocks.{number}", is_last=number == depth - 1)
    ends = ("patches", graph.norm(tokens, "norm"))
    first, last = ([helper.make_tensor_value_info(end, TensorProto.FLOAT, None)] for end in ends)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    whole = helper.make_graph(graph.nodes, "dinov2", first, last, graph.constants)
    return helper.make_model(whole, opset_imports=opsets, ir_version=8).SerializeToString()


class Int8Transformer:
    def __init__(self, state: dict[str, Tensor]) -> None:
        # Otherwise it reports its use to its maker, and keeps an identifier in the user's folder.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        model = _serialized({name: tensor.detach().float().cpu() for name, tensor in state.items()})
        self.session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.patch = state["patch_embed.proj.weight"].shape[-1]

    def _encode(self, patches: Any) -> Any:
        return self.session.run(None, {"patches": patches[None]})[0][0, 0]

    def __call__(self, images: Tensor) -> Tensor:
        patches = F.unfold(images.cpu(), self.patch, stride=self.patch).mT.contiguous().numpy()
        with ThreadPoolExecutor(torch.get_num_threads()) as workers:
            features = np.stack(list(workers.map(self._encode, patches)))
        return torch.from_numpy(features).to(images.device)
