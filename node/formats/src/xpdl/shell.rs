//! The pieces of POSIX sh that tasks are put together from.
//!
//! Text from the file gets into them only through [`quote`] and [`Awk`], and values only when
//! they run, as data.

use super::binding::Setting;
use super::expression::Awk;
use super::scope::{Field, Type};
use crate::shell::quote;

/// The directory that each task receives from the one before, and yields.
pub(super) const STATE: &str = "workflow";

const MAX_LABEL_CHARS: usize = 66;

/// Commands, or a test: one command that succeeds for yes, and ends the task if it cannot tell.
#[derive(Clone, Default)]
pub(super) struct Code {
    /// What it does, for people. It is empty for mere bookkeeping.
    pub(super) label: String,
    pub(super) text: String,
    /// What the user's commands in it ask of their task.
    pub(super) settings: Vec<Setting>,
}

impl Code {
    pub(super) fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    pub(super) fn labelled(self, label: impl Into<String>) -> Self {
        Self { label: label.into(), ..self }
    }

    pub(super) fn fail(why: &str) -> Self {
        Self::new(format!("fail {}", quote(why))).labelled(format!("fail: {why}"))
    }

    pub(super) fn assign(field: &Field, value: Awk) -> Self {
        let value = value.into_kind(field.kind).to(Type::Text);
        Self::new(format!("assign {} '{value}'", field.file))
            .labelled(format!("set {}", field.variable))
    }

    pub(super) fn holds(value: &Awk) -> Self {
        Self::new(format!("holds '{}'", value.to(Type::Truth)))
    }

    pub(super) fn first_round() -> Self {
        Self::new(r#"[ "$round" = 1 ]"#).labelled("first round")
    }

    /// Removes the fields whose files begin with this and a dot.
    pub(super) fn forget(prefix: &str) -> Self {
        Self::new(format!("forget {prefix}"))
    }

    pub(super) fn then(self, next: Self) -> Self {
        self.join("\n", ", ", next)
    }

    pub(super) fn and(self, other: Self) -> Self {
        self.join(" && ", " and ", other).wrapped("{ ", "; }")
    }

    pub(super) fn or(self, other: Self) -> Self {
        self.join(" || ", " or ", other).wrapped("{ ", "; }")
    }

    pub(super) fn negated(self) -> Self {
        let label = format!("not ({})", self.label);
        self.wrapped("{ ! ", "; }").labelled(label)
    }

    /// The commands that run one or the other, as this test falls.
    pub(super) fn choose(self, then: Self, otherwise: Self) -> Self {
        let then = then.wrapped("then :\n", "").then(otherwise.wrapped("else :\n", "\nfi"));
        let label = then.label.clone();
        self.wrapped("if ", "").then(then).labelled(label)
    }

    /// The commands that fail if more than one of these tests holds.
    pub(super) fn at_most_one(tests: impl IntoIterator<Item = Self>, why: &str) -> Self {
        let count = |test: Self| test.choose(Self::new("_count=$((_count + 1))"), Self::default());
        let counted = tests.into_iter().map(count).fold(Self::new("_count=0"), Self::then);
        counted.then(Self::fail(why).wrapped("[ $_count -le 1 ] || ", "")).labelled("")
    }

    /// A whole script. Its first line is what `check` shows of it.
    pub(super) fn script(&self, step: &str) -> String {
        let label = if self.label.is_empty() { "bookkeeping" } else { &self.label };
        let label = Vec::from_iter(label.split_whitespace()).join(" ");
        let label = label.chars().filter(|c| !c.is_control()).take(MAX_LABEL_CHARS);
        format!(
            "# {}\nset -e\n_step={step}\nmkdir -p {STATE}/fields {STATE}/files\n\
             : >>{STATE}/history\n{}{}\n",
            String::from_iter(label),
            functions_for(&self.text),
            self.text
        )
    }

    fn wrapped(self, before: &str, after: &str) -> Self {
        Self { text: [before, &self.text, after].concat(), ..self }
    }

    fn join(mut self, in_text: &str, in_label: &str, other: Self) -> Self {
        let append = |text: &mut String, between: &str, more: &str| {
            if !text.is_empty() && !more.is_empty() {
                text.push_str(between);
            }
            text.push_str(more);
        };
        append(&mut self.text, in_text, &other.text);
        append(&mut self.label, in_label, &other.label);
        self.settings.extend(other.settings);
        self
    }
}

/// The functions of the runtime that `text` may call.
fn functions_for(text: &str) -> String {
    let mut functions = String::new();
    for paragraph in include_str!("runtime.sh").split("\n\n") {
        let lines = Vec::from_iter(paragraph.lines().filter(|line| !line.starts_with('#')));
        let Some(name) = lines.first().and_then(|line| line.strip_suffix("() {")) else { continue };
        if text.contains(name) || functions.contains(name) {
            functions.extend(lines.into_iter().flat_map(|line| [line, "\n"]));
        }
    }
    functions.replace("RUNTIME_AWK", include_str!("runtime.awk"))
}
