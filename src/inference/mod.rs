//! Using a trained model: predicting on new documents, and scoring on other data.

mod documents;
mod evaluation;
mod explanation;
mod held_out;
mod library;
mod loading;
mod page;
mod predictor;
mod questions;
mod text;
mod untrained;
mod worker;

pub(crate) use documents::Documents;
pub(crate) use evaluation::EvaluateArgs;
pub use library::Library;
pub(crate) use page::{Page, Preface};
pub use predictor::Predictor;
pub(crate) use questions::{QuestionArgs, read_plain_questions};
pub(crate) use text::{describe, describe_answer, describe_unread};
pub(crate) use worker::catch_panic;
