"""The transformers side of `compare.py`, which runs each command in a process of its own."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import flex
import peer
import torch
import transformers
from cases import BEAMS, CASES, NEW_TOKENS, READ_TOKENS, SHAPES, TOKENIZERS, Json
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file
from torch.nn import functional
from transformers.modeling_outputs import BaseModelOutput

FIXTURES = Path(__file__).resolve().parents[2] / "tests" / "fixtures" / "checkpoints"
CLASSES = {"led": "LED", "longt5": "LongT5", "t5": "T5"}


def model_class(family: str) -> Any:
    if family not in CLASSES:
        return transformers.AutoModelForCausalLM if family == "llama" else transformers.AutoModel
    return getattr(transformers, f"{CLASSES[family]}ForConditionalGeneration")


def build(job: Json) -> Json:
    family, folder = job["family"], Path(job["folder"])
    torch.manual_seed(0)
    model = model_class(family)(model_class(family).config_class(**SHAPES[family]))
    model.save_pretrained(folder)
    if family == "longt5":
        # transformers ties the head that it builds, and unties it only on loading another.
        weights = load_file(folder / "model.safetensors")
        weights["lm_head.weight"] = torch.randn(model.shared.weight.shape) * 0.03
        save_file(weights, folder / "untied.safetensors", metadata={"format": "pt"})
        (folder / "untied.safetensors").replace(folder / "model.safetensors")
    tiny = FIXTURES / ("led" if family == "led" else "t5") / "tokenizer.json"
    source = tiny if job["offline"] else hf_hub_download(TOKENIZERS[family], "tokenizer.json")
    shutil.copyfile(source, folder / "tokenizer.json")
    return {}


def timed(work: Callable[[], object], job: Json) -> list[float]:
    def finished() -> None:
        work()
        if job["device"] != "cpu":
            torch.cuda.synchronize()

    return peer.timed(finished, job)


def rate(job: Json) -> Json:
    """Operations per second of the best of many multiplications like a feed-forward layer's."""
    rows, kind = (2048 if job["device"] == "cpu" else 65536), torch.float32
    if job["precision"] == "bf16":
        kind = torch.bfloat16
    left, right = (torch.randn(n, 768, dtype=kind, device=job["device"]) for n in [rows, 3072])
    out = left @ right.T
    multiplications = [lambda: torch.mm(left, right.T, out=out)]
    if job["device"] == "cpu" and kind == torch.float32 and torch.backends.mkldnn.is_available():
        multiplications.append(
            lambda: torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
        )
    if job["precision"] == "int8":
        bytes_ = torch.quantize_per_tensor(right, 0.05, 0, torch.qint8)
        packed = torch.ops.quantized.linear_prepack(bytes_, None)
        multiplications = [lambda: torch.ops.quantized.linear_dynamic(left, packed, True)]
    best = min(min(timed(multiply, {**job, "repeats": 40})) for multiply in multiplications)
    return {"rate": 2 * rows * 768 * 3072 / best}


class Reference:
    """A model with its default attention, which is the fused one wherever transformers has it."""

    def __init__(self, job: Json) -> None:
        self.job, self.case = job, CASES[job["case"]]
        model, report = model_class(self.case.family).from_pretrained(
            job["checkpoint"], dtype=torch.float32, output_loading_info=True
        )
        if report["missing_keys"]:
            sys.exit(f"error: the checkpoint lacks {sorted(report['missing_keys'])}")
        if self.case.work == "encode" and self.case.family in CLASSES:
            model = model.get_encoder()
        self.ours = job["ours"]
        # Without training, bf16 weights spare autocast its copies.
        is_cast = job["precision"] == "bf16" and self.case.work != "train"
        self.model = model.to(job["device"], torch.bfloat16 if is_cast else torch.float32).eval()
        if job["side"] == "flex":
            flex.replace_attention(self.model, self.ours["inputs"][0])

    def tensor(self, values: object) -> torch.Tensor:
        return torch.tensor(values, device=self.job["device"])

    def autocast(self) -> torch.autocast:
        enabled = self.job["precision"] == "bf16"
        return torch.autocast(self.model.device.type, torch.bfloat16, enabled=enabled)

    def compile(self, work: Callable[[], object]) -> None:
        """Compiles each layer, if that is asked for, and runs `work` to have it done."""
        if self.job["side"] in ["compiled", "flex"]:
            for module in self.model.modules():
                if type(module).__name__.endswith(("Block", "EncoderLayer", "DecoderLayer")):
                    module.compile()
            work()

    def encoder_inputs(self, example: Json) -> Json:
        """A row per segment, padded to the longest."""
        rows = self.tensor(example["ids"]).split(example["segments"])
        inputs = {"input_ids": torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)}
        positions = torch.arange(max(example["segments"]), device=self.job["device"])[None]
        if len(rows) > 1:
            inputs["attention_mask"] = positions < self.tensor(example["segments"])[:, None]
        if self.case.family == "led":
            inputs["global_attention_mask"] = (positions < example["globals"]).long()
        return inputs

    def encode(self) -> Json:
        inputs = self.encoder_inputs(self.ours["inputs"][0])

        def work() -> Any:
            with torch.inference_mode(), self.autocast():
                return self.model(**inputs).last_hidden_state[0]

        self.compile(work)
        hidden, ours = work().cpu().float(), load_file(self.job["tensors"])["hidden"]
        difference = float((hidden - ours).norm() / hidden.norm())
        del hidden, ours
        return {"seconds": timed(work, self.job), "difference": difference}

    def generate(self) -> Json:
        states = load_file(self.job["tensors"], device=self.job["device"])["states"][None]

        def work() -> Any:
            with torch.inference_mode(), self.autocast():
                return self.model.generate(
                    encoder_outputs=BaseModelOutput(last_hidden_state=states),
                    num_beams=BEAMS,
                    max_new_tokens=NEW_TOKENS,
                )[0, 1:].tolist()

        self.compile(work)
        ids = work()
        if len(ids) < NEW_TOKENS:
            sys.exit(f"error: the search ended after {len(ids)} tokens")
        return {"seconds": timed(work, self.job), "difference": float(ids != self.ours["ids"])}

    def read(self) -> Json:
        example, count = self.ours["inputs"][0], READ_TOKENS[self.case.family]
        prompt = self.tensor([[*example["ids"], example["decoder_start"]]])

        def work() -> Any:
            with torch.inference_mode():
                output = self.model.generate(prompt, do_sample=False, max_new_tokens=count)
                return output[0, prompt.shape[1] :].tolist()

        difference = peer.disagreement(work(), count, self.job)
        return {"seconds": timed(work, self.job), "difference": difference}

    def add_lora(self, stored: dict[str, torch.Tensor]) -> None:
        """With docstruct's first values, which are taken out of `stored`."""
        import peft  # Only this row needs it.

        settings = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear")
        peft.inject_adapter_in_model(settings, self.model)
        for name in list(stored):
            own = self.model.get_parameter(name.replace(".weight", ".default.weight"))
            own.data.copy_(stored.pop(name))

    def causal_loss(self, example: Json) -> Any:
        """Tuned like ours: there are no logits for the prompt's tokens."""
        labels = example["labels"]
        ids = self.tensor([[*example["ids"], example["decoder_start"], *labels[:-1]]])
        logits = self.model(ids, logits_to_keep=len(labels), use_cache=False).logits
        return functional.cross_entropy(logits[0].float(), self.tensor(labels))

    def loss(self, example: Json, head: dict[str, torch.Tensor]) -> Any:
        if self.case.family == "llama":
            return self.causal_loss(example)
        inputs = self.encoder_inputs(example)
        states = self.model.get_encoder()(**inputs).last_hidden_state
        # Dropping the padding here is the cheapest way to Fusion-in-Decoder.
        states = states[inputs["attention_mask"]][None] if len(states) > 1 else states
        labels = self.tensor([example["labels"]])
        loss = self.model(encoder_outputs=(states,), labels=labels, use_cache=False).loss
        if not head:
            return loss

        def layer(name: str, rows: torch.Tensor) -> torch.Tensor:
            return functional.linear(rows, head[f"{name}.weight"], head[f"{name}.bias"])

        logits = layer("output", layer("hidden", states[0, example["anchors"]]).tanh())
        return (
            loss + functional.cross_entropy(logits, self.tensor(example["evidence"]).long())
        ) / 2

    def train(self) -> Json:
        stored = load_file(self.job["tensors"], device=self.job["device"])
        if self.case.family == "llama":
            self.add_lora(stored)
        head = {
            name.removeprefix("heads.evidence."): tensor.clone().requires_grad_()
            for name, tensor in stored.items()
        }
        parameters = [it for it in [*self.model.parameters(), *head.values()] if it.requires_grad]
        optimizer = torch.optim.AdamW(parameters, lr=1e-5, fused=True)
        examples = self.ours["inputs"]

        def step() -> list[float]:
            losses = []
            for example in examples:
                with self.autocast():
                    loss = self.loss(example, head) / len(examples)
                loss.backward()
                losses.append(loss.detach())
            norm = torch.nn.utils.get_total_norm([p.grad for p in parameters if p.grad is not None])
            optimizer.step()
            optimizer.zero_grad()
            return [float(sum(losses)), float(norm)]

        if self.case.checkpointing:
            self.model.gradient_checkpointing_enable()
        # Only layers in training mode are checkpointed, and the first step must drop nothing.
        self.model.train()
        dropout = functional.dropout
        attention = functional.scaled_dot_product_attention
        functional.dropout = lambda values, *_, **__: values
        functional.scaled_dot_product_attention = lambda *operands, **options: attention(
            *operands, **{**options, "dropout_p": 0.0}
        )
        figures = zip(step(), [self.ours["loss"], self.ours["gradient_norm"]], strict=True)
        functional.dropout, functional.scaled_dot_product_attention = dropout, attention
        difference = sum(abs(ours / theirs - 1) for theirs, ours in figures)
        self.compile(step)
        return {"seconds": timed(step, self.job), "difference": difference}


def rank(job: Json) -> Json:
    """In bf16 where the device has it."""
    kind = torch.bfloat16 if job["has_bf16"] else torch.float32
    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        job["checkpoint"], dtype=kind
    ).to(job["device"])

    def scores(batch: Json) -> Any:
        with torch.inference_mode():
            inputs = {name: torch.tensor(rows, device=model.device) for name, rows in batch.items()}
            return model(**inputs).logits[:, 0].tolist()

    return peer.rank(scores, job)


def measure(job: Json) -> Json:
    work = CASES[job["case"]].work
    result: Json = rank(job) if work == "rank" else getattr(Reference(job), work)()
    return result


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    peer.main(build, rate, measure)
