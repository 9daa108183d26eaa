//! `completions`: the script with which a shell completes our commands.

use clap::{Command, ValueEnum};
use clap_complete::{generate, shells};
use smartgrid_cli::{Failure, print};

#[derive(Debug, Clone, Copy, ValueEnum)]
pub(crate) enum Shell {
    Bash,
    Zsh,
    Fish,
}

pub(crate) fn run(shell: Shell, whole: &Command) -> Result<(), Failure> {
    // The generators would offer hidden commands too.
    let mut offered = Command::new("smartgrid")
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments())
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()));
    // They also panic when a write fails, as it does under `| head`.
    let (name, mut script) = (whole.get_name(), Vec::new());
    match shell {
        Shell::Bash => generate(shells::Bash, &mut offered, name, &mut script),
        Shell::Zsh => generate(shells::Zsh, &mut offered, name, &mut script),
        Shell::Fish => generate(shells::Fish, &mut offered, name, &mut script),
    }
    print(String::from_utf8_lossy(&script).trim_end())
}
