"""transformers computes our states and logits from the module of `to_torch`."""

from pathlib import Path

import docstruct
import pytest
import torch
from conftest import SPLITS, write_recipe
from transformers import PreTrainedTokenizerFast

INFUSION = "infusion = { emb = ['depth', 'type'], tok = ['type'] }"
QUESTION = "Which data?"


def trained(*recipe, steps=2):
    write_recipe(*recipe)
    [run] = docstruct.run(
        "recipe.toml", data={"train": SPLITS["train"]}, set={"tasks.own.train.steps": steps}
    )
    Path("a.md").write_text("# Note\n\n## Data\n\nWe train.\n\nThe end.\n\n## Test\n\nA list.")
    model = docstruct.load(run.model)
    return model, model.to_torch(attn_implementation="eager"), model.inputs("a.md", QUESTION)


@pytest.mark.parametrize(
    ("family", "checkpoint", "more"),
    [
        ("led", "led", ""),
        ("longt5", "longt5-tglobal", ""),
        ("t5", "t5", "input.scope = 'section'"),
        ("bert", "bert", "input.scope = 'node'"),
        ("bert", "roberta", ""),
        ("modernbert", "modernbert", ""),
        ("llama", "llama", ""),
    ],
)
def test_states_labels_and_evidence_equal_ours(family, checkpoint, more):
    heads = "heads = { label = 'classifier', evidence = 'node-classifier' }"
    model, module, batch = trained(family, checkpoint, heads, f"{INFUSION}\n{more}")
    output, ours = module(batch), model.predict("a.md", QUESTION, top=9)
    hidden = model.encode("a.md", QUESTION).hidden
    torch.testing.assert_close(output.hidden[0], hidden, atol=1e-4, rtol=0)
    labels = output.heads["label"].softmax(-1)[0].tolist()
    assert labels == pytest.approx(list(ours.probabilities.values()), abs=1e-5)
    scores = dict(zip(batch["node_ids"], output.heads["evidence"].softmax(-1)[:, 1], strict=True))
    assert len(ours.evidence) == batch["candidates"].sum() == 3
    for node in ours.evidence:
        assert scores[node.node].item() == pytest.approx(node.score, abs=1e-5)

    output.heads["label"].sum().backward()
    assert module.emb["depth"].weight.grad.abs().sum() > 0


@pytest.mark.parametrize(
    ("family", "checkpoint"), [("led", "led"), ("longt5", "longt5-tglobal"), ("llama", "llama")]
)
def test_the_decoders_logits_give_our_answer_and_its_score(family, checkpoint):
    head = "heads.answer = { type = 'generator', beams = 1, max_tokens = 12 }"
    model, module, batch = trained(family, checkpoint, head, INFUSION, steps=30)
    written = module.generate(batch, return_dict_in_generate=True, output_logits=True)
    ids = written.sequences[0, -len(written.logits) :]
    chosen = torch.cat(written.logits).log_softmax(-1).gather(1, ids[:, None])
    [answer] = model.predict("a.md", QUESTION).answers
    file = "runs/recipe/own/seed-42/model/tokenizer.json"
    text = PreTrainedTokenizerFast(tokenizer_file=file).decode(ids, skip_special_tokens=True)
    assert text.strip() == answer.text
    assert chosen.mean().exp().item() == pytest.approx(answer.score, 1e-4)

    labels = batch["input_ids"] if family == "llama" else ids[None]
    output = module(batch, labels=labels, output_attentions=True)
    assert output.loss > 0 and output.logits.shape[1] == labels.shape[1]
    assert output.segments[0].attentions


def test_a_graph_module_is_refused():
    head = "heads.label = { type = 'classifier', reads = ['tree'] }"
    with pytest.raises(docstruct.BadInput, match="it has graph modules"):
        trained("bert", "bert", head, "graph.tree = { reads = ['tokens'] }")
