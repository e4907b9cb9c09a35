//! Sweeps: from a file that lists runs, to jobs on this machine or on a Slurm cluster.

mod file;
mod grid;
mod groups;
mod job;
pub(crate) mod local;
mod plan;
mod process;
mod requeue;
mod settings;
pub(crate) mod slurm;
mod slurm_tools;
mod spec;
mod torchrun;

pub(crate) use file::Sweep;
pub(crate) use job::State;
pub(crate) use plan::Plan;
pub(crate) use process::JOB_COMMAND;
pub(crate) use settings::schema;
pub(crate) use spec::JobOptions;
