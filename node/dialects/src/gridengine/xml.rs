//! Reading the XML that `qstat` and `qhost` print.

use roxmltree::{Document, Node};

use crate::{Invocation, QueryError, Result, Shell};

/// Makes a call, and reads the element `root` that it prints.
pub(super) fn read<T>(
    shell: &mut dyn Shell,
    call: Invocation,
    root: &str,
    read: impl FnOnce(Node) -> Option<T>,
) -> Result<T> {
    let program = call.program;
    let output = call.output(shell)?;
    // A site's banner may stand above it, and a job's name may hold what XML forbids.
    let text = &output[output.find(&format!("<{root}")).unwrap_or(0)..];
    let text = text.replace(|c: char| c.is_control() && !c.is_ascii_whitespace(), "?");
    let document = Document::parse(&text).ok();
    let root = document.as_ref().map(Document::root_element).filter(|it| it.has_tag_name(root));
    root.and_then(read).ok_or_else(|| QueryError::garbled(program, &output))
}

/// The elements of a kind, at any depth.
pub(super) fn elements<'a, 'x>(
    within: Node<'a, 'x>,
    kind: &'a str,
) -> impl Iterator<Item = Node<'a, 'x>> {
    within.descendants().filter(move |node| node.has_tag_name(kind))
}

/// The text of the first element of a kind.
pub(super) fn text<'a>(within: Node<'a, '_>, kind: &'a str) -> Option<&'a str> {
    elements(within, kind).next()?.text()
}

/// The text of `<kind name='name'>`.
pub(super) fn value<'a>(within: Node<'a, '_>, kind: &'a str, name: &str) -> Option<&'a str> {
    let element = elements(within, kind).find(|it| it.attribute("name") == Some(name))?;
    Some(element.text().unwrap_or_default())
}
