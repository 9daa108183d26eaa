//! Keeping a script off the command line, which every user of the host can read.
//!
//! The interpreter gets a line that runs the script from a variable, which only its own user can
//! read. Unlike a file, that leaves `$0`, the arguments and the search for modules as they were.

use crate::protocol::Command;

const SHELL: &str = r#"eval "unset SMARTGRID_SCRIPT; $SMARTGRID_SCRIPT""#;

/// The option that an interpreter takes a script with, and that line.
fn loader(interpreter: &str) -> Option<(char, &'static str)> {
    let name = interpreter.rsplit('/').next()?;
    Some(match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.') {
        "sh" | "ash" | "bash" | "dash" | "ksh" | "zsh" => ('c', SHELL),
        "csh" | "tcsh" => {
            ('c', "printenv SMARTGRID_SCRIPT >~/.smartgrid-script; source ~/.smartgrid-script")
        }
        "fish" => ('c', "eval $SMARTGRID_SCRIPT"),
        "python" => (
            'c',
            r#"exec(compile(__import__("os").environ.pop("SMARTGRID_SCRIPT"), "<string>", "exec"))"#,
        ),
        "perl" => ('e', "eval $ENV{SMARTGRID_SCRIPT}; die $@ if $@"),
        "ruby" => ('e', r#"eval(ENV["SMARTGRID_SCRIPT"], TOPLEVEL_BINDING, "-e")"#),
        "node" => ('e', "eval(process.env.SMARTGRID_SCRIPT)"),
        "julia" => ('e', r#"include_string(Main, ENV["SMARTGRID_SCRIPT"])"#),
        _ => return None,
    })
}

/// The position among the arguments of a script, and the line that takes its place.
fn find(command: &Command) -> Option<(usize, &'static str)> {
    let mut words = [&command.executable].into_iter().chain(&command.arguments).enumerate();
    let is_env = |word: &str| word.rsplit('/').next() == Some("env") || word.contains('=');
    let (letter, line) = loader(words.find(|(_, word)| !is_env(word))?.1)?;
    while let Some((position, word)) = words.next() {
        let letters = word.strip_prefix('-')?;
        let letters = if letters.starts_with('-') { "" } else { letters };
        // A shell that is only to check the syntax would evaluate nothing.
        if line == SHELL && letters.contains('n') {
            return None;
        }
        if letters.ends_with(letter)
            || line == SHELL && letters.contains(letter) && !letters.contains('o')
        {
            // Another language's one-liner is no script, and may be meant for each line of input.
            let script =
                command.arguments.get(position).filter(|it| !it.starts_with(['-', '+']))?;
            return (line == SHELL || script.trim_start().starts_with("#!"))
                .then_some((position, line));
        }
        if line == SHELL && letters.ends_with('o') {
            words.next();
        }
    }
    None
}

pub(super) fn hide(command: &mut Command) {
    if let Some((position, line)) = find(command) {
        let script = std::mem::replace(&mut command.arguments[position], line.into());
        command.env.insert(Command::SCRIPT.into(), script);
    }
}
