//! Elements, read leniently where the meaning is plain, and never skipped in silence.

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::str::FromStr;

use roxmltree::{NS_XML_URI, Node};
use smartgrid_proto::template;

use super::{collection, extension};
use crate::{Builder, ReadError, Result, suggest};

/// What a sweep puts in the place of the file's texts, by the offset of their element or attribute.
#[derive(Default)]
pub(super) struct Edits {
    /// Those that are the same for all tasks of a step.
    pub(super) texts: BTreeMap<usize, String>,
    /// Those that differ. Only [`Element::template`] sees them.
    pub(super) templates: BTreeMap<usize, String>,
}

/// An element as one step sees it. Shown as `<Name>`.
#[derive(Clone, Copy)]
pub(super) struct Element<'a> {
    pub(super) node: Node<'a, 'a>,
    pub(super) edits: &'a Edits,
}

impl Display for Element<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>", self.name())
    }
}

impl<'a> Element<'a> {
    /// An element as it is written.
    pub(super) fn new(node: Node<'a, 'a>) -> Self {
        static NONE: Edits = Edits { texts: BTreeMap::new(), templates: BTreeMap::new() };
        Self { node, edits: &NONE }
    }

    pub(super) fn name(self) -> &'a str {
        self.node.tag_name().name()
    }

    pub(super) fn namespace(self) -> Option<&'a str> {
        self.node.tag_name().namespace().filter(|uri| !uri.is_empty())
    }

    pub(super) fn offset(self) -> usize {
        self.node.range().start
    }

    pub(super) fn error(self, message: impl Display) -> ReadError {
        ReadError::new(self.offset(), message)
    }

    pub(super) fn warn(self, builder: &mut Builder, message: impl Display) {
        builder.warnings.push(self.error(message));
    }

    /// Notes a requirement that no site can honour: the job can be shown, but not submitted.
    pub(super) fn not_supported(self, because: &str, builder: &mut Builder) {
        let error = self.error(format!("{self} is not supported: {because}"));
        builder.unsupported.push(error.hint("remove it if the job can do without"));
    }

    /// Whether it is no vendor's extension.
    pub(super) fn is_jsdl(self) -> bool {
        self.namespace().is_none_or(is_jsdl_namespace)
    }

    /// Whether it is from a namespace that we read, or is a known vendor extension.
    fn is_familiar(self) -> bool {
        self.is_jsdl()
            || matches!(self.namespace(), Some(extension::NAMESPACE | collection::NAMESPACE))
            || matches!(self.name(), "MPIApplication" | "ProcessorCount")
    }

    /// Whether it says nothing, as generators write the fields that were not filled in.
    pub(super) fn is_blank(self) -> bool {
        let says = |node: Node| {
            let Edits { texts, templates } = self.edits;
            [texts, templates].iter().any(|edits| edits.contains_key(&node.range().start))
                || node.attributes().len() > 0
                || node.is_text() && !node.text().unwrap_or_default().trim().is_empty()
        };
        !self.node.descendants().any(says)
    }

    /// An attribute, whatever its prefix.
    pub(super) fn attribute(self, name: &str) -> Option<&'a str> {
        let found = self.node.attributes().find(|found| found.name().eq_ignore_ascii_case(name))?;
        let edited = self.edits.texts.get(&found.range().start);
        Some(edited.map_or(found.value(), String::as_str).trim())
    }

    /// Whether it has this attribute, set to true.
    pub(super) fn is_marked(self, name: &str) -> bool {
        self.attribute(name).and_then(boolean) == Some(true)
    }

    /// A warning for each attribute that JSDL does not define, here and below.
    pub(super) fn unread_attributes(self) -> impl Iterator<Item = ReadError> {
        let unread = |element: Self| {
            let is_of_xml = |uri: &str| uri.starts_with("http://www.w3.org/");
            let attributes = element.node.attributes();
            attributes.filter(move |it| {
                !it.namespace().is_some_and(is_of_xml) && !element.defines(it.name())
            })
        };
        self.descendants().filter(|it| it.is_jsdl()).flat_map(unread).map(|it| {
            ReadError::new(it.range().start, format!("the attribute `{}` is ignored", it.name()))
        })
    }

    fn defines(self, attribute: &str) -> bool {
        let known: &[&str] = match self.name() {
            "NumberOfProcesses" => &["actualtotalcpucount"],
            "ThreadsPerProcess" => &["actualindividualcpucount"],
            "NamespaceBinding" => &["ns", "prefix"],
            "LoopInteger" | "LoopDouble" | "Loop" => &["start", "end", "step"],
            "FileToken" => &["value", "assignDefault"],
            _ => &["id", "name", "filesystemName", "exclusiveBound", "epsilon"],
        };
        known.iter().any(|name| name.eq_ignore_ascii_case(attribute))
    }

    pub(super) fn elements(self) -> impl Iterator<Item = Self> {
        self.node.children().filter(Node::is_element).map(move |node| Self { node, ..self })
    }

    /// Itself and all the elements in it, in the order of the file.
    pub(super) fn descendants(self) -> impl Iterator<Item = Self> {
        self.node.descendants().filter(Node::is_element).map(move |node| Self { node, ..self })
    }

    /// The text that lies directly in it, which comments may interrupt.
    pub(super) fn own_text(self) -> String {
        self.node.children().filter(Node::is_text).filter_map(|node| node.text()).collect()
    }

    /// Its value, without the padding of a pretty-printer.
    pub(super) fn text(self) -> Result<String> {
        if let Some(child) = self.elements().next() {
            return Err(child.error(format!("{self} takes text, not {child}")));
        }
        if let Some(edited) = self.edits.texts.get(&self.offset()) {
            return Ok(edited.clone());
        }
        let text = self.own_text();
        let preserved = self.node.attribute((NS_XML_URI, "space")) == Some("preserve");
        Ok(if preserved { text } else { text.trim().to_owned() })
    }

    /// Its value as a template, with a placeholder wherever it differs from task to task.
    pub(super) fn template(self) -> Result<String> {
        match self.edits.templates.get(&self.offset()) {
            Some(edited) => Ok(edited.clone()),
            None => Ok(template::escape(&self.text()?)),
        }
    }

    pub(super) fn parse<T: FromStr<Err: Display>>(self) -> Result<T> {
        self.text()?.parse().map_err(|error| self.error(error))
    }

    /// A whole number, which generators also write as `4.0`.
    pub(super) fn count(self) -> Result<u32> {
        match self.number()? {
            number if number.fract() == 0.0 && number <= u32::MAX.into() => Ok(number as u32),
            number => Err(self.error(format!("{self} takes a count, not {number}"))),
        }
    }

    pub(super) fn number(self) -> Result<f64> {
        let text = self.text()?;
        let number = text.parse().ok().filter(|number: &f64| *number >= 0.0);
        number.ok_or_else(|| {
            self.error(format!("{self} takes a plain number, 0 or more, not {text:?}"))
        })
    }

    pub(super) fn flag(self) -> Result<bool> {
        let text = self.text()?;
        boolean(&text)
            .ok_or_else(|| self.error(format!("{self} takes true or false, not {text:?}")))
    }

    /// Its children, which must be among the `known`, listed in the schema's order.
    pub(super) fn children(self, known: &[&str], builder: &mut Builder) -> Result<Children<'a>> {
        let (children, unknown) = self.sort_children(known, builder);
        for child in unknown {
            self.refuse(child, known, builder)?;
        }
        Ok(children)
    }

    /// Its children that are among the `known`, and the others.
    pub(super) fn sort_children(
        self,
        known: &[&str],
        builder: &mut Builder,
    ) -> (Children<'a>, Vec<Self>) {
        let rank = |child: &Self| known.iter().position(|name| *name == child.name());
        let (list, unknown): (Vec<_>, _) =
            self.elements().partition(|child| child.is_familiar() && rank(child).is_some());
        if let Some([earlier, late]) = list.windows(2).find(|pair| rank(&pair[0]) > rank(&pair[1]))
        {
            late.warn(builder, format!("the schema puts {late} before {earlier}"));
        }
        if !self.own_text().trim().is_empty() {
            self.warn(builder, format!("the loose text in {self} is ignored"));
        }
        (Children { parent: self, list }, unknown)
    }

    /// Stops the job for a child that we do not read, unless it plainly means nothing.
    pub(super) fn refuse(self, child: Self, known: &[&str], builder: &mut Builder) -> Result<()> {
        match child.namespace() {
            Some(uri) if !child.is_jsdl() => {
                child.not_supported(&format!("it is an extension from {uri}"), builder);
            }
            _ if child.is_blank() => {
                child.warn(builder, format!("the empty {child} is ignored"));
            }
            _ => return Err(suggest::unknown(child.offset(), "element", child.name(), known)),
        }
        Ok(())
    }
}

/// Files mix up JSDL's several namespaces, their dates and the forum's two names, and no name
/// means different things in two of them. So all count as one.
pub(super) fn is_jsdl_namespace(uri: &str) -> bool {
    ["://schemas.ggf.org/jsdl/", "://schemas.ogf.org/jsdl/"].iter().any(|it| uri.contains(it))
}

fn boolean(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "1" => Some(true),
        "false" | "0" => Some(false),
        _ => None,
    }
}

/// The known children of an element, in the order of the file.
pub(super) struct Children<'a> {
    pub(super) parent: Element<'a>,
    pub(super) list: Vec<Element<'a>>,
}

impl<'a> Children<'a> {
    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = Element<'a>> {
        self.list.iter().copied().filter(move |child| child.name() == name)
    }

    /// The child of that name. With two there is no telling which one is meant.
    pub(super) fn one(&self, name: &str) -> Result<Option<Element<'a>>> {
        let mut all = self.all(name);
        match (all.next(), all.next()) {
            (_, Some(second)) => Err(second.error(format!("{second} is given twice"))),
            (first, None) => Ok(first),
        }
    }

    /// Like [`one`](Self::one), with a blank child counting as none.
    pub(super) fn filled(&self, name: &str) -> Result<Option<Element<'a>>> {
        Ok(self.one(name)?.filter(|child| !child.is_blank()))
    }

    pub(super) fn required(&self, name: &str) -> Result<Element<'a>> {
        self.one(name)?.ok_or_else(|| self.parent.error(format!("{} has no <{name}>", self.parent)))
    }
}
