//! Randomness that depends on where it is used, never on what ran before.

use std::fmt::Display;

use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use sha2::{Digest, Sha256};

/// A seed from which independent seeds are derived by label, such as step, example and layer.
/// A continued run therefore draws the same numbers without saving a generator's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Seed(pub u64);

impl Seed {
    pub fn derive(self, label: impl Display) -> Self {
        let digest = Sha256::digest(format!("{}/{label}", self.0));
        Self(u64::from_le_bytes(std::array::from_fn(|index| digest[index])))
    }

    pub(crate) fn rng(self) -> Xoshiro256PlusPlus {
        Xoshiro256PlusPlus::seed_from_u64(self.0)
    }
}
