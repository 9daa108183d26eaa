//! The files and directories that travel because a command names them.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::path::Path;

use smartgrid_formats::Input;
use smartgrid_proto::{Action, FoundKind, Point, RelPath, Size, Step, template};

use crate::finder::{Finder, fill, is_within};
use crate::{Folder, Purpose, Result, Walked, bad_input};

/// A word with a placeholder is taken to name files if it does for one of the first `SAMPLE`
/// points.
const SAMPLE: u64 = 100;

/// The most bytes in the directories that one argument sends. It may name them only by chance.
const MAX_DIRECTORY_BYTES: Size = Size(100 << 20);

/// Every site has these of its own.
const EVERYWHERE: [&str; 9] =
    ["/bin", "/dev", "/etc", "/lib", "/opt", "/proc", "/sbin", "/sys", "/usr"];

/// What a word is to its command.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WordRole {
    /// The program or its standard input, which it reads for sure.
    Read,
    Argument,
}

/// What to do about a path that a command names.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mention {
    Nothing,
    File,
    Directory,
    /// It would come back as if the task had made it.
    OldOutput,
}

pub(crate) fn sending(what: impl std::fmt::Display) -> String {
    format!("sending {what} along with the job")
}

/// The two parts of `--file=d.yaml` or `if=disk.img`, with the `=` in the first.
fn split_option(word: &str) -> Option<(&str, &str)> {
    word.find('=').map(|at| word.split_at(at + 1)).filter(|(option, _)| !option.contains(' '))
}

impl<F: Folder> Finder<'_, F> {
    /// Adds what the program, the arguments and the standard input name under `base`.
    pub(crate) fn add_mentioned(&mut self, program: &str, action: &Action) -> Result<()> {
        for word in [program].into_iter().chain(action.stdin.iter().map(RelPath::as_str)) {
            self.add_word(word, WordRole::Read)?;
        }
        for word in BTreeSet::from_iter(&action.arguments) {
            self.add_word(word, WordRole::Argument)?;
            if let Some((_, value)) = split_option(word) {
                self.add_word(value, WordRole::Argument)?;
            }
        }
        Ok(())
    }

    /// The arguments that name an input by its path here, each with the word that names it in the
    /// task's directory.
    pub(super) fn relocated(&self, action: &Action) -> Vec<(usize, String)> {
        let relocate = |(position, word): (usize, &String)| {
            let (option, path) = split_option(word).unwrap_or(("", word));
            Some((position, format!("{option}{}", template::escape(&self.arrival(path)?))))
        };
        action.arguments.iter().enumerate().filter_map(relocate).collect()
    }

    /// Where a path from outside the directory arrives, if the job lists it or a directory above it.
    fn arrival(&self, word: &str) -> Option<String> {
        let path = template::literal(word).filter(|it| it.parse::<RelPath>().is_err())?;
        self.listed.iter().filter(|input| input.url().is_none()).find_map(|input| {
            let below = Path::new(&path).strip_prefix(&input.source).ok()?.to_str()?;
            let slash = if below.is_empty() && !path.ends_with('/') { "" } else { "/" };
            Some(format!("{}{slash}{below}", input.target))
        })
    }

    /// Says so if a word names a file or directory here that cannot travel unasked.
    fn note_outside(&mut self, word: &str) {
        let is_everywhere = word == "/" || EVERYWHERE.iter().any(|it| is_within(word, it));
        if !word.is_empty()
            && !is_everywhere
            && self.base.exists(word)
            && self.arrival(word).is_none()
        {
            self.notices.insert(format!(
                "not sending {word}, so the task will not find these files there; name those that it needs as inputs"
            ));
        }
    }

    fn add_word(&mut self, word: &str, role: WordRole) -> Result<()> {
        let Ok(target) = word.parse::<RelPath>() else {
            if role == WordRole::Argument {
                self.note_outside(word);
            }
            return Ok(());
        };
        let classify = |finder: &Self, point: &Point, path: &str| match path.parse() {
            Ok(path) if !(finder.is_received)(&path) => finder.classify(&path, role, point),
            _ => Mention::Nothing,
        };
        let spent = Cell::new(0);
        if let Some(path) = template::literal(word) {
            let Ok(input) = Input::from_path(&path) else { return Ok(()) };
            let name = match classify(self, &Point::default(), &path) {
                Mention::Nothing => {
                    self.note_ignored_in(&input.target);
                    return Ok(());
                }
                Mention::OldOutput => {
                    self.note_output(input.target.as_str());
                    return Ok(());
                }
                Mention::File => input.target.to_string(),
                Mention::Directory if self.has_files_in(input.target.as_str()) => {
                    let path = &input.target;
                    self.notices.insert(format!(
                        "sending only those files of {path}/ that are named as inputs"
                    ));
                    return Ok(());
                }
                Mention::Directory => {
                    self.check_size(&input, word, &spent)?;
                    format!("{}/", input.target)
                }
            };
            self.notices.insert(sending(name));
            return self.inputs.add(self.base, &input, self.budget);
        }

        let Some(points) = self.points(&[word]).filter(|_| !self.is_picked(target.as_str())) else {
            return Ok(());
        };
        self.budget.add_points(points.count.min(SAMPLE))?;
        let mention = |position| {
            let point = points.at(position);
            Some(classify(self, &point, &point.fill(word).ok()?))
        };
        let mentions = Vec::from_iter((0..points.count.min(SAMPLE)).filter_map(mention));
        let is_free = !self.has_files_in(target.as_str());
        let is_sent = |it: Mention| it == Mention::File || it == Mention::Directory && is_free;
        if mentions.contains(&Mention::OldOutput) {
            self.note_output(word);
        }
        if !mentions.into_iter().any(is_sent) {
            return Ok(());
        }
        self.notices.insert(sending(format!("the files {word}")));
        self.pick(Path::new(""), &Input { source: word.into(), target }, |finder, point, path| {
            let mention = classify(finder, point, path);
            if mention == Mention::Directory && is_free {
                let input = Input::from_path(path).map_err(bad_input)?;
                if !finder.stock.contains(&input.target) {
                    finder.check_size(&input, word, &spent)?;
                }
            }
            Ok(is_sent(mention))
        })
    }

    fn classify(&self, path: &RelPath, role: WordRole, point: &Point) -> Mention {
        let is_output = || {
            let outputs = self.action.into_iter().flat_map(Action::all_outputs);
            let mut filled = outputs.filter_map(|output| fill(point, output.as_str()).ok());
            filled.any(|output| is_within(path.as_str(), output.as_str()))
        };
        // A site must find a task's standard input among its inputs.
        let is_stdin = || {
            self.action.and_then(|it| fill(point, it.stdin.as_ref()?.as_str()).ok()).as_ref()
                == Some(path)
        };
        let is_in_project = self.in_project(path).is_some() && !is_stdin();
        if self.inputs.contains(path) || is_in_project || !self.base.exists(path.as_str()) {
            Mention::Nothing
        } else if role == WordRole::Argument && is_output() {
            Mention::OldOutput
        } else if self.base.is_file(path.as_str()) {
            Mention::File
        } else if role == WordRole::Argument && self.base.is_subdirectory(path.as_str()) {
            Mention::Directory
        } else {
            Mention::Nothing
        }
    }

    /// The templates of the paths at which its points' own files arrive.
    fn picked(&self) -> impl Iterator<Item = &str> {
        self.picks.iter().map(|it| it.split_once(Step::PICK_ROOT).map_or(&**it, |(_, path)| path))
    }

    pub(crate) fn is_picked(&self, path: &str) -> bool {
        self.picked().any(|picked| picked == path)
    }

    /// Whether the job lists some of a directory's files, and so has said which are needed.
    fn has_files_in(&self, directory: &str) -> bool {
        let listed = self.listed.iter().map(|input| input.target.as_str());
        listed.chain(self.picked()).any(|path| is_within(path, directory))
    }

    /// Adds a directory's size to what an argument has sent, and refuses it past the limit.
    fn check_size(&self, directory: &Input, word: &str, spent: &Cell<u64>) -> Result<()> {
        let mut entries = 0;
        self.base.walk(&directory.source, Purpose::Input, &mut |_, walked| {
            if let Walked::Entry(entry) = walked {
                spent.update(|sum| sum.saturating_add(entry.size().unwrap_or_default().0));
            }
            entries += 1;
            let most = smartgrid_proto::limits::ENTRIES;
            if spent.get() <= MAX_DIRECTORY_BYTES.0 && entries <= most {
                return Ok(());
            }
            Err(bad_input(format!(
                "the argument {word} names a directory, which is sent unasked only up to \
                 {MAX_DIRECTORY_BYTES} and {most} files"
            ))
            .hint(&format!(
                "send it with --data {word} or --input {word}, or name just the files in it that are \
                 needed; if the task needs none, run the command through `sh -c`"
            )))
        })
    }

    /// A program given by a relative path can only be among the inputs, or be received.
    pub(crate) fn make_runnable(&mut self, program: &str, receives: bool) -> Result<()> {
        let Some(program) = template::literal(program) else { return Ok(()) };
        let target = program.parse::<RelPath>().ok();
        match target.as_ref().and_then(|it| Some((it, &self.in_project(it)?.kind))) {
            Some((path, FoundKind::File { executable: false, .. })) => {
                self.take_from_project(path)?
            }
            Some((path, _)) if !self.inputs.contains(path) => return Ok(()),
            _ => {}
        }
        let is_sent = target.is_some_and(|target| self.inputs.make_executable(&target));
        if is_sent || program.starts_with('/') || !program.contains('/') {
            Ok(())
        } else if program.split('/').any(|part| part == "..") {
            Err(bad_input(format!("the program {program} is outside the current directory"))
                .hint("send it with --input, and run it as ./NAME"))
        } else if receives {
            Ok(())
        } else {
            Err(bad_input(format!("the program {program} is not a file that exists")))
        }
    }
}
