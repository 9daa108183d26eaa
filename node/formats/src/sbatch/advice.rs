//! Warnings about the commands in a script that work only at the cluster that it was written for.

use super::directives::lines;
use crate::ReadError;

struct Advice {
    /// Whether it is about a command with these words.
    applies: fn(&[&str]) -> bool,
    message: &'static str,
    hint: &'static str,
}

const ADVICE: [Advice; 3] = [
    Advice {
        applies: |words| match words {
            ["module", "load" | "add" | "restore", ..] | ["ml", _, ..] | ["spack", "load", ..] => {
                true
            }
            ["conda" | "mamba" | "micromamba", "activate", ..] => true,
            ["source" | ".", file, ..] => file.ends_with("activate"),
            _ => false,
        },
        message: "other sites have none of your modules and environments",
        hint: "--conda or --pip brings the job's software, and `module` and `conda activate` then do nothing",
    },
    Advice {
        applies: |words| words.iter().any(|word| is_elsewhere(word)),
        message: "this path leads out of the job's directory, so other sites lack it, and nothing comes home from there",
        hint: "use a relative path, and send large inputs with --data",
    },
    Advice {
        applies: |words| {
            matches!(words, ["sbatch" | "salloc" | "scancel" | "squeue" | "sacct", ..])
        },
        message: "a task has no Slurm to ask, and cannot submit jobs",
        hint: "of Slurm's commands it has `srun` and `scontrol show hostnames`",
    },
];

fn is_elsewhere(word: &str) -> bool {
    const OWN: &str = "home homes users scratch work project projects data gpfs lustre nfs mnt";
    let path = word.rsplit('=').next().unwrap_or(word).replace(['"', '\'', '{', '}', '>', '<'], "");
    let mut names = path.split('/');
    match names.next() {
        Some("~" | ".." | "$HOME" | "$SCRATCH" | "$WORK" | "$PROJECT") => true,
        Some("") => names.next().is_some_and(|top| OWN.split(' ').any(|it| it == top)),
        _ => false,
    }
}

/// A warning for the first line of each kind.
pub(super) fn about(script: &str) -> impl Iterator<Item = ReadError> {
    ADVICE.iter().filter_map(move |Advice { applies, message, hint }| {
        let has_it = |line: &str| {
            let mut commands = line.split([';', '&', '|', '(', ')', '`']);
            commands.any(|command| applies(&Vec::from_iter(command.split_whitespace())))
        };
        let mut code = lines(script).filter(|(_, line)| !line.trim_start().starts_with('#'));
        let (offset, _) = code.find(|(_, line)| has_it(line))?;
        Some(ReadError::new(offset, message).hint(hint))
    })
}
