//! Using a trained model: predicting on new documents, and scoring on other data.

mod documents;
mod evaluation;
mod explanation;
mod held_out;
mod loading;
mod page;
mod predictor;
mod questions;
mod text;
mod untrained;
mod worker;

pub(crate) use documents::Documents;
pub(crate) use evaluation::EvaluateArgs;
pub(crate) use page::{Page, Preface};
pub use predictor::Predictor;
pub(crate) use questions::QuestionArgs;
pub(crate) use text::{describe, describe_unread};
pub(crate) use untrained::names_recipe;
pub(crate) use worker::catch_panic;
