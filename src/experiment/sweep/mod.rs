//! Sweeps: from a file that lists runs, to jobs on this machine or on a Slurm cluster.

mod file;
mod grid;
mod groups;
mod job;
pub(crate) mod local;
mod order;
mod plan;
mod requeue;
mod settings;
pub(crate) mod slurm;
mod slurm_tools;

pub(crate) use file::Sweep;
pub(crate) use job::State;
pub(crate) use order::{JOB_COMMAND, JobOptions};
pub(crate) use plan::Plan;
pub(crate) use settings::schema;
