"""A trained model as a PyTorch module, which `Model.to_torch` gives. It needs transformers."""

import json
import warnings
from collections import OrderedDict
from dataclasses import dataclass
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import load_file
from torch import Tensor, nn

from ._errors import DocstructWarning
from ._model import Inputs


@dataclass
class Output:
    """What a `StructuredModel` computes for T tokens."""

    hidden: Tensor
    """[1, T, width], the encoder's output."""
    heads: dict[str, Tensor]
    """The logits of each classifier, [1, labels], and node classifier, [N, labels]."""
    logits: Tensor | None
    """From transformers' own head: [1, length, vocabulary], or a cross-encoder's [S, labels]."""
    loss: Tensor | None
    """transformers' loss on `labels`."""
    segments: list[Any]
    """transformers' output for each segment, with `attentions` if they were asked for."""
    decoder: Any
    """transformers' output for the decoder, if it has run."""


def _scorer(tensors: dict[str, Tensor], prefix: str) -> Any:
    layers: OrderedDict[str, Any] = OrderedDict()
    for name in ["hidden", "output"]:
        weight, bias = (tensors[f"{prefix}.{name}.{part}"] for part in ["weight", "bias"])
        # On the meta device, the layer draws nothing from the host's generator.
        layers[name] = nn.Linear(weight.shape[1], weight.shape[0], device="meta")
        layers[name].load_state_dict({"weight": weight, "bias": bias}, assign=True)
        layers.setdefault("tanh", nn.Tanh())
    return nn.Sequential(layers)


class StructuredModel(nn.Module):  # type: ignore[misc, unused-ignore]
    """A `transformer` whose token embeddings get the vectors of the `emb` tables, under `heads`."""

    def __init__(self, folder: Path, **options: Any) -> None:
        super().__init__()
        described = json.loads((folder / "module.json").read_text())
        config = json.loads((folder / "config.json").read_text())
        family = getattr(transformers, config["architectures"][0])
        with torch.random.fork_rng(devices=[]):
            whole = family.from_pretrained(folder, **{"dtype": torch.float32} | options)
        self._is_encoder_decoder = whole.config.is_encoder_decoder
        self._has_decoder = self._is_encoder_decoder and described["has_decoder"]
        lacks_decoder = self._is_encoder_decoder and not self._has_decoder
        self.transformer = whole.get_encoder() if lacks_decoder else whole
        self._decoder_start = described["decoder_start"]

        extra = folder / "heads.safetensors"
        tensors = load_file(extra) if extra.exists() else {}
        self.emb, self.heads = nn.ModuleDict(), nn.ModuleDict()
        for name, table in tensors.items():
            if name.startswith("infusion."):
                # Past `ModuleDict`'s check of names, which refuses `type` as that of a method.
                table = nn.Embedding.from_pretrained(table, freeze=False)
                self.emb._modules[name.split(".")[1]] = table
        self._heads = described["heads"]
        for name, head in self._heads.items():
            if head["type"] in ("classifier", "node-classifier") and head["reads"] == ["tokens"]:
                self.heads[name] = _scorer(tensors, f"heads.{name}")
            elif head["type"] not in ("generator", "checkpoint"):
                message = f"the module lacks the head `{name}`, a `{head['type']}`"
                warnings.warn(message, DocstructWarning, stacklevel=3)
        self.eval()

    def embed(self, batch: Inputs) -> Tensor:
        """[1, T, width]. Tokens that were appended to `input_ids` get no `emb` vectors."""
        table = self.transformer.get_input_embeddings()
        vectors = table(batch["input_ids"].to(table.weight.device))
        for name, rows in batch["emb"].items():
            own = self.emb[name](rows.to(vectors.device))
            vectors = vectors + nn.functional.pad(own, (0, 0, 0, vectors.shape[1] - own.shape[1]))
        return vectors

    def _encode(self, batch: Inputs, **options: Any) -> tuple[Tensor, list[Any]]:
        vectors, states, outputs = self.embed(batch), [], []
        per_token = {"inputs_embeds": vectors, "token_type_ids": batch["token_type_ids"]}
        if self.transformer.config.model_type == "led":
            per_token["global_attention_mask"] = batch["global_attention_mask"]
        encoder = self.transformer.get_encoder() if self._has_decoder else self.transformer
        starts = [0, *accumulate(batch["segments"][:-1])]
        for start, end in pairwise([*starts, vectors.shape[1]]):
            given = {name: it for name, it in per_token.items() if it is not None}
            own = {name: it[:, start:end].to(vectors.device) for name, it in given.items()}
            # A model with a head does not return the states below it.
            body = encoder if self._is_encoder_decoder else encoder.base_model
            with body.register_forward_hook(lambda _, __, output: states.append(output[0])):
                outputs.append(encoder(**own, **options))
        return torch.cat(states, dim=1), outputs

    def forward(
        self,
        batch: Inputs,
        labels: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        **options: Any,
    ) -> Output:
        """Runs on what `Model.inputs` gives. The other arguments are transformers' own."""
        for_encoder = {} if labels is None or self._is_encoder_decoder else {"labels": labels}
        hidden, segments = self._encode(batch, **for_encoder, **options)
        decoded: Any = None
        if self._has_decoder and (labels is not None or decoder_input_ids is not None):
            decoded = self.transformer(
                encoder_outputs=self._memory(hidden),
                labels=labels,
                decoder_input_ids=decoder_input_ids,
                **options,
            )
        elif self._is_encoder_decoder and labels is not None:
            raise ValueError("this model has no decoder for `labels`; use the logits in `heads`")
        scored = [it for it in [*segments, decoded] if getattr(it, "logits", None) is not None]
        logits = [it.logits for it in scored]
        losses = [it.loss for it in scored if it.loss is not None]
        return Output(
            hidden=hidden,
            heads={
                name: head(self._read(name, batch, hidden)) for name, head in self.heads.items()
            },
            logits=torch.cat(logits, dim=0 if logits[0].dim() == 2 else 1) if logits else None,
            loss=torch.stack(losses).mean() if losses else None,
            segments=segments,
            decoder=decoded,
        )

    def _memory(self, hidden: Tensor) -> Any:
        if self.transformer.config.model_type == "led":
            return transformers.models.led.modeling_led.LEDEncoderBaseModelOutput(hidden)
        return transformers.modeling_outputs.BaseModelOutput(hidden)

    def _read(self, head: str, batch: Inputs, hidden: Tensor) -> Tensor:
        """The states that a head scores, [rows, width]."""
        if self._heads[head]["type"] == "node-classifier":
            return hidden[0, batch["node_anchors"]]
        if not self._heads[head]["decodes"]:
            return hidden[0, batch["segment_anchors"]].mean(dim=0, keepdim=True)
        start = torch.tensor([[self._decoder_start]], device=hidden.device)
        return self.transformer.get_decoder()(start, encoder_hidden_states=hidden)[0][0]

    def generate(self, batch: Inputs, **options: Any) -> Tensor:
        """The ids that the model writes, with its own settings unless `options` change them."""
        if self._is_encoder_decoder:
            memory = self._memory(self._encode(batch)[0])
            return self.transformer.generate(encoder_outputs=memory, **options)
        started = batch.copy()
        started["input_ids"] = nn.functional.pad(
            batch["input_ids"], (0, 1), value=self._decoder_start
        )
        return self.transformer.generate(inputs_embeds=self.embed(started), **options)
