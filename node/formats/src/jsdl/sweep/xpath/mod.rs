//! The part of XPath 1.0 with which sweeps name a text, and what it selects.
//!
//! ```text
//! match     = selection | "substring(" selection "," number ["," number] ")"
//! selection = path | "(" path ")" {predicate}
//! path      = ["/" | "//"] step {("/" | "//") step} ["/@" name | "/text()"]
//! step      = name {predicate}
//! predicate = "[" (["position()="] (number | "last()") | operand "=" string) "]"
//! operand   = "." | "text()" | "@" name | name
//! ```

mod parse;

use roxmltree::Node;

use super::field::Field;
use crate::Result;
use crate::jsdl::element::{Element, is_jsdl_namespace};

/// Is told how much work is about to be done, and may forbid it.
type Meter<'m> = &'m mut dyn FnMut(usize) -> Result<()>;

#[derive(Debug)]
pub(super) struct Match<'x> {
    steps: Vec<Step<'x>>,
    /// The path ends in this attribute, and otherwise in the element's text.
    attribute: Option<Name<'x>>,
    /// Those that follow brackets, and so count over the whole selection.
    predicates: Vec<Predicate<'x>>,
    pub(super) substring: Option<Substring>,
}

/// In characters, counted from 1.
#[derive(Debug, Clone, Copy)]
pub(super) struct Substring {
    pub(super) start: usize,
    pub(super) length: Option<usize>,
}

#[derive(Debug)]
struct Step<'x> {
    /// Whether it follows `//`.
    at_any_depth: bool,
    name: Name<'x>,
    predicates: Vec<Predicate<'x>>,
}

/// Without a prefix it is in any namespace: in XPath's none, it could never be JSDL's.
#[derive(Debug)]
struct Name<'x> {
    namespace: Option<&'x str>,
    local: &'x str,
}

#[derive(Debug)]
enum Predicate<'x> {
    Position(usize),
    Last,
    Text(&'x str),
    Attribute(Name<'x>, &'x str),
    Child(Name<'x>, &'x str),
}

impl Match<'_> {
    /// What it selects, in the order of the file. The definition is taken as the root of a
    /// document, from which its sweeps are left out.
    pub(super) fn select<'a>(
        &self,
        definition: Element<'a>,
        meter: Meter,
    ) -> Result<Vec<Field<'a>>> {
        let document = definition.node.parent().unwrap_or(definition.node);
        let children = |parent: Node<'a, 'a>| -> Vec<Element<'a>> {
            if parent == document {
                return vec![definition];
            }
            Element::new(parent).elements().filter(|it| it.name() != "Sweep").collect()
        };
        let mut nodes = vec![document];
        for step in &self.steps {
            let (mut parents, mut found) = (nodes, Vec::new());
            // An ancestor's search covers its descendants, so with `//` each is visited once.
            let mut covered = 0;
            parents.retain(|parent| {
                let is_new = !step.at_any_depth || parent.range().start >= covered;
                covered = covered.max(parent.range().end);
                is_new
            });
            while let Some(parent) = parents.pop() {
                let mut children = children(parent);
                meter(1 + children.len())?;
                if step.at_any_depth {
                    parents.extend(children.iter().map(|child| child.node));
                }
                children.retain(|child| step.name.matches(child.namespace(), child.name()));
                found.extend(narrow(children, &step.predicates, meter)?);
            }
            found.sort_by_key(|element| element.offset());
            nodes = found.into_iter().map(|element| element.node).collect();
        }
        let mut elements: Vec<_> = nodes.into_iter().map(Element::new).collect();
        let attribute = |element: &Element<'a>| {
            let name = self.attribute.as_ref()?;
            element.node.attributes().find(|it| name.matches(it.namespace(), it.name()))
        };
        elements.retain(|element| self.attribute.is_none() || attribute(element).is_some());
        let elements = narrow(elements, &self.predicates, meter)?.into_iter();
        Ok(elements.map(|element| Field { element, attribute: attribute(&element) }).collect())
    }
}

fn narrow<'a>(
    mut elements: Vec<Element<'a>>,
    predicates: &[Predicate],
    meter: Meter,
) -> Result<Vec<Element<'a>>> {
    for predicate in predicates {
        let cost = |element: &Element| match predicate {
            Predicate::Position(_) | Predicate::Last => 1,
            _ => element.node.range().len(),
        };
        meter(1 + elements.iter().map(cost).sum::<usize>())?;
        let (count, mut position) = (elements.len(), 0);
        elements.retain(|&element| {
            position += 1;
            predicate.holds(element, position, count)
        });
    }
    Ok(elements)
}

impl Predicate<'_> {
    fn holds(&self, element: Element, position: usize, count: usize) -> bool {
        let reads = |element: Element, wanted: &str| element.own_text().trim() == wanted.trim();
        match self {
            Self::Position(wanted) => position == *wanted,
            Self::Last => position == count,
            Self::Text(wanted) => reads(element, wanted),
            Self::Attribute(name, wanted) => element.node.attributes().any(|it| {
                name.matches(it.namespace(), it.name()) && it.value().trim() == wanted.trim()
            }),
            Self::Child(name, wanted) => element
                .elements()
                .any(|it| name.matches(it.namespace(), it.name()) && reads(it, wanted)),
        }
    }
}

impl Name<'_> {
    fn matches(&self, namespace: Option<&str>, local: &str) -> bool {
        let is_in = |wanted| {
            namespace == Some(wanted)
                || is_jsdl_namespace(wanted) && namespace.is_none_or(is_jsdl_namespace)
        };
        (self.local == "*" || self.local == local) && self.namespace.is_none_or(is_in)
    }
}

#[cfg(test)]
mod tests {
    use roxmltree::Document;

    use super::*;

    fn select(document: &Document, path: &str) -> Result<Vec<usize>, String> {
        let found = Match::parse(path, &|prefix| (prefix == "p").then_some("urn:p"))?;
        let fields = found.select(Element::new(document.root_element()), &mut |_| Ok(())).unwrap();
        Ok(fields.into_iter().map(Field::offset).collect())
    }

    fn tree(random: &mut fastrand::Rng, depth: u8) -> String {
        let name = random.choice(["a", "b"]).unwrap();
        let inner: String = (0..random.u8(..=depth)).map(|_| tree(random, depth - 1)).collect();
        format!("<{name}>{inner}</{name}>")
    }

    /// The model asks of each element whether a path leads to it, working backwards.
    #[test]
    fn a_path_selects_what_a_plain_model_does() {
        fn leads_to(node: Node, steps: &[(&str, &str, usize)]) -> bool {
            let Some((&(axis, name, position), earlier)) = steps.split_last() else {
                return node.is_root();
            };
            let is_named = |it: &Node| it.is_element() && (name == "*" || it.has_tag_name(name));
            let reach = if axis == "/" { 1 } else { usize::MAX };
            is_named(&node)
                && (position == 0 || node.prev_siblings().filter(is_named).count() == position)
                && node.ancestors().skip(1).take(reach).any(|above| leads_to(above, earlier))
        }
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let text = tree(&mut random, 4);
            let document = Document::parse(&text).unwrap();
            let length = random.usize(1..4);
            let step = |_| {
                let axis = random.choice(["/", "//"]).unwrap();
                (axis, random.choice(["a", "b", "*"]).unwrap(), random.usize(..3))
            };
            let steps = Vec::from_iter((0..length).map(step));
            let written = steps.iter().map(|(axis, name, at)| format!("{axis} {name} [{at}]"));
            let path = written.collect::<String>().replace("[0]", "");
            let expected = document.descendants().filter(|&node| leads_to(node, &steps));
            let expected = expected.map(|node| node.range().start).collect();
            assert_eq!(select(&document, &path), Ok(expected), "{path} in {text}");
        }
    }

    #[test]
    fn any_text_is_read_or_refused_cleanly() {
        let document = Document::parse("<a xmlns='urn:p' b='1'><a>é</a></a>").unwrap();
        let pieces: Vec<_> =
            "/ // a p: q: * @ b [ ] ( ) 1 0 99999999999999999999 , = 'é' \" . text() last() substring( é"
                .split(' ')
                .collect();
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let length = random.usize(..9);
            let path: String = (0..length).map(|_| *random.choice(&pieces).unwrap()).collect();
            read += usize::from(select(&document, &path).is_ok());
        }
        assert!(read > 100);
    }
}
