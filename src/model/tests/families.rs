//! Two toy families that are unlike LED and T5: a cross-encoder with a head of its own and no
//! decoder, as BERT is, and a causal model, as Llama is.

use std::rc::Rc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tch::Kind;

use super::*;
use crate::data::input::segment_rows;
use crate::model::check::check;
use crate::nn::attention::hiding;
use crate::nn::embed;
use crate::plugin::{
    Anchor, AnswerFrame, Architecture, Attention, AttentionPattern, Backbone, BackboneInfo,
    Checkpoint, CheckpointName, Decoding, Encoder, EncoderInput, EncoderOutput, Frame, Init, Level,
    Linear, Scope, TensorNames, Vocabulary,
};
use crate::{BadInput, Output};

const HIDDEN: i64 = 8;
const ATTENTION: Attention = Attention { heads: 2, scale: 0.5, dropout: 0.0 };
const DECODER_START: u32 = 3;

/// One layer of attention with random weights. Only the checkpoint's tokenizer is used.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Toy {
    checkpoint: CheckpointName,
    causal: bool,
}

impl Encoder for Toy {
    fn checkpoint(&self) -> &CheckpointName {
        &self.checkpoint
    }

    fn max_tokens(&self) -> usize {
        512
    }

    fn states(&self) -> Vec<String> {
        if self.causal { Vec::new() } else { vec!["score".to_owned()] }
    }

    fn open(&self, _: &Checkpoint) -> Result<Box<dyn Architecture>> {
        Ok(Box::new(self.clone()))
    }
}

impl Architecture for Toy {
    fn vocab_size(&self) -> usize {
        400
    }

    fn info(&self, vocabulary: &Vocabulary) -> Result<BackboneInfo> {
        let (start, end) = (vocabulary.token_id("<s>")?, vocabulary.token_id("</s>")?);
        let mut info = BackboneInfo::new(HIDDEN, 1.0, Frame::default());
        let frame = &mut info.frame;
        if self.causal {
            (frame.suffix, frame.anchor) = (vocabulary.encode(" Answer")?, Anchor::Last);
            let answer = AnswerFrame { decoder_start: DECODER_START, end, ..Default::default() };
            frame.answer = Some(AnswerFrame { continues_input: true, ..answer });
        } else {
            (frame.prefix, frame.separator, frame.suffix) = (vec![start], vec![end], vec![end]);
            (frame.token_types, frame.anchor) = (Some([0, 1]), Anchor::Class);
            info.states.insert("score".to_owned(), 1);
        }
        Ok(info)
    }

    fn tensor_names(&self) -> TensorNames {
        TensorNames {
            ignored: &["led.", "final_logits_bias"],
            output_layer: &["logits."],
            ..Default::default()
        }
    }

    fn build(&self, scope: &Scope, tokens: usize, _: bool) -> Result<Box<dyn Backbone>> {
        let table = |name, rows| scope.load_or_init(name, &[rows, HIDDEN], Init::Normal(1.0));
        let (name, outputs) = if self.causal { ("logits", tokens as i64) } else { ("score", 1) };
        Ok(Box::new(ToyNetwork {
            tokens: table("tokens", tokens as i64)?,
            types: (!self.causal).then(|| table("types", 2)).transpose()?,
            projection: Rc::new(Linear::new(&scope.at("projection"), HIDDEN, 3 * HIDDEN)?),
            head: Linear::new(&scope.at(name), HIDDEN, outputs)?,
        }))
    }

    fn config(&self, _: usize) -> Result<Value> {
        Ok(json!({}))
    }
}

struct ToyNetwork {
    tokens: Tensor,
    /// `None` in the causal model.
    types: Option<Tensor>,
    projection: Rc<Linear>,
    head: Linear,
}

fn project(projection: &Linear, states: &Tensor, pass: &Pass) -> [Tensor; 3] {
    projection.forward(states, pass).chunk(3, -1).try_into().unwrap()
}

impl Backbone for ToyNetwork {
    fn encode(&self, input: &EncoderInput, pass: &Pass) -> EncoderOutput {
        let mut embedded = input.infuse(embed(&self.tokens, &input.ids));
        let pattern = match &self.types {
            Some(types) => {
                embedded = &embedded + embed(types, input.token_types.as_ref().unwrap());
                AttentionPattern::window(input, i64::MAX, HIDDEN / 2, pass)
            }
            None => AttentionPattern::biased(
                input,
                i64::MAX,
                |offsets| hiding(&offsets.gt(0)).unsqueeze(1),
                pass,
            ),
        };
        let projection = self.projection.clone();
        let layer = move |pass: &Pass, states: &Tensor| {
            states + pattern.attend(ATTENTION, project(&projection, states, pass).each_ref(), pass)
        };
        let mut output = input.through(embedded.shallow_clone(), [layer].into_iter(), pass);
        if input.keeps_keys_and_values {
            let [_, keys, values] = project(&self.projection, &embedded.unsqueeze(0), pass);
            output.keys_and_values.push([keys, values]);
        }
        if self.types.is_some() {
            let starts = indices(segment_rows(input.segments).map(|rows| rows.start), device());
            let score = self.head.forward(&output.tokens.index_select(0, &starts), pass);
            output.states.insert("score".to_owned(), (Level::Segment, score));
        }
        output
    }

    fn target_logits(&self, prompt: &Prompt, _: &Tensor, pass: &Pass) -> Result<Tensor> {
        Ok(self.head.forward(prompt.target_states.unwrap(), pass))
    }

    fn start<'a>(&'a self, prompt: &'a Prompt, pass: &'a Pass) -> Result<Box<dyn Decoding + 'a>> {
        let past = prompt.keys_and_values[0].each_ref().map(Tensor::shallow_clone);
        Ok(Box::new(ToyDecoding { network: self, past, pass }))
    }
}

struct ToyDecoding<'a> {
    network: &'a ToyNetwork,
    /// Keys and values, `[beams, tokens, hidden]`.
    past: [Tensor; 2],
    pass: &'a Pass,
}

impl Decoding for ToyDecoding<'_> {
    fn step(&mut self, ids: &Tensor, parents: &Tensor) -> Tensor {
        let (network, pass) = (self.network, self.pass);
        let states = embed(&network.tokens, &ids.unsqueeze(1));
        let [queries, keys, values] = project(&network.projection, &states, pass);
        for (past, new) in self.past.iter_mut().zip([keys, values]) {
            *past = Tensor::cat(&[past.index_select(0, parents), new], 1);
        }
        let [queries, keys, values] =
            [&queries, &self.past[0], &self.past[1]].map(|it| ATTENTION.split_heads(it));
        let states = states + ATTENTION.attend(&queries, &keys, &values, None, pass);
        network.head.forward(&states.squeeze_dim(1), pass)
    }
}

fn registry() -> Registry {
    let mut registry = Registry::builtin();
    registry.encoders.add::<Toy>("toy").unwrap();
    registry
}

/// `reads` replaces the states that one head reads.
pub(super) fn toy(
    causal: bool,
    task: &str,
    sets: &[&str],
    reads: Option<(&str, Value)>,
) -> Result<Model> {
    let (registry, folder) = (registry(), fixture("checkpoints/led"));
    let encoder =
        format!("encoder={{type='toy', causal={causal}, checkpoint='{}'}}", folder.display());
    let own =
        [encoder, format!("tasks.{task}.pretrain=false"), "infusion.emb=['depth']".to_owned()];
    let reads = reads.map(|(head, states)| format!("tasks.{task}.heads.{head}.reads={states}"));
    let sets = own.into_iter().chain(sets.iter().map(|set| set.to_string())).chain(reads).collect();
    let recipe = Recipe::load(
        Path::new("led-vanilla"),
        &Overrides { sets, ..Overrides::default() },
        &registry,
    )?;
    let spec = recipe.model_spec(Some(task), &registry)?;
    Blueprint::open(spec, None, &registry)?.build(Purpose::Task(Seed(0)), device(), &registry)
}

pub(super) fn assert_sound(model: &Model) {
    let documents = [4, 2].map(document);
    let samples = documents.each_ref().map(|document| model.sample(document));
    check(model, &samples[0], &samples[1], &registry()).unwrap();
    let apart: f64 = samples.iter().map(|sample| model.loss(sample).unwrap()).sum();
    let together = model.learn_together(&samples, 1.0, model.training(Seed(0), true));
    assert!((together.unwrap().unwrap().double_value(&[]) - apart).abs() < TOLERANCE);
}

/// The softmax of the head `name` on `states` `[rows, width]`.
fn classify(model: &Model, name: &str, states: &Tensor) -> Tensor {
    let tensors: HashMap<_, _> = model.parameters.all().into_iter().collect();
    let layer = |layer: &str, input: &Tensor| {
        let [weight, bias] =
            ["weight", "bias"].map(|part| &tensors[&format!("heads.{name}.{layer}.{part}")]);
        input.linear(weight, Some(bias))
    };
    layer("output", &layer("hidden", states).tanh()).softmax(1, Kind::Float)
}

const NODE_SCOPE: &str = "tasks.qasper.input.scope=node";
const NO_ANSWER: &str = "tasks.qasper.heads.answer=false";

#[test]
fn a_cross_encoder_ranks_each_node_by_its_class_token_and_its_own_score() {
    let reads = Some(("evidence", json!(["tokens", "score"])));
    let mut model = toy(false, "qasper", &[NODE_SCOPE, NO_ANSWER], reads).unwrap();
    assert_sound(&model);

    let document = document(130);
    let input = model.sample(&document).input;
    assert!(input.ids.len() > crate::model::CPU_BATCH_TOKENS);
    let whole = model.run_backbone(&model.tables, &input, Wanted::FinalStates, &model.evaluation());
    let starts = indices(segment_rows(&input.segments).map(|rows| rows.start), device());
    let states =
        Tensor::cat(&[&whole.tokens.index_select(0, &starts), &whole.states["score"].1], 1);
    // The first two nodes are headings.
    let by_hand = classify(&model, "evidence", &states).select(1, 1).narrow(0, 2, 130);
    model.top_evidence = Some(130);
    let Output::Nodes(ranked) = &model.predict(&document, &input).unwrap()["evidence"] else {
        panic!("no nodes")
    };
    let score =
        |span: &crate::NodeSpan| ranked.iter().find(|(node, _)| *node == span.node).unwrap().1;
    assert_close(
        &Tensor::from_slice(&input.candidates().map(score).collect::<Vec<_>>()),
        &by_hand,
        "scores",
    );
}

#[test]
fn a_causal_model_learns_in_one_pass_what_it_generates_from_its_cache() {
    let head = "tasks.qasper.heads.answer={beams=3, max_tokens=6, weight=1}";
    let (model, document) = (toy(true, "qasper", &[head], None).unwrap(), document(3));
    assert_sound(&model);

    let (input, pass) = (model.sample(&document).input, model.evaluation());
    let frame = model.blueprint.info.frame.answer.as_ref().unwrap();
    let search = |context: &crate::plugin::HeadContext| {
        let prompt = context.encoded.prompt(model.encode(&input));
        Search::plain(3, 6, 1.0).run(context.backbone, &prompt, frame, &pass)
    };
    let output = model.infer(&input, Wanted::KeysAndValues);
    let ids = model.with_context(&document, &input, output, &pass, search).unwrap().ids;
    let Output::Answers(answers) = &model.predict(&document, &input).unwrap()["answer"] else {
        panic!("no answer")
    };
    assert!(ids.len() > 1);
    let targets = [("answer".to_owned(), Target::Tokens(ids))].into();
    let loss = model.loss(&Sample { document: &document, input, targets }).unwrap();
    assert!((answers[0].score.unwrap().ln() + loss).abs() < TOLERANCE);
}

#[test]
fn a_causal_model_classifies_from_its_last_token() {
    let (model, document) = (toy(true, "evidence-inference", &[], None).unwrap(), document(3));
    let input = model.sample(&document).input;
    let by_hand = classify(&model, "label", &model.encode(&input).narrow(0, -1, 1)).get(0);
    let Output::Class(shares) = &model.predict(&document, &input).unwrap()["label"] else {
        panic!("no class")
    };
    assert_close(&Tensor::from_slice(shares), &by_hand, "probabilities");
}

#[test]
fn what_a_family_cannot_do_is_refused_with_the_reason() {
    let refused = |outcome: Result<Model>, phrase: &str| {
        let error = outcome.err().expect("an error");
        assert!(error.is::<BadInput>() && error.to_string().contains(phrase), "{error:#}");
    };
    refused(toy(false, "qasper", &[], None), "the head `answer` needs a decoder");
    refused(toy(true, "qasper", &[NODE_SCOPE], None), "needs `input.scope = \"document\"`");
    refused(toy(true, "qasper", &[], Some(("answer", json!(["contextual"])))), "can read only");
    let state = "tasks.evidence-inference.heads.label.state=decoder";
    refused(toy(true, "evidence-inference", &[state], None), "no separate decoder");
    let blueprint = toy(false, "qasper", &[NO_ANSWER], None).unwrap().blueprint;
    let purpose = Purpose::Pretraining { seed: Seed(0), sentinels: 1 };
    refused(blueprint.build(purpose, device(), &registry()), "set `pretrain = false`");
    refused(
        toy(false, "qasper", &[NO_ANSWER, "encoder.learns=lora"], None),
        "no pretrained linear",
    );
}
