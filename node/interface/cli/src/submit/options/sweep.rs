//! The options that make a sweep.

use std::path::Path;

use smartgrid_formats::{MAX_TABLE_BYTES, Rules, RulesIn, read_values};
use smartgrid_proto::{Action, Axis, Form, Sweep, Table};
use smartgrid_staging::read_up_to;

use super::JobOptions;
use crate::{Failure, Result, warn};

const STDIN: &str = "/dev/stdin";

impl JobOptions {
    /// Whether they take a list from this command's standard input.
    pub(crate) fn reads_stdin(&self) -> bool {
        self.each_line
            .iter()
            .chain(&self.commands)
            .any(|it| it == Path::new("-") || it == Path::new(STDIN))
    }

    /// With `--commands`, what runs each line.
    pub(crate) fn shell(&self) -> Option<Action> {
        let arguments = vec!["-c".into(), r#"eval "$command""#.into()];
        self.commands.as_ref().map(|_| Action {
            executable: "/bin/sh".into(),
            arguments,
            ..Action::default()
        })
    }

    pub(crate) fn sweep(&self) -> Result<Option<Sweep>> {
        let lines = self
            .each_line
            .iter()
            .map(|path| read_lines(path, "line", &self.skip_row, &self.keep_row));
        let commands =
            self.commands.iter().map(|path| read_lines(path, "command", &["#".into()], &[]));
        let listed = self
            .for_each
            .iter()
            .map(|(name, values)| Ok(Table::list(name, values.iter().cloned().collect())));
        let factors =
            lines.chain(commands).chain(listed).map(|table| Ok(vec![Axis::Table(table?)]));
        Ok(match factors.collect::<Result<Vec<_>>>()? {
            factors if factors.is_empty() => {
                self.array.clone().map(|(array, _)| Sweep::Array(array))
            }
            factors => Some(Sweep::ForEach(factors)),
        })
    }
}

fn read_lines(path: &Path, name: &str, skip: &[String], keep: &[String]) -> Result<Table> {
    let source = if path == Path::new("-") { Path::new(STDIN) } else { path };
    let bytes =
        read_up_to(source, MAX_TABLE_BYTES).map_err(|it| Failure::file("read", path, it))?;
    let rules =
        Rules { written_in: RulesIn::Options, used: None, skip: skip.into(), keep: keep.into() };
    let lines = read_values(&bytes, name, &Form::Lines, &rules)
        .map_err(|it| Failure::in_file(path, &it))?;
    lines.warning.iter().for_each(|it| warn(it.with_hint(&path.to_string_lossy())));
    Ok(lines.table)
}
