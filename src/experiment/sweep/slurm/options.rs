//! Which further arguments of `sbatch` a sweep can pass on.

use crate::experiment::sweep::settings::Slurm;

const TRACKS: &str = "a sweep tracks and requeues its jobs through it; remove it";
const SUBMITS: &str =
    "a sweep needs `sbatch` to queue its script and print the job's id; remove it";
const INHERITS: &str = "jobs need the sweep's environment and folder to find its caches; remove it";

/// The options that would break a sweep, each with its long name, its short name and help.
const REFUSED: [(&str, Option<char>, &str); 17] = [
    ("array", Some('a'), TRACKS),
    ("job-name", Some('J'), TRACKS),
    ("dependency", Some('d'), TRACKS),
    ("kill-on-invalid-dep", None, TRACKS),
    ("signal", None, TRACKS),
    ("clusters", Some('M'), TRACKS),
    (
        "no-requeue",
        None,
        "a job that reaches its time limit or is pre-empted must be requeued; remove it",
    ),
    ("wrap", None, SUBMITS),
    ("wait", Some('W'), SUBMITS),
    ("quiet", Some('Q'), SUBMITS),
    ("test-only", None, SUBMITS),
    ("help", Some('h'), SUBMITS),
    ("usage", None, SUBMITS),
    ("version", Some('V'), SUBMITS),
    ("export", None, INHERITS),
    ("export-file", None, INHERITS),
    ("chdir", Some('D'), INHERITS),
];
/// The short options without a value, which others may follow in the same word, as in `-vW`.
const FLAGS: &str = "hHOQsvVW";

/// One argument, as `getopt_long` reads it.
struct Argument<'a> {
    /// The long name, which may be abbreviated, or the letters of the short options.
    name: &'a str,
    is_long: bool,
    value: Option<&'a str>,
}

impl<'a> Argument<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let argument = if let Some(rest) = text.strip_prefix("--") {
            let (name, value) = rest.split_once('=').map_or((rest, None), |it| (it.0, Some(it.1)));
            Self { name, is_long: true, value }
        } else {
            let rest = text.strip_prefix('-')?;
            let mut after_flags = rest.trim_start_matches(|letter| FLAGS.contains(letter)).chars();
            after_flags.next();
            let (name, value) = rest.split_at(rest.len() - after_flags.as_str().len());
            Self { name, is_long: false, value: Some(value).filter(|value| !value.is_empty()) }
        };
        Some(argument).filter(|argument| !argument.name.is_empty())
    }

    fn is(&self, long: &str, short: Option<char>) -> bool {
        match self.is_long {
            true => self.name.split(' ').next().is_some_and(|name| long.starts_with(name)),
            false => short.is_some_and(|short| self.name.contains(short)),
        }
    }

    fn asks_for_a_gpu(&self) -> bool {
        match self.name {
            "gres" => self.value.is_some_and(|value| value.contains("gpu")),
            name => self.is("gpus", Some('G')) || name.starts_with("gpus-per-"),
        }
    }
}

/// A message and help, if `option` does not go with a sweep or with the rest of `slurm`.
pub(super) fn mistake(option: &str, slurm: &Slurm) -> Option<(String, &'static str)> {
    let malformed = || {
        let help = "write each as one text, as in \"--qos=long\"";
        Some((format!("`{option}` is no option of `sbatch`"), help))
    };
    let Some(argument) = Argument::parse(option) else { return malformed() };
    let only_repeats_the_sweep = match (argument.name, argument.value) {
        ("export", Some(value)) => value.split(',').next() == Some("ALL"),
        ("kill-on-invalid-dep", Some(value)) => value == "yes",
        _ => false,
    };
    let refused = REFUSED.into_iter().find(|&(long, short, _)| argument.is(long, short));
    if let Some((long, _, help)) = refused.filter(|_| !only_repeats_the_sweep) {
        Some((format!("`slurm.options` cannot have `--{long}`"), help))
    } else if argument.name.contains(char::is_whitespace)
        || argument.value.is_some_and(|value| value.is_empty() || value.starts_with(' '))
    {
        malformed()
    } else if slurm.cpus.is_some() && argument.is("cpus-per-task", Some('c')) {
        let message =
            format!("`{option}` would override `slurm.cpus`, which also sets the threads");
        Some((message, "give the number as `slurm.cpus` alone"))
    } else if slurm.gpus == 0 && argument.asks_for_a_gpu() {
        let message =
            format!("`{option}` asks for a GPU, but with `slurm.gpus = 0` runs use the CPU");
        Some((message, "set `slurm.gpus = 1`, or remove the option"))
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn options_are_known_in_every_spelling_that_sbatch_takes() {
        let slurm = Slurm { gpus: 0, cpus: Some(4), ..Slurm::default() };
        for (option, phrase) in [
            ("--no-requeue", "cannot have `--no-requeue`"),
            ("--no-req", "cannot have `--no-requeue`"),
            ("--dep=afterok:1", "cannot have `--dependency`"),
            ("--cluster=other", "cannot have `--clusters`"),
            ("-Jmine", "cannot have `--job-name`"),
            ("-vW", "cannot have `--wait`"),
            ("--export=NONE", "cannot have `--export`"),
            ("--kill-on-invalid-dep=no", "cannot have `--kill-on-invalid-dep`"),
            ("--partition=", "is no option"),
            ("--qos long", "is no option"),
            ("-p gpu", "is no option"),
            ("--", "is no option"),
            ("", "is no option"),
            ("-c8", "would override `slurm.cpus`"),
            ("--gres=gpu:1", "asks for a GPU"),
            ("--gpus-per-node=1", "asks for a GPU"),
        ] {
            let (message, _) = mistake(option, &slurm).expect(option);
            assert!(message.contains(phrase), "{option}: {message}");
        }
        let harmless = "--qos=long|--comment=two words|--requeue|--no-kill|--export=ALL,A=1|\
            --wait-all-nodes=1|--exclusive|--gres=tmp:10G|--cluster-constraint=x|-pWald|-H|-é";
        for option in harmless.split('|') {
            assert_eq!(mistake(option, &slurm), None, "{option}");
        }
    }
}
