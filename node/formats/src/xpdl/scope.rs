//! The data fields that an activity can see, and the files that hold them.

use super::binding::Setting;
use super::element::Element;

/// What a field's text means in an expression.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Type {
    Text,
    Number,
    Truth,
}

/// A data field or a formal parameter.
#[derive(Clone)]
pub(super) struct Field {
    id: String,
    name: Option<String>,
    /// What a command calls it: ASCII letters, digits and `_`.
    pub(super) variable: String,
    /// Its file among the fields: the variable, after its scope's prefix and a dot if that has one.
    pub(super) file: String,
    pub(super) kind: Type,
}

impl Field {
    pub(super) fn new(prefix: Option<&str>, id: &str, kind: Type) -> Self {
        let plain = id.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' });
        let lead = (!id.starts_with(|c: char| !c.is_ascii_digit())).then_some('_');
        let variable = String::from_iter(lead.into_iter().chain(plain).take(100));
        let file = prefix.map_or_else(|| variable.clone(), |it| format!("{it}.{variable}"));
        Self { id: id.to_owned(), name: None, variable, file, kind }
    }

    /// It goes by its `Id`; where a tool has generated that, by its `Name`.
    pub(super) fn declared(prefix: Option<&str>, element: Element) -> Self {
        let is_name = |word: &&str| smartgrid_proto::template::is_name(word);
        let (id, name) = (element.id(), element.get("Name"));
        let word = Some(id).filter(is_name).or(name).unwrap_or(id);
        let basic = element.all("DataType/BasicType").pop();
        let kind = match basic.filter(|_| !element.is_true("IsArray")) {
            Some(basic) if basic.is_any_of("Type", &["INTEGER", "FLOAT"]) => Type::Number,
            Some(basic) if basic.is_any_of("Type", &["BOOLEAN"]) => Type::Truth,
            _ => Type::Text,
        };
        Self { id: id.to_owned(), name: name.map(str::to_owned), ..Self::new(prefix, word, kind) }
    }

    /// Whether a value in its variable would steer the shell, the loader or the node.
    pub(super) fn is_reserved(&self) -> bool {
        let prefixes = ["LD_", "BASH_", "SMARTGRID_"];
        smartgrid_proto::variables::controls_loading(&self.variable)
            || ["ENV", "PS4"].contains(&self.variable.as_str())
            || prefixes.iter().any(|prefix| self.variable.starts_with(prefix))
    }

    /// Whether it is another field that a command could not tell from this one.
    pub(super) fn clashes_with(&self, other: &Self) -> bool {
        self.file == other.file && self.id != other.id
    }
}

/// What an activity inherits from all that it stands in.
#[derive(Clone)]
pub(super) struct Scope<'a> {
    pub(super) process: Element<'a>,
    pub(super) fields: Vec<Field>,
    /// Those of the package and the process, which hold for each command.
    pub(super) settings: Vec<Setting>,
}

impl Scope<'_> {
    /// Adds a field, which hides any other with its variable.
    pub(super) fn add(&mut self, field: Field) {
        self.fields.retain(|it| it.variable != field.variable);
        self.fields.push(field);
    }

    pub(super) fn find(&self, word: &str) -> Option<&Field> {
        let mut fields = self.fields.iter().rev();
        let by_id = fields.clone().find(|it| it.id == word || it.variable == word);
        by_id.or_else(|| fields.find(|it| it.name.as_deref() == Some(word)))
    }
}
