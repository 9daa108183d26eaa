//! `completions`: the script with which a shell completes our commands.

use clap::Command;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap_complete::{Shell, generate};
use smartgrid_cli::{Failure, print};

pub(crate) fn shells() -> impl TypedValueParser<Value = Shell> {
    PossibleValuesParser::new(["bash", "zsh", "fish"]).try_map(|name| name.parse())
}

pub(crate) fn run(shell: Shell, whole: &Command) -> Result<(), Failure> {
    // The generators would offer hidden commands too.
    let mut offered = Command::new("smartgrid")
        .version(env!("CARGO_PKG_VERSION"))
        .args(whole.get_arguments())
        .subcommands(whole.get_subcommands().filter(|command| !command.is_hide_set()));
    // They also panic when a write fails, as it does under `| head`.
    let mut script = Vec::new();
    generate(shell, &mut offered, whole.get_name(), &mut script);
    print(String::from_utf8_lossy(&script).trim_end())
}
