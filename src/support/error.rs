//! Errors. The user's mistakes have a type of their own, which decides the exit code.

use std::fmt::Display;

/// The result of every fallible call. Downcast the error to [`BadInput`] to tell a wrong recipe,
/// flag or file from other failures.
pub type Result<T> = anyhow::Result<T>;

/// A wrong recipe, flag or input file. The command line exits with 2 on it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// A panic that was caught. `tch` panics when libtorch fails, as when memory runs out.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(crate) struct Panicked(pub String);

/// Builds a [`BadInput`] error from a format string.
macro_rules! bad_input {
    ($($format:tt)*) => { anyhow::Error::new($crate::BadInput(format!($($format)*))) };
}
pub(crate) use bad_input;

/// Returns a [`BadInput`] error unless the condition holds.
macro_rules! require {
    ($condition:expr, $($format:tt)*) => {
        if !$condition {
            return Err($crate::support::error::bad_input!($($format)*));
        }
    };
}
pub(crate) use require;

pub(crate) trait Blame<T> {
    /// Turns the error into a [`BadInput`] that starts with the file or place at fault.
    fn blame(self, place: impl Display) -> Result<T>;
}

impl<T, E: Display> Blame<T> for std::result::Result<T, E> {
    fn blame(self, place: impl Display) -> Result<T> {
        self.map_err(|error| bad_input!("{place}: {error:#}"))
    }
}
