//! What the operators make of values.

use std::cmp::Ordering;

use crate::{Binary, Unary, Value};

impl Unary {
    pub(crate) fn apply(self, operand: &Value) -> Value {
        let result = match (self, operand) {
            (_, Value::Undefined) => Some(Value::Undefined),
            (Self::Not, _) => operand.truth().map(|truth| Value::Bool(!truth)),
            (Self::Complement, _) => operand.whole().map(|whole| Value::Int(!whole)),
            (Self::Plus, _) => Some(Binary::Multiply.apply(operand, &Value::Int(1))),
            (Self::Minus, _) => Some(Binary::Multiply.apply(operand, &Value::Int(-1))),
        };
        result.unwrap_or(Value::Error)
    }
}

impl Binary {
    /// The result, if the left operand alone settles it.
    pub(crate) fn shortcut(self, left: &Value) -> Option<Value> {
        match (self, left.truth()) {
            _ if *left == Value::Undefined => None,
            (Self::Otherwise, _) => Some(left.clone()),
            (Self::And | Self::Or, None) => Some(Value::Error),
            (Self::And, Some(false)) => Some(Value::Bool(false)),
            (Self::Or, Some(true)) => Some(Value::Bool(true)),
            _ => None,
        }
    }

    /// The result, where there is no [`shortcut`](Self::shortcut).
    pub(crate) fn apply(self, left: &Value, right: &Value) -> Value {
        match self {
            Self::Otherwise => right.clone(),
            Self::Is => Value::Bool(left == right),
            Self::Isnt => Value::Bool(left != right),
            // `undefined && false` is false, and `undefined || true` is true.
            Self::And | Self::Or => self.shortcut(right).unwrap_or_else(|| {
                Value::propagate([left, right]).unwrap_or(Value::Bool(self == Self::And))
            }),
            _ => Value::propagate([left, right])
                .or_else(|| self.apply_strict(left, right))
                .unwrap_or(Value::Error),
        }
    }

    fn apply_strict(self, left: &Value, right: &Value) -> Option<Value> {
        let holds = match self {
            Self::Equal => Ordering::is_eq,
            Self::NotEqual => Ordering::is_ne,
            Self::Less => Ordering::is_lt,
            Self::AtMost => Ordering::is_le,
            Self::Greater => Ordering::is_gt,
            Self::AtLeast => Ordering::is_ge,
            _ => {
                return match left.whole().zip(right.whole()) {
                    Some((a, b)) => self.on_wholes(a, b).map(Value::Int),
                    None => self.on_reals(left.number()?, right.number()?).map(Value::from),
                };
            }
        };
        compare(left, right).map(|order| Value::Bool(holds(order)))
    }

    fn on_wholes(self, a: i64, b: i64) -> Option<i64> {
        let places = u32::try_from(b).ok();
        match self {
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            Self::Remainder => a.checked_rem(b),
            Self::BitOr => Some(a | b),
            Self::BitXor => Some(a ^ b),
            Self::BitAnd => Some(a & b),
            Self::ShiftLeft => a.checked_shl(places?),
            Self::ShiftRight => a.checked_shr(places?),
            Self::ShiftRightUnsigned => (a as u64).checked_shr(places?).map(|bits| bits as i64),
            _ => None,
        }
    }

    fn on_reals(self, a: f64, b: f64) -> Option<f64> {
        match self {
            Self::Add => Some(a + b),
            Self::Subtract => Some(a - b),
            Self::Multiply => Some(a * b),
            Self::Divide => Some(a / b),
            Self::Remainder => Some(a % b),
            _ => None,
        }
    }
}

/// The order of two numbers, or of two strings whatever their case.
pub(crate) fn compare(left: &Value, right: &Value) -> Option<Ordering> {
    if let (Value::Text(a), Value::Text(b)) = (left, right) {
        let fold = |byte: u8| byte.to_ascii_lowercase();
        return Some(a.bytes().map(fold).cmp(b.bytes().map(fold)));
    }
    match left.whole().zip(right.whole()) {
        Some((a, b)) => Some(a.cmp(&b)),
        None => left.number()?.partial_cmp(&right.number()?),
    }
}
