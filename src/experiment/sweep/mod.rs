//! Sweeps: from a file that lists runs, to jobs on this machine or on a Slurm cluster.

mod file;
mod grid;
mod groups;
mod job;
pub(crate) mod local;
mod plan;
mod requeue;
mod settings;
pub(crate) mod slurm;
mod slurm_tools;
mod spec;

pub(crate) use file::Sweep;
pub(crate) use job::State;
pub(crate) use plan::Plan;
pub(crate) use settings::schema;
pub(crate) use spec::{JOB_COMMAND, JobOptions};
