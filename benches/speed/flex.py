"""transformers' LED with its encoder's attention on PyTorch's FlexAttention."""

from functools import partial
from typing import Any

from cases import Json
from torch import Tensor, cat
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import scaled_dot_product_attention


def replace_attention(model: Any, example: Json) -> None:
    """For inputs like `example`, whose global tokens come first."""
    tokens, shared = len(example["ids"]), example["globals"]
    window, heads = model.config.attention_window[0], model.config.encoder_attention_heads

    def is_seen(_batch: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (((query - key).abs() <= window // 2) | (key < shared)) & (key < tokens)

    # The encoder pads its input to whole windows.
    padded = tokens + -tokens % window
    mask = create_block_mask(is_seen, None, None, padded, padded, model.device)

    def split(rows: Tensor) -> Tensor:
        """`[1, tokens, hidden]` to `[1, heads, tokens, head size]`."""
        return rows.unflatten(2, (heads, -1)).transpose(1, 2)

    def attend(layer: Any, hidden_states: Tensor, **_: Any) -> tuple[Tensor]:
        tables = [
            split(project(hidden_states)) for project in [layer.query, layer.key, layer.value]
        ]
        near = flex_attention(*tables, block_mask=mask)
        everywhere = scaled_dot_product_attention(
            split(layer.query_global(hidden_states[:, :shared])),
            split(layer.key_global(hidden_states[:, :tokens])),
            split(layer.value_global(hidden_states[:, :tokens])),
        )
        return (cat([everywhere, near[:, :, shared:]], 2).transpose(1, 2).flatten(2),)

    for layer in model.modules():
        if type(layer).__name__ == "LEDEncoderSelfAttention":
            layer.forward = partial(attend, layer)
