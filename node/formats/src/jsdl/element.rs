//! Elements, read leniently where the meaning is plain, and never skipped in silence.

use std::fmt::{self, Display};

use roxmltree::{NS_XML_URI, Node};

use crate::diagnostic::Fault;
use crate::draft::Builder;
use crate::suggest;

/// Shown as `<Name>`.
#[derive(Clone, Copy)]
pub(super) struct Element<'a>(pub(super) Node<'a, 'a>);

impl Display for Element<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{}>", self.name())
    }
}

impl<'a> Element<'a> {
    pub(super) fn name(self) -> &'a str {
        self.0.tag_name().name()
    }

    pub(super) fn namespace(self) -> Option<&'a str> {
        self.0.tag_name().namespace().filter(|uri| !uri.is_empty())
    }

    pub(super) fn offset(self) -> usize {
        self.0.range().start
    }

    pub(super) fn fault(self, message: impl Display) -> Fault {
        Fault::new(self.offset(), message)
    }

    pub(super) fn not_supported(self, because: &str) -> Fault {
        self.fault(format!("{self} is not supported: {because}"))
            .hint("remove it if the job can do without")
    }

    /// Whether it is no vendor's extension. Files mix up JSDL's several namespaces, their dates
    /// and the forum's two names, and no name means different things in two of them.
    pub(super) fn is_jsdl(self) -> bool {
        let families = ["://schemas.ggf.org/jsdl/", "://schemas.ogf.org/jsdl/"];
        self.namespace().is_none_or(|uri| families.iter().any(|family| uri.contains(family)))
    }

    /// Whether it says nothing, as generators write the fields that were not filled in.
    pub(super) fn is_blank(self) -> bool {
        let says = |node: Node| {
            node.attributes().len() > 0
                || node.is_text() && !node.text().unwrap_or_default().trim().is_empty()
        };
        !self.0.descendants().any(says)
    }

    /// An attribute, whatever its prefix.
    pub(super) fn attribute(self, name: &str) -> Option<&'a str> {
        self.0
            .attributes()
            .find(|found| found.name().eq_ignore_ascii_case(name))
            .map(|found| found.value().trim())
    }

    /// A warning for each attribute that JSDL does not define, here and below.
    pub(super) fn unread_attributes(self) -> impl Iterator<Item = Fault> {
        const KNOWN: [&str; 5] = ["id", "name", "filesystemName", "exclusiveBound", "epsilon"];
        let standard = self.0.descendants().filter(|&node| Self(node).is_jsdl());
        standard
            .flat_map(|node| node.attributes())
            .filter(|found| {
                !found.namespace().is_some_and(|uri| uri.starts_with("http://www.w3.org/"))
            })
            .filter(|found| !KNOWN.iter().any(|name| name.eq_ignore_ascii_case(found.name())))
            .map(|found| {
                Fault::new(
                    found.range().start,
                    format!("the attribute `{}` is ignored", found.name()),
                )
            })
    }

    pub(super) fn elements(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Self)
    }

    /// The text that lies directly in it, which comments may interrupt.
    fn own_text(self) -> String {
        self.0.children().filter(Node::is_text).filter_map(|node| node.text()).collect()
    }

    /// Its value, without the padding of a pretty-printer.
    pub(super) fn text(self) -> Result<String, Fault> {
        if let Some(child) = self.elements().next() {
            return Err(child.fault(format!("{self} takes text, not {child}")));
        }
        let text = self.own_text();
        let preserved = self.0.attribute((NS_XML_URI, "space")) == Some("preserve");
        Ok(if preserved { text } else { text.trim().to_owned() })
    }

    pub(super) fn number(self) -> Result<f64, Fault> {
        let text = self.text()?;
        let number = text.parse().ok().filter(|number: &f64| *number >= 0.0);
        number.ok_or_else(|| {
            self.fault(format!("{self} takes a plain number, 0 or more, not {text:?}"))
        })
    }

    pub(super) fn flag(self) -> Result<bool, Fault> {
        let text = self.text()?;
        boolean(&text)
            .ok_or_else(|| self.fault(format!("{self} takes true or false, not {text:?}")))
    }

    /// Its children, which must be among the `known`, listed in the schema's order.
    pub(super) fn children(
        self,
        known: &[&str],
        builder: &mut Builder,
    ) -> Result<Children<'a>, Fault> {
        let (children, strangers) = self.sort_children(known, builder);
        for stranger in strangers {
            self.refuse(stranger, known, builder)?;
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
        let (list, strangers): (Vec<_>, _) =
            self.elements().partition(|child| child.is_jsdl() && rank(child).is_some());
        if let Some([earlier, late]) = list.windows(2).find(|pair| rank(&pair[0]) > rank(&pair[1]))
        {
            builder.warnings.push(late.fault(format!("the schema puts {late} before {earlier}")));
        }
        if !self.own_text().trim().is_empty() {
            builder.warnings.push(self.fault(format!("the loose text in {self} is ignored")));
        }
        (Children { parent: self, list }, strangers)
    }

    /// Refuses a child that we do not read, unless it plainly means nothing.
    pub(super) fn refuse(
        self,
        child: Self,
        known: &[&str],
        builder: &mut Builder,
    ) -> Result<(), Fault> {
        Err(match (child.name(), child.namespace()) {
            ("Sweep", _) => child.fault("parameter sweeps (<Sweep>) are not supported"),
            ("SPMDApplication" | "MPIApplication", _) => {
                child.fault(format!("parallel applications ({child}) are not supported"))
            }
            (_, Some(uri)) if !child.is_jsdl() => {
                child.not_supported(&format!("it is an extension from {uri}"))
            }
            _ if child.is_blank() => {
                builder.warnings.push(child.fault(format!("the empty {child} is ignored")));
                return Ok(());
            }
            (name, _) => suggest::unknown(child.offset(), "element", name, known),
        })
    }
}

pub(super) fn boolean(text: &str) -> Option<bool> {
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
    pub(super) fn extend(&mut self, more: Self) {
        self.list.extend(more.list);
    }

    pub(super) fn all(&self, name: &str) -> impl Iterator<Item = Element<'a>> {
        self.list.iter().copied().filter(move |child| child.name() == name)
    }

    /// The child of that name. With two there is no telling which one is meant.
    pub(super) fn one(&self, name: &str) -> Result<Option<Element<'a>>, Fault> {
        let mut all = self.all(name);
        match (all.next(), all.next()) {
            (_, Some(second)) => Err(second.fault(format!("{second} is given twice"))),
            (first, None) => Ok(first),
        }
    }

    /// Like [`one`](Self::one), with a blank child counting as none.
    pub(super) fn filled(&self, name: &str) -> Result<Option<Element<'a>>, Fault> {
        Ok(self.one(name)?.filter(|child| !child.is_blank()))
    }

    pub(super) fn required(&self, name: &str) -> Result<Element<'a>, Fault> {
        self.one(name)?.ok_or_else(|| self.parent.fault(format!("{} has no <{name}>", self.parent)))
    }
}
