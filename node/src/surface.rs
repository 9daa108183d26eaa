//! Tests that no command, flag or setting of a release has gone.

use clap::{Arg, Command, CommandFactory};
use smartgrid_golden::{assert_still_offered, keys};

use crate::Arguments;
use crate::config::Config;

#[test]
fn every_released_setting_is_still_read() {
    assert_still_offered("settings", keys::<Config>());
}

#[test]
fn every_released_command_and_flag_is_still_taken() {
    assert_still_offered("commands", usages("smartgrid", &built()));
}

#[test]
fn deferred_options_leave_the_help_of_their_command_as_it_is() {
    let abouts =
        |whole: &Command| Vec::from_iter(whole.get_subcommands().map(|it| it.get_about().cloned()));
    assert_eq!(abouts(&built()), abouts(&Arguments::command()));
}

fn built() -> Command {
    let mut whole = Arguments::command().disable_help_subcommand(true).disable_help_flag(true);
    whole.build();
    whole
}

/// Each way to call a command and those below it. What is hidden is for the node's own use.
fn usages(name: &str, command: &Command) -> Vec<String> {
    let mut all = vec![name.to_owned()];
    let is_own = |it: &&Arg| !it.is_global_set() || name == command.get_name();
    let flags = command
        .get_arguments()
        .filter(|it| !it.is_positional() && !it.is_hide_set())
        .filter(is_own);
    let operands = command.get_positionals().enumerate();
    let arguments = flags.flat_map(|flag| spellings(flag).map(move |spelling| (spelling, flag)));
    for (word, argument) in arguments.chain(operands.map(|(at, it)| (format!("#{at}"), it))) {
        all.extend(traits(argument).map(|it| format!("{name} {word} {it}")));
    }
    for below in command.get_subcommands().filter(|it| !it.is_hide_set()) {
        for word in [below.get_name()].into_iter().chain(below.get_all_aliases()) {
            all.extend(usages(&format!("{name} {word}"), below));
        }
    }
    all
}

fn spellings(flag: &Arg) -> impl Iterator<Item = String> {
    let long = flag.get_long().into_iter().chain(flag.get_all_aliases().unwrap_or_default());
    long.map(|it| format!("--{it}")).chain(flag.get_short().map(|it| format!("-{it}")))
}

fn traits(argument: &Arg) -> impl Iterator<Item = &str> {
    let action = argument.get_action();
    [
        (action.takes_values(), "takes a value"),
        (!action.takes_values(), "is a switch"),
        (matches!(action, clap::ArgAction::Append), "repeats"),
        (action.takes_values() && !argument.is_required_set(), "is optional"),
        (argument.is_global_set(), "is global"),
    ]
    .into_iter()
    .filter_map(|(holds, words)| holds.then_some(words))
}
