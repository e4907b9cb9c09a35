//! Each step's samples, made on a thread of their own while the step before runs.

use std::ops::Range;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use rand::seq::SliceRandom;

use crate::Seed;
use crate::model::Sample;

/// The training samples of a stage, made on demand.
pub(crate) struct Samples<'a> {
    pub count: usize,
    make: Box<dyn Fn(usize, Seed) -> Sample<'a> + Send + 'a>,
}

impl<'a> Samples<'a> {
    /// `make` takes an index below `count`.
    pub fn new(count: usize, make: impl Fn(usize, Seed) -> Sample<'a> + Send + 'a) -> Self {
        Self { count, make: Box::new(make) }
    }

    /// Gives `train` a batch for each of `steps`. Each epoch is a new shuffle that depends on the
    /// seed alone, so the order needs no saving.
    pub(super) fn feed<T>(
        self,
        steps: Range<usize>,
        batch: usize,
        seed: Seed,
        train: impl FnOnce(&Receiver<Vec<Sample<'a>>>) -> T,
    ) -> T {
        thread::scope(|scope| {
            let (sender, receiver) = mpsc::sync_channel(1);
            scope.spawn(move || {
                let (mut shuffled_epoch, mut order) = (None, Vec::new());
                let mut sample = |number: usize| {
                    let epoch = number / self.count;
                    if shuffled_epoch.replace(epoch) != Some(epoch) {
                        order = (0..self.count).collect();
                        order.shuffle(&mut seed.derive("order").derive(epoch).rng());
                    }
                    // Another label would change the draws of runs that are being continued.
                    (self.make)(order[number % self.count], seed.derive(number).derive("lesson"))
                };
                for step in steps {
                    let samples = (step * batch..(step + 1) * batch).map(&mut sample).collect();
                    if sender.send(samples).is_err() {
                        break;
                    }
                }
            });
            train(&receiver)
        })
    }
}
