//! `man-pages`: a manual page for each command, made from its `--help`.

use std::path::Path;
use std::{fs, io};

use clap::Command;
use clap_mangen::Man;
use smartgrid_cli::Failure;

pub(crate) fn run(directory: &Path, whole: Command) -> Result<(), Failure> {
    let mut whole = whole.disable_help_subcommand(true);
    whole.build();
    fs::create_dir_all(directory)
        .and_then(|()| write(directory, &whole))
        .map_err(|error| Failure::file("write in", directory, error))
}

fn write(directory: &Path, command: &Command) -> io::Result<()> {
    Man::new(command.clone())
        .title(command.get_display_name().unwrap_or(command.get_name()).to_uppercase())
        // An empty date would let the fields after it slip into its place.
        .date(r#""""#)
        .source(concat!("SmartGRID ", env!("CARGO_PKG_VERSION")))
        .generate_to(directory)?;
    let mut below = command.get_subcommands().filter(|command| !command.is_hide_set());
    below.try_for_each(|command| write(directory, command))
}
