//! One forward pass: its precision, its dropout, and its activation checkpoints.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::c_void;
use std::rc::Rc;

use tch::{Device, Kind, Tensor};

use super::cpu::{self, Format, Kernels};
use super::device::wants_batches;
use super::dropout::Dropout;
use super::{Precision, shim};
use crate::Seed;

/// Rows that a row-wise layer takes at once on a CPU.
pub(super) const ROWS_AT_ONCE: i64 = 1024;

/// The backward steps of checkpointed layers, which run in reverse order after autograd's own.
type Tape = Rc<RefCell<Vec<Box<dyn FnOnce()>>>>;

/// How layers compute during one forward pass.
pub struct Pass {
    kind: Kind,
    /// Set outside training: the format of packed weights on a CPU.
    packs: Option<Format>,
    /// Set while training; dropout draws from it.
    seed: Option<Seed>,
    draws: Cell<u64>,
    /// Set while training with activation checkpointing.
    tape: Option<Tape>,
    /// Set while decoding: each weight that was cast, by its address.
    weights: Option<RefCell<HashMap<*mut c_void, Tensor>>>,
}

impl Pass {
    /// `precision` is what [`Precision::on`] gave for the device.
    pub(crate) fn evaluation(precision: Precision) -> Self {
        let kind = precision.kind();
        let format =
            if precision == Precision::Int8 { Format::Int8 } else { cpu::format_for(kind) };
        Self::plain(kind, Some(format))
    }

    fn plain(kind: Kind, packs: Option<Format>) -> Self {
        Self { kind, packs, seed: None, draws: Cell::new(0), tape: None, weights: None }
    }

    pub(crate) fn training(precision: Precision, seed: Seed, checkpointing: bool) -> Self {
        Self {
            seed: Some(seed),
            tape: checkpointing.then(Tape::default),
            ..Self::plain(precision.kind(), None)
        }
    }

    /// The same pass with dropout off, so that its gradients can be compared with PyTorch's.
    pub(crate) fn without_dropout(self) -> Self {
        Self { seed: None, ..self }
    }

    /// The part of this pass that goes through frozen layers, which have no dropout.
    pub(crate) fn for_frozen_layers(&self) -> Self {
        Self { tape: self.tape.clone(), ..Self::plain(self.kind, self.packs) }
    }

    /// The part of this pass that computes a score, which fewer bits would tie with others.
    pub(crate) fn in_fp32(&self) -> Self {
        Self { seed: self.draw(), ..Self::plain(Kind::Float, self.packs.map(|_| Format::Fp32)) }
    }

    /// A pass in the same precision for decoding token by token. It casts each weight only once.
    pub(crate) fn for_decoding(&self) -> Self {
        Self { weights: Some(RefCell::default()), ..Self::plain(self.kind, self.packs) }
    }

    /// The CPU's fused kernels and the format of packed weights, if no gradient will be needed.
    /// Training never gets them, so that a checkpointed layer computes the same both times.
    pub(super) fn fused(&self, device: Device) -> Option<(&'static Kernels, Format)> {
        cpu::kernels(device).zip(self.packs).filter(|_| !shim::records_gradients())
    }

    /// Whether dropout is on.
    pub fn is_training(&self) -> bool {
        self.seed.is_some()
    }

    pub(super) fn kind(&self) -> Kind {
        self.kind
    }

    /// Casts an operand of a matrix multiplication to the recipe's precision.
    pub fn cast(&self, operand: &Tensor) -> Tensor {
        operand.to_kind(self.kind)
    }

    /// [`Self::cast`] for a parameter, which outlives the pass and does not change during it.
    pub(super) fn cast_weight(&self, weight: &Tensor) -> Tensor {
        let Some(weights) = &self.weights else { return self.cast(weight) };
        let mut weights = weights.borrow_mut();
        weights.entry(weight.data_ptr()).or_insert_with(|| self.cast(weight)).shallow_clone()
    }

    /// A seed that this pass has not given before, or `None` outside training.
    fn draw(&self) -> Option<Seed> {
        self.seed.map(|seed| seed.derive(self.draws.replace(self.draws.get() + 1)))
    }

    /// A new draw, or `None` if nothing is to be dropped.
    pub(super) fn draw_dropout(&self, rate: f64) -> Option<Dropout> {
        self.draw().filter(|_| rate > 0.0).map(|seed| Dropout { rate, seed })
    }

    /// Zeroes a share `rate` of the values while training, and scales the others up.
    pub fn dropout(&self, values: &Tensor, rate: f64) -> Tensor {
        match self.draw_dropout(rate) {
            None => values.shallow_clone(),
            Some(dropout) if values.device().is_cuda() => {
                Dropout::on_gpu(Some(dropout), values.device(), || values.dropout(rate, true))
            }
            Some(dropout) => dropout.forward(values),
        }
    }

    /// Applies a position-wise layer. A CPU takes a few rows at a time, so that the layer's wide
    /// intermediate states stay small.
    pub(crate) fn by_rows<const N: usize>(
        &self,
        inputs: [&Tensor; N],
        layer: impl Fn([&Tensor; N]) -> Tensor,
    ) -> Tensor {
        let device = inputs[0].device();
        // Fused layers have fewer intermediate states, and each thread needs a block of rows.
        let threads = self.fused(device).map_or(1, |_| tch::get_num_threads().clamp(2, 8));
        let rows = ROWS_AT_ONCE * i64::from(threads);
        if wants_batches(device) || inputs[0].size()[0] <= rows {
            return layer(inputs);
        }
        let pieces = inputs.map(|input| input.split(rows, 0));
        let outputs =
            (0..pieces[0].len()).map(|index| layer(pieces.each_ref().map(|of| &of[index])));
        Tensor::cat(&outputs.collect::<Vec<_>>(), 0)
    }

    /// Runs a layer. With activation checkpointing only its input is kept, and the backward pass
    /// runs it again with the same dropout.
    ///
    /// Nothing else may use `input` unless it came from this call or [`Self::share`], and any
    /// computed tensor that `layer` captures must have come from [`Self::share`].
    pub fn checkpoint(
        &self,
        input: &Tensor,
        layer: impl Fn(&Pass, &Tensor) -> Tensor + 'static,
    ) -> Tensor {
        let (kind, packs, seed) = (self.kind, self.packs, self.draw());
        let run = move |input: &Tensor| layer(&Pass { seed, ..Pass::plain(kind, packs) }, input);
        if self.tape.is_none() {
            return run(input);
        }
        let output = tch::no_grad(|| run(input));
        let input = input.shallow_clone();
        self.cut(&output, move || run(&input))
    }

    /// Makes a computed tensor usable by several checkpointed layers. Their gradients accumulate on
    /// the returned leaf, and are then propagated through `tensor` once.
    pub fn share(&self, tensor: Tensor) -> Tensor {
        if self.tape.is_none() || !tensor.requires_grad() {
            return tensor;
        }
        self.cut(&tensor.detach(), move || tensor)
    }

    /// A leaf holding `value`, whose gradient later flows into what `attached` gives.
    fn cut(&self, value: &Tensor, attached: impl FnOnce() -> Tensor + 'static) -> Tensor {
        let leaf = value.detach().set_requires_grad(true);
        let end = leaf.shallow_clone();
        let resume = move || {
            let grad_output = end.grad();
            // A frozen layer with a constant input has nowhere to send a gradient.
            if let Some(output) = grad_output.defined().then(attached).filter(Tensor::requires_grad)
            {
                (output * grad_output).sum(None).backward();
            }
        };
        if let Some(tape) = &self.tape {
            tape.borrow_mut().push(Box::new(resume));
        }
        leaf
    }

    /// Adds the gradients of `loss` to the parameters'.
    pub(crate) fn backward(self, loss: Tensor) {
        // With a frozen backbone, an example may have targets only for heads without weights.
        if loss.requires_grad() {
            loss.backward();
        }
        drop(loss);
        for resume in self.tape.map(|tape| tape.take()).unwrap_or_default().into_iter().rev() {
            resume();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dropout_leaves_the_hosts_generator_as_it_was() {
        let options = (Kind::Float, crate::testing::device());
        let draw = |work: &dyn Fn()| {
            tch::manual_seed(7);
            work();
            Tensor::rand([8], options)
        };
        let pass = Pass::training(Precision::Fp32, Seed(1), false);
        // Another test may draw from the shared generator in between, so one agreement is enough.
        let dropout = || drop(pass.dropout(&Tensor::ones([64], options), 0.5));
        assert!((0..20).any(|_| draw(&|| ()).equal(&draw(&dropout))));
    }

    #[test]
    fn dropout_drops_its_share_and_keeps_the_mean() {
        let ones = Tensor::ones([200_000], (Kind::Float, crate::testing::device()));
        let pass = Pass::training(Precision::Fp32, Seed(1), false);
        let (first, second) = (pass.dropout(&ones, 0.1), pass.dropout(&ones, 0.1));
        assert!((first.eq(0.0).mean(Kind::Float).double_value(&[]) - 0.1).abs() < 0.003);
        assert!((first.mean(Kind::Float).double_value(&[]) - 1.0).abs() < 0.003);
        assert!(!first.equal(&second));
        let leaf = ones.copy().set_requires_grad(true);
        let dropped = pass.dropout(&leaf, 0.1);
        dropped.sum(None).backward();
        assert!(leaf.grad().equal(&dropped));
        assert!(Pass::evaluation(Precision::Fp32).dropout(&ones, 0.1).equal(&ones));
    }
}
