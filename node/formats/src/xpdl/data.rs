//! Declarations of data fields, assignments to them, and expressions over them.

use super::element::Element;
use super::expression::{self, Awk};
use super::past_limit;
use super::reader::Reader;
use super::scope::{Field, Scope, Type};
use super::shell::Code;
use crate::Result;

const MAX_FIELDS: usize = 200;

impl<'a> Reader<'a> {
    /// Adds fields or parameters to a scope, and returns what gives them their initial values.
    pub(super) fn declare(
        &mut self,
        elements: &[Element<'a>],
        prefix: Option<&str>,
        scope: &mut Scope,
    ) -> Result<Code> {
        let mut code = Code::default();
        for &element in elements {
            let field = Field::declared(prefix, element);
            if field.is_reserved() || scope.fields.iter().any(|it| it.clashes_with(&field)) {
                self.refuse(element, format!("the variable {} is taken", field.variable));
            }
            let initial = element.child("InitialValue").map(Element::text).unwrap_or_default();
            self.spend(element, element.0.range().len())?;
            if field.kind == Type::Text && !initial.is_empty() {
                // Some tools put a text in quotes, and some do not.
                let quoted = initial.starts_with(['"', '\'']).then(|| expression::quoted(&initial));
                let whole = quoted.and_then(Result::ok).filter(|(_, rest)| rest.is_empty());
                let text = whole.as_ref().map_or(&initial, |(text, _)| text);
                code = code.then(Code::assign(&field, Awk::literal(text)));
            } else if !initial.is_empty() {
                code = code.then(Code::assign(&field, self.expression(element, &initial, scope)?));
            }
            scope.add(field);
            if scope.fields.len() > MAX_FIELDS {
                return Err(past_limit(element.offset(), MAX_FIELDS, "data fields in scope"));
            }
        }
        Ok(code)
    }

    /// The assignments at an element's start, and those at its end.
    pub(super) fn assignments(&mut self, owner: Element, scope: &Scope) -> Result<[Code; 2]> {
        let mut both = [Code::default(), Code::default()];
        for assignment in owner.all("Assignments/Assignment") {
            let text = |tag| assignment.child(tag).map(Element::text).unwrap_or_default();
            let value = self.expression(owner, &text("Expression"), scope)?;
            let code = self.assign(owner, &text("Target"), value, scope);
            let at = &mut both[usize::from(assignment.is_any_of("AssignTime", &["End"]))];
            *at = std::mem::take(at).then(code);
        }
        Ok(both)
    }

    pub(super) fn assign(
        &mut self,
        owner: Element,
        target: &str,
        value: Awk,
        scope: &Scope,
    ) -> Code {
        match scope.find(target) {
            Some(field) => Code::assign(field, value),
            None => self.refuse(owner, format!("it sets `{target}`, which is no data field")),
        }
    }

    /// Compiles an expression. One that cannot be read is refused, and becomes an empty text.
    pub(super) fn expression(
        &mut self,
        owner: Element,
        source: &str,
        scope: &Scope,
    ) -> Result<Awk> {
        let awk = expression::compile(source, scope).unwrap_or_else(|why| {
            let start = String::from_iter(source.chars().take(80));
            self.refuse(owner, format!("the expression `{start}` cannot be read: {why}"));
            Awk::literal("")
        });
        self.spend(owner, source.len() + awk.to(Type::Text).len())?;
        Ok(awk)
    }

    pub(super) fn test(&mut self, owner: Element, source: &str, scope: &Scope) -> Result<Code> {
        Ok(Code::holds(&self.expression(owner, source, scope)?).labelled(source))
    }
}
