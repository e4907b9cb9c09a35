//! The command line. Results go to stdout and progress to stderr.

mod ask;
mod cache;
mod check;
mod compare;
mod completions;
mod components;
mod convert;
mod doctor;
mod encode;
mod export;
pub(crate) mod failure;
mod init;
mod input;
mod inspect;
mod measure;
mod predict;
mod report;
mod run;
mod score;
mod stderr;
mod stdout;
mod sweep;

use std::ffi::OsString;
use std::process::ExitCode;
use std::rc::Rc;

use clap::Parser;

use crate::inference::{EvaluateArgs, catch_panic};
use crate::recipe::schema;
use crate::support::error::require;
use crate::support::ranks::Lost;
use crate::support::{interrupt, progress, secrets};
use crate::train::collectives::{self, Collectives};
use crate::{Registry, Result};
pub use stderr::report_to_stderr;
use stdout::{print, print_json, print_json_line};

/// Trains and scores long-document models that a TOML recipe declares
#[derive(Parser)]
#[command(name = "docstruct", version)]
enum Command {
    /// Answer questions from files and folders, with the passages that say so
    Ask(ask::AskArgs),
    /// Write a starter project: a recipe, documents and questions
    Init(init::InitArgs),
    /// Train and score a recipe, or continue an interrupted run
    Run(run::RunArgs),
    /// Ask a trained model about documents
    Predict(predict::PredictArgs),
    /// Score a trained model, on its own data or on other data
    Evaluate(EvaluateArgs),
    /// Write a trained model as a folder that transformers loads
    Export(export::ExportArgs),
    /// Run all the recipes, tasks and seeds of a sweep file, on this machine or through Slurm
    Sweep(sweep::SweepArgs),
    /// Run one job of a sweep; `sweep` starts these itself
    #[command(hide = true, name = crate::experiment::sweep::JOB_COMMAND)]
    SweepJob(crate::experiment::sweep::JobOptions),
    /// Time one case of the benchmarks; `make bench` starts these itself
    #[command(hide = true)]
    Measure(measure::MeasureArgs),
    /// Validate recipes, and print them with all defaults filled in
    Check(check::CheckArgs),
    /// Show the tokens of a model's input for a document
    Inspect(inspect::InspectArgs),
    /// Write documents' encoder states as safetensors
    Encode(encode::EncodeArgs),
    /// Read a document, and print it as ITG JSON or as an outline
    Convert(convert::ConvertArgs),
    /// Score a file of predictions with a data set's official metric
    Score(score::ScoreArgs),
    /// Make tables, significance tests and figures from runs and CSV files
    Report(report::ReportArgs),
    /// Show on which examples one of two runs does better
    Compare(compare::CompareArgs),
    /// Print the JSON Schema of recipes
    Schema {
        /// Print the schema of sweep files instead
        #[arg(long)]
        sweep: bool,
    },
    /// List the components that recipes can name, and the shipped recipes
    Components,
    /// List or clear the cache of data and shared stages
    #[command(subcommand)]
    Cache(cache::CacheCommand),
    /// Check libtorch and the devices, and show where the caches are
    Doctor,
    /// Print a script that completes commands and flags in a shell
    Completions(completions::CompletionsArgs),
}

/// Runs the command in the process's arguments with the components of `registry`. The exit code
/// is 0 on success, 2 for a wrong recipe, flag or input file, and 1 otherwise.
///
/// Unlike the rest of the library, this takes over the process's stderr, signal handlers, panic
/// hook and allocator settings.
pub fn main(registry: Registry) -> ExitCode {
    ExitCode::from(main_with(std::env::args_os().collect(), None, &registry))
}

/// [`main`] on these `arguments`, and with a `transport` as one of its ranks.
pub(crate) fn main_with(
    arguments: Vec<OsString>,
    transport: Option<Rc<dyn Collectives>>,
    registry: &Registry,
) -> u8 {
    let is_first = transport.as_ref().is_none_or(|it| it.rank().index == 0);
    if is_first {
        report_to_stderr();
    }
    let has_secret = |text: String| secrets::redact_message(&text) != text;
    let command = match Command::try_parse_from(arguments) {
        Ok(command) => command,
        // clap's message repeats a misplaced argument, which may hold a credential.
        Err(error) if error.use_stderr() && has_secret(error.to_string()) => {
            progress::note(error.to_string().trim_end());
            return 2;
        }
        Err(error) => error.exit(),
    };
    crate::keep_freed_memory();
    crate::nn::tf32::want();
    let work = || {
        interrupt::install(transport.is_none())?;
        let Some(transport) = transport else { return execute(command, registry) };
        require!(
            matches!(command, Command::Run(_) | Command::SweepJob(_)),
            "only `run` works on several ranks; start other commands without torchrun"
        );
        collectives::together(transport, || catch_panic(|| execute(command, registry)))
    };
    let Err(error) = failure::guard(work) else { return 0 };
    let (message, code) = failure::describe(&error);
    // Rank 0 reports the failures of all ranks, unless it is the one that was lost.
    if !is_first && error.is::<Lost>() {
        report_to_stderr();
    }
    progress::note(format!("error: {message}"));
    code
}

fn execute(command: Command, registry: &Registry) -> Result<()> {
    match command {
        Command::Ask(command) => command.execute(registry),
        Command::Run(command) => command.execute(registry),
        Command::Init(command) => command.execute(registry),
        Command::Predict(command) => command.execute(registry),
        Command::Evaluate(command) => print_json(&command.evaluate(registry)?),
        Command::Export(command) => command.execute(registry),
        Command::Sweep(command) => command.execute(registry),
        Command::SweepJob(options) => options.execute(registry),
        Command::Measure(command) => command.execute(registry),
        Command::Check(command) => command.execute(registry),
        Command::Inspect(command) => command.execute(registry),
        Command::Encode(command) => command.execute(registry),
        Command::Convert(command) => command.execute(registry),
        Command::Score(command) => command.execute(registry),
        Command::Report(command) => command.execute(registry),
        Command::Compare(command) => command.execute(registry),
        Command::Schema { sweep: false } => print_json(&schema::generate(registry)),
        Command::Schema { sweep: true } => print_json(&crate::experiment::sweep::schema(registry)),
        Command::Components => components::execute(registry),
        Command::Cache(command) => command.execute(),
        Command::Doctor => doctor::execute(),
        Command::Completions(command) => command.execute(),
    }
}
