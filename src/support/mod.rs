//! Errors, files, caches, progress and other utilities that know nothing of documents or models.

pub(crate) mod bm25;
pub(crate) mod bundled;
pub(crate) mod cache;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod hash;
pub mod host;
pub(crate) mod interrupt;
pub(crate) mod lexer;
pub(crate) mod limits;
pub(crate) mod lock;
mod partial;
pub(crate) mod progress;
pub(crate) mod ranks;
pub(crate) mod secrets;
pub(crate) mod seed;
pub(crate) mod stored;
pub(crate) mod table;
pub(crate) mod terminal;
pub(crate) mod wording;
