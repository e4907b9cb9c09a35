//! The report's file formats. Each keeps users' text from being read as markup.

mod csv;
mod folder;
mod html;
mod latex;
mod markdown;

pub(super) use self::csv::csv_files;
pub(super) use folder::save;
pub(super) use html::html;
pub(super) use latex::latex;
pub(super) use markdown::markdown;

/// A file's name and content.
pub(super) type File = (String, String);
