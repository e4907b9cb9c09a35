//! A sweep's `[slurm]` table: its mistakes, and the arguments of `sbatch` that it stands for.

use itertools::Itertools;
use regex::Regex;

use super::options;
use crate::experiment::sweep::settings::Slurm;

/// Slurm may send the warning of the time limit this many seconds earlier than asked.
const EARLY_WARNING: u64 = 60;

impl Slurm {
    /// Each wrong key, with a message and help.
    pub fn mistakes(&self) -> Vec<(&'static str, String, &'static str)> {
        let mut mistakes = Vec::new();
        let least = u64::from(self.save_seconds) + EARLY_WARNING;
        match self.time.as_deref().map(seconds) {
            Some(None) => mistakes.push((
                "time",
                "`slurm.time` is not a time limit".to_owned(),
                "write \"HH:MM:SS\" or \"D-HH:MM:SS\", as in \"1-12:00:00\"",
            )),
            // Zero is no limit.
            Some(Some(seconds)) if (1..=least).contains(&seconds) => mistakes.push((
                "time",
                format!("a job of {seconds} seconds would be requeued as soon as it starts"),
                "allow a minute more than `slurm.save_seconds`; to Slurm, \"2:00\" is two minutes",
            )),
            _ => {}
        }
        let is_size = Regex::new(r"^(?i)\d+([KMGT]B?)?$").expect("a valid pattern");
        if self.memory.as_ref().is_some_and(|memory| !is_size.is_match(memory)) {
            let help = "write a whole number and K, M, G or T, as in \"32G\"";
            mistakes.push(("memory", "`slurm.memory` is not a size".to_owned(), help));
        }
        let names = [
            ("partition", &self.partition, r"^[^\s,]+(,[^\s,]+)*$"),
            ("account", &self.account, r"^\S(.*\S)?$"),
            ("gpu_type", &self.gpu_type, r"^[^\s,:]+$"),
        ];
        for (key, name, pattern) in names {
            let is_name = Regex::new(pattern).expect("a valid pattern");
            if name.as_ref().is_some_and(|name| !is_name.is_match(name)) {
                let help = "write it as the cluster does, or leave the key out for the default";
                mistakes.push((key, format!("`slurm.{key}` is not a name"), help));
            }
        }
        let wrong = self.options.iter().filter_map(|option| options::mistake(option, self));
        mistakes.extend(wrong.map(|(message, help)| ("options", message, help)));
        mistakes
    }

    /// What each job asks of the cluster, as arguments of `sbatch`.
    pub fn requests(&self) -> Vec<String> {
        let kind = self.gpu_type.as_ref().map_or(String::new(), |name| format!(":{name}"));
        let gpu = format!("gpu{kind}:{}", self.gpus);
        let values = [
            ("partition", self.partition.clone()),
            ("account", self.account.clone()),
            ("gres", (self.gpus > 0).then_some(gpu)),
            ("cpus-per-task", self.cpus.map(|cpus| cpus.to_string())),
            ("mem", self.memory.clone()),
            ("time", self.time.clone()),
            ("signal", Some(format!("B:USR1@{}", self.save_seconds))),
        ];
        let named =
            values.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        named.chain(self.options.iter().cloned()).collect()
    }
}

/// The length of a time limit in one of the six forms that `sbatch` takes.
fn seconds(limit: &str) -> Option<u64> {
    let numbers: Vec<u32> =
        limit.splitn(2, '-').flat_map(|part| part.split(':')).map(str::parse).try_collect().ok()?;
    let has_days = limit.split(':').next()?.contains('-');
    let units: &[u64] = match (has_days, numbers.len()) {
        (true, 2..=4) => &[86_400, 3_600, 60, 1],
        (false, 1 | 2) if !limit.contains('-') => &[60, 1],
        (false, 3) if !limit.contains('-') => &[3_600, 60, 1],
        _ => return None,
    };
    Some(numbers.iter().zip(units).map(|(&number, unit)| u64::from(number) * unit).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_and_misshapen_names_are_refused() {
        let wrong_keys = |partition: &str, account: &str, gpu_type: &str| {
            let [partition, account, gpu_type] =
                [partition, account, gpu_type].map(|name| Some(name.to_owned()));
            let slurm = Slurm { partition, account, gpu_type, ..Slurm::default() };
            slurm.mistakes().into_iter().map(|(key, ..)| key).join(" ")
        };
        assert_eq!(wrong_keys("gpu,gpu-long", "lab_1", "a100_3g.20gb"), "");
        for [partition, account, gpu_type] in [["", "", ""], ["a, b", " ", "a100:2"]] {
            assert_eq!(wrong_keys(partition, account, gpu_type), "partition account gpu_type");
        }
    }

    #[test]
    fn time_limits_are_read_as_sbatch_documents_them() {
        let valid = ["90", "2:30", "4:00:01", "2-1", "1-0:30", "1-12:00:05"];
        assert_eq!(valid.map(seconds), [5_400, 150, 14_401, 176_400, 88_200, 129_605].map(Some));
        for wrong in ["", "2h", "1:2:3:4", "1-2-3", "1:2-3", "-1", "1-2:3:4:5"] {
            assert_eq!(seconds(wrong), None, "{wrong}");
        }
    }
}
