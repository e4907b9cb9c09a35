//! Generation with a key-value cache. All beams read one copy of the prompt's keys and values.

use anyhow::ensure;
use itertools::izip;
use tch::{Kind, Tensor};

use super::layer::{Layer, Stack};
use crate::Result;
use crate::modules::backbone::Decoding;
use crate::nn::{Linear, Pass, embed_tokens, indices};

pub(super) struct Stepper<'a> {
    stack: &'a Stack,
    head: &'a Linear,
    pass: &'a Pass,
    caches: Vec<Cache>,
    position: i64,
}

/// One layer's keys and values, in fp32.
struct Cache {
    /// `[groups, prompt tokens, head_size]`
    prompt: [Tensor; 2],
    /// `[groups, beams, generated tokens, head_size]`
    own: Option<[Tensor; 2]>,
}

impl<'a> Stepper<'a> {
    /// `prompt` has each layer's keys and values, `[tokens, groups * head_size]`.
    pub fn new(
        stack: &'a Stack,
        head: &'a Linear,
        prompt: &[[Tensor; 2]],
        pass: &'a Pass,
    ) -> Result<Self> {
        ensure!(prompt.len() == stack.layers.len(), "the prompt has no keys and values");
        let caches = izip!(&stack.layers, prompt).map(|(layer, both)| {
            let by_group = |all: &Tensor| all.unflatten(1, [layer.groups, -1]).transpose(0, 1);
            let prompt = both.each_ref().map(|all| by_group(all).to_kind(Kind::Float).contiguous());
            Cache { prompt, own: None }
        });
        Ok(Self { stack, head, pass, caches: caches.collect(), position: prompt[0][0].size()[0] })
    }
}

impl Decoding for Stepper<'_> {
    fn step(&mut self, ids: &Tensor, parents: &Tensor) -> Tensor {
        let (stack, pass) = (self.stack, self.pass);
        let rotation = stack.frequencies.at(&indices([self.position], ids.device()));
        let mut states = embed_tokens(&stack.table, ids);
        for (layer, cache) in izip!(&stack.layers, &mut self.caches) {
            let mixed = cache.attend(layer, layer.project(&states, &rotation, pass), parents);
            states = layer.finish(&states, &mixed, pass);
        }
        self.position += 1;
        self.head.logits(&stack.final_norm.operand(&states, pass), pass)
    }
}

impl Cache {
    /// Adds a token to each beam. From its queries, keys and values to `[beams, heads * head_size]`.
    fn attend(&mut self, layer: &Layer, projected: [Tensor; 3], parents: &Tensor) -> Tensor {
        let (beams, groups, size) = (parents.size()[0], layer.groups, layer.head_size);
        // `[groups, beams, heads of the group, head_size]`, with one head for keys and values.
        let [queries, mut own @ ..] = projected
            .map(|it| it.to_kind(Kind::Float).view([beams, groups, -1, size]).transpose(0, 1));
        for (new, past) in izip!(&mut own, self.own.take().into_iter().flatten()) {
            let past = if beams == 1 && past.size()[1] == 1 {
                past
            } else {
                past.index_select(1, parents)
            };
            *new = Tensor::cat(&[&past, new], 2);
        }
        let own = self.own.insert(own);

        let window = layer.radius.saturating_add(1);
        let last = |all: &Tensor, most: i64| {
            let length = all.size()[all.dim() - 2];
            all.narrow(-2, length - most.min(length), most.min(length))
        };
        let [own_keys, own_values] = own.each_ref().map(|all| last(all, window));
        let generated = own_keys.size()[2];
        let [keys, values] = self.prompt.each_ref().map(|all| last(all, window - generated));

        let queries = queries * layer.attention.scale;
        let of_prompt = queries.flatten(1, 2).bmm(&keys.transpose(1, 2));
        let of_own = queries.matmul(&own_keys.transpose(2, 3)).flatten(1, 2);
        let shares = Tensor::cat(&[of_prompt, of_own], 2).softmax(2, None);
        let shares = shares.split_with_sizes([keys.size()[1], generated], 2);
        let from_own = shares[1].unflatten(1, [beams, -1]).matmul(&own_values);
        let mixed = shares[0].bmm(&values).unflatten(1, [beams, -1]) + from_own;
        mixed.transpose(0, 1).flatten(1, 3)
    }
}
