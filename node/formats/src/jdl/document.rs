//! A file with its nodes, and what a name or a reference means within one of its jobs.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use smartgrid_classad::{Expr, Value as Literal};

use super::graph::Node;
use super::parameters::Binding;
use super::syntax::{Ad, Attribute};
use super::value::Value;
use crate::{Budget, Files, ReadError, Result};

/// The most values that are read, where every 64 bytes count as one more. Nodes, parameters and
/// references each multiply a file, and this bounds them together.
const MAX_READS: usize = 2_000_000;

/// What a node that does not set it takes from the top of the file.
const INHERITED: [&str; 7] = [
    "Requirements",
    "Rank",
    "Environment",
    "InputSandbox",
    "InputSandboxBaseURI",
    "OutputSandbox",
    "OutputSandboxBaseDestURI",
];

pub(super) struct Document<'a> {
    pub(super) root: &'a Ad,
    pub(super) nodes: Vec<Node>,
    pub(super) files: &'a dyn Files,
    /// The positions of the nodes, by their names in lower case.
    by_name: BTreeMap<String, usize>,
    /// The offsets of the attributes that have been read. The others are reported.
    read: RefCell<BTreeSet<usize>>,
    reads: Cell<usize>,
    pub(super) budget: RefCell<Budget>,
}

impl<'a> Document<'a> {
    pub(super) fn new(root: &'a Ad, nodes: Vec<Node>, files: &'a dyn Files) -> Self {
        let by_name = nodes.iter().map(|node| node.name.to_ascii_lowercase()).zip(0..).collect();
        let (read, reads, budget) = Default::default();
        Self { root, nodes, files, by_name, read, reads, budget }
    }

    pub(super) fn top(&self) -> Scope<'_> {
        self.scope(self.root)
    }

    pub(super) fn scope<'b>(&'b self, ad: &'b Ad) -> Scope<'b> {
        Scope { document: self, ad, binding: None }
    }

    pub(super) fn position(&self, node: &str) -> Option<usize> {
        self.by_name.get(&node.to_ascii_lowercase()).copied()
    }

    pub(super) fn was_read(&self, attribute: &Attribute) -> bool {
        self.read.borrow().contains(&attribute.offset)
    }
}

/// A record of a document, with the parameters that are filled into it.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub(super) document: &'a Document<'a>,
    pub(super) ad: &'a Ad,
    pub(super) binding: Option<&'a Binding<'a>>,
}

impl<'a> Scope<'a> {
    pub(super) fn with(self, binding: &'a Binding<'a>) -> Self {
        Self { binding: Some(binding), ..self }
    }

    pub(super) fn error(self, message: impl Display) -> ReadError {
        ReadError::new(self.ad.offset, message)
    }

    /// Counts `reads` against the limit.
    pub(super) fn charge(self, reads: usize) -> Result<()> {
        self.document.reads.update(|sum| sum + reads);
        if self.document.reads.get() > MAX_READS {
            return Err(
                self.error(format!("the file expands past the limit of {MAX_READS} values"))
            );
        }
        Ok(())
    }

    /// Counts one text against the limit, by its length.
    pub(super) fn charge_text(self, text: &str) -> Result<()> {
        self.charge(1 + text.len() / 64)
    }

    /// An attribute of its own.
    pub(super) fn own(self, name: &str) -> Option<Value<'a>> {
        let Attribute { offset, name, item } = self.ad.get(name)?;
        self.document.read.borrow_mut().insert(*offset);
        Some(Value { scope: self, name, item, supplier: None })
    }

    fn own_or_top(self, name: &str) -> Option<Value<'a>> {
        self.own(name).or_else(|| Self { ad: self.document.root, ..self }.own(name))
    }

    /// An attribute, its own or inherited, as it is written.
    pub(super) fn find(self, name: &str) -> Option<Value<'a>> {
        let is_inherited = INHERITED.iter().any(|it| it.eq_ignore_ascii_case(name));
        if is_inherited { self.own_or_top(name) } else { self.own(name) }
    }

    /// Likewise, but if it is a reference, what that leads to.
    pub(super) fn get(self, name: &str) -> Result<Option<Value<'a>>> {
        self.find(name).map(Value::followed).transpose()
    }

    /// The items of an attribute that is a list or one value, or none.
    pub(super) fn list(self, name: &str) -> Result<Vec<Value<'a>>> {
        self.find(name).map_or(Ok(Vec::new()), Value::items)
    }

    /// What an expression such as `Size`, `self.a.b` or `root.nodes.a.OutputSandbox[0]` names.
    pub(super) fn resolve(self, reference: &Expr) -> Option<Value<'a>> {
        if let Expr::Index(parts) = reference {
            let [list, Expr::Literal(Literal::Int(index))] = &**parts else { return None };
            return self.resolve(list)?.at(usize::try_from(*index).ok()?);
        }
        let path = path(reference)?;
        let (value, fields) = match Vec::from_iter(path.iter().map(String::as_str))[..] {
            ["root", "nodes", node, "description", name] | ["root", "nodes", node, name] => {
                let node = &self.document.nodes[self.document.position(node)?];
                let supplier = (name == "outputsandbox").then_some(node);
                return Some(Value { supplier, ..self.document.scope(&node.job).find(name)? });
            }
            ["other" | "target", ..] | [] => return None,
            ["root", name, ..] => (Self { ad: self.document.root, ..self }.own(name)?, 2),
            ["self" | "my", name, ..] => (self.own(name)?, 2),
            [name, ..] => (self.own_or_top(name)?, 1),
        };
        path[fields..].iter().try_fold(value, |value, field| value.record()?.own(field))
    }
}

/// The names of `a.b.c`, in lower case.
pub(super) fn path(expr: &Expr) -> Option<Vec<String>> {
    let (mut names, last) = match expr {
        Expr::Name(name) => (Vec::new(), name),
        Expr::Select(base, name) => (path(base)?, name),
        _ => return None,
    };
    names.push(last.to_ascii_lowercase());
    Some(names)
}
