//! An element of a package, whatever its prefix and however its values are padded.

use std::fmt::Display;

use roxmltree::Node;
use smartgrid_proto::limits;

use crate::ReadError;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Element<'a>(pub(super) Node<'a, 'a>);

impl<'a> Element<'a> {
    pub(super) fn tag(self) -> &'a str {
        self.0.tag_name().name()
    }

    pub(super) fn offset(self) -> usize {
        self.0.range().start
    }

    pub(super) fn error(self, message: impl Display) -> ReadError {
        ReadError::new(self.offset(), message)
    }

    /// An attribute, unless it is blank.
    pub(super) fn get(self, name: &str) -> Option<&'a str> {
        let found = self.0.attributes().find(|it| it.name() == name && it.namespace().is_none());
        found.map(|it| it.value().trim()).filter(|value| !value.is_empty())
    }

    /// Whether an attribute has one of these values. Tools differ in their capitals.
    pub(super) fn is_any_of(self, name: &str, values: &[&str]) -> bool {
        self.get(name).is_some_and(|found| values.iter().any(|it| it.eq_ignore_ascii_case(found)))
    }

    pub(super) fn is_true(self, name: &str) -> bool {
        self.is_any_of(name, &["true", "1"])
    }

    pub(super) fn id(self) -> &'a str {
        self.get("Id").unwrap_or_default()
    }

    /// What people call it, cut to the length of a job's name.
    pub(super) fn title(self) -> &'a str {
        let title = self.get("Name").or(self.get("Id")).unwrap_or(self.tag());
        (0..=limits::NAME_BYTES).rev().find_map(|end| title.get(..end)).unwrap_or_default()
    }

    /// Whether it is XPDL's own, of any version, rather than a vendor's.
    pub(super) fn is_standard(self) -> bool {
        self.0.tag_name().namespace().is_none_or(|it| it.is_empty() || it.contains("wfmc.org"))
    }

    pub(super) fn elements(self) -> impl Iterator<Item = Self> {
        self.0.children().filter(Node::is_element).map(Self)
    }

    /// The elements inside it that are XPDL's own.
    pub(super) fn children(self) -> impl Iterator<Item = Self> {
        self.elements().filter(|it| it.is_standard())
    }

    pub(super) fn child(self, tag: &str) -> Option<Self> {
        self.children().find(|it| it.tag() == tag)
    }

    /// The elements at a path such as `Activities/Activity`.
    pub(super) fn all(self, path: &str) -> Vec<Self> {
        path.split('/').fold(vec![self], |parents, tag| {
            parents.into_iter().flat_map(Self::children).filter(|it| it.tag() == tag).collect()
        })
    }

    /// Its own text, without the comments in it.
    pub(super) fn raw_text(self) -> String {
        self.0.children().filter(Node::is_text).filter_map(|it| it.text()).collect()
    }

    pub(super) fn text(self) -> String {
        self.raw_text().trim().to_owned()
    }

    /// An expression that 2.2 writes as an element, and earlier versions as an attribute.
    pub(super) fn expression(self, name: &str) -> Option<String> {
        let inner = self.child(name).map(Self::text).filter(|text| !text.is_empty());
        inner.or_else(|| self.get(name).map(str::to_owned))
    }
}
