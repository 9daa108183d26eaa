//! The tree of an expression.

use crate::Value;

/// An expression. Names keep their case, which does not count.
#[derive(Debug, Clone, PartialEq)]
pub enum Expr {
    /// `1`, `"text"`, `true`, `undefined`.
    Literal(Value),
    /// An attribute, or a scope such as `other`.
    Name(String),
    /// `base.name`.
    Select(Box<Expr>, String),
    /// `base[index]`.
    Index(Box<[Expr; 2]>),
    /// `-a`.
    Unary(Unary, Box<Expr>),
    /// `a + b`.
    Binary(Binary, Box<[Expr; 2]>),
    /// `condition ? a : b`.
    Conditional(Box<[Expr; 3]>),
    /// `function(a, b)`.
    Call(String, Vec<Expr>),
    /// `{a, b}`.
    List(Vec<Expr>),
    /// `[a = 1; b = 2]`, as its names and the expression of each.
    Record(Vec<String>, Vec<Expr>),
}

/// An operator before its operand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is C's")]
pub enum Unary {
    Plus,
    Minus,
    Not,
    Complement,
}

/// An operator between its operands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "those without a comment are C's")]
pub enum Binary {
    /// `a ?: b` is `a`, unless that is undefined.
    Otherwise,
    Or,
    And,
    BitOr,
    BitXor,
    BitAnd,
    Equal,
    NotEqual,
    /// `=?=` or `is`: the same type and value, in the same case. It is never undefined.
    Is,
    /// `=!=` or `isnt`.
    Isnt,
    Less,
    AtMost,
    Greater,
    AtLeast,
    ShiftLeft,
    ShiftRight,
    /// `>>>` shifts zeros in.
    ShiftRightUnsigned,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Unary {
    pub(crate) const SIGNS: [(&str, Self); 4] =
        [("+", Self::Plus), ("-", Self::Minus), ("!", Self::Not), ("~", Self::Complement)];
}

impl Binary {
    /// The operators by how tightly they bind, loosest first. All group to the left.
    pub(crate) const LEVELS: [&[(&str, Self)]; 11] = [
        &[("?:", Self::Otherwise)],
        &[("||", Self::Or)],
        &[("&&", Self::And)],
        &[("|", Self::BitOr)],
        &[("^", Self::BitXor)],
        &[("&", Self::BitAnd)],
        &[("==", Self::Equal), ("!=", Self::NotEqual), ("=?=", Self::Is), ("=!=", Self::Isnt)],
        &[("<", Self::Less), ("<=", Self::AtMost), (">", Self::Greater), (">=", Self::AtLeast)],
        &[("<<", Self::ShiftLeft), (">>", Self::ShiftRight), (">>>", Self::ShiftRightUnsigned)],
        &[("+", Self::Add), ("-", Self::Subtract)],
        &[("*", Self::Multiply), ("/", Self::Divide), ("%", Self::Remainder)],
    ];

    /// Each operator, with its level and its sign.
    pub(crate) fn all() -> impl Iterator<Item = (usize, &'static str, Self)> {
        let levels = Self::LEVELS.into_iter().enumerate();
        levels.flat_map(|(level, row)| row.iter().map(move |&(sign, it)| (level, sign, it)))
    }
}

impl Expr {
    /// `self && other`.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self::Binary(Binary::And, [self, other].into())
    }

    /// The expressions directly within it.
    pub(crate) fn children(&self) -> &[Self] {
        match self {
            Self::Literal(_) | Self::Name(_) => &[],
            Self::Select(one, _) | Self::Unary(_, one) => std::slice::from_ref(one),
            Self::Index(two) | Self::Binary(_, two) => &**two,
            Self::Conditional(three) => &**three,
            Self::Call(_, many) | Self::List(many) | Self::Record(_, many) => many,
        }
    }

    /// The expressions directly within it, to be changed.
    pub fn children_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Literal(_) | Self::Name(_) => &mut [],
            Self::Select(one, _) | Self::Unary(_, one) => std::slice::from_mut(one),
            Self::Index(two) | Self::Binary(_, two) => &mut **two,
            Self::Conditional(three) => &mut **three,
            Self::Call(_, many) | Self::List(many) | Self::Record(_, many) => many,
        }
    }

    /// Itself and all within it, as they are written.
    pub fn descendants(&self) -> impl Iterator<Item = &Self> {
        self.walk(|_| true).map(|(_, expr)| expr)
    }

    /// How many levels it has.
    pub fn depth(&self) -> usize {
        self.walk(|_| true).map(|(depth, _)| depth).max().unwrap_or(1)
    }

    /// The parts that `&&` joins. It is true exactly if all of them are.
    pub fn conjuncts(&self) -> impl Iterator<Item = &Self> {
        let joins = |expr: &Self| matches!(expr, Self::Binary(Binary::And, _));
        self.walk(joins).map(|(_, expr)| expr).filter(move |expr| !joins(expr))
    }

    /// The attributes that it reads from the target, outside any record of its own.
    pub fn target_attributes(&self) -> impl Iterator<Item = &str> {
        let enters = |expr: &Self| !matches!(expr, Self::Record(..));
        self.walk(enters).filter_map(|(_, expr)| match expr {
            Self::Name(name) if expr.scope().is_none() => Some(name.as_str()),
            Self::Select(base, name) if base.scope() == Some(Scope::Target) => Some(name.as_str()),
            _ => None,
        })
    }

    pub(crate) fn scope(&self) -> Option<Scope> {
        let Self::Name(name) = self else { return None };
        let found = Scope::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|&(_, scope)| scope)
    }

    /// Goes depth first and without recursion, since it also measures trees that are too deep.
    fn walk(&self, enters: fn(&Self) -> bool) -> impl Iterator<Item = (usize, &Self)> {
        let mut pending = vec![(1, self)];
        std::iter::from_fn(move || {
            let (depth, expr) = pending.pop()?;
            if enters(expr) {
                pending.extend(expr.children().iter().rev().map(|child| (depth + 1, child)));
            }
            Some((depth, expr))
        })
    }
}

/// Where `scope.name` is looked up.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    Target,
    Own,
    Parent,
    Root,
}

impl Scope {
    const NAMES: [(&str, Self); 6] = [
        ("other", Self::Target),
        ("target", Self::Target),
        ("self", Self::Own),
        ("my", Self::Own),
        ("parent", Self::Parent),
        ("root", Self::Root),
    ];
}
