//! The networks that a recipe plugs together: a backbone, then graph modules, then heads.

pub(crate) mod auxiliary;
pub(crate) mod backbone;
pub(crate) mod encoded;
pub(crate) mod graph;
pub(crate) mod head;
pub(crate) mod level;
