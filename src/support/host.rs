//! For programs that use docstruct as a library.
//!
//! The library writes nothing to stderr and installs no signal handler or panic hook. A host gets
//! messages and progress through [`listen`], and stops a run through [`interruptible`].
//!
//! ```
//! use docstruct::host::{self, Event};
//!
//! host::listen(|event| {
//!     if let Event::Warning(text) = event {
//!         eprintln!("docstruct warns: {text}");
//!     }
//! });
//! ```

pub use super::interrupt::interruptible;
pub use super::progress::{Event, listen};
