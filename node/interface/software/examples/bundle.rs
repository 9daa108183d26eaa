//! Prepares a bundle and prints its directory: `bundle [--pip SOURCE] [--conda SOURCE]`. With
//! `--check` first, only reads the source.

use std::process::ExitCode;

use smartgrid_software::{Source, Submitter, check, prepare};

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().collect();
    let option = |name| arguments.iter().skip_while(|it| *it != name).nth(1).map(Into::into);
    let source = Source { pip: option("--pip"), conda: option("--conda") };
    let submitter = Submitter::new(".".as_ref());
    let result = if arguments.iter().any(|it| it == "--check") {
        check(&source, &submitter).map(|summary| println!("{summary:?}"))
    } else {
        prepare(&source, &submitter, &mut |line| eprintln!("{line}")).map(|bundle| {
            eprintln!("{}", bundle.summary);
            println!("{}", bundle.directory.display());
        })
    };
    let Err(error) = result else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    error.hint().inspect(|hint| eprintln!("hint: {hint}"));
    ExitCode::FAILURE
}
