//! Which name a type refused, and which names it knows.
//!
//! Serde passes both to the deserializer's error type, but `toml` and `serde_json` keep only a
//! sentence. So after a failure, the data is deserialized again with an error type that keeps them.

use std::fmt::Display;

use serde::de::value::{MapAccessDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeOwned, Deserializer, IntoDeserializer, Visitor};
use toml::Value;

type Names = &'static [&'static str];

#[derive(Debug, thiserror::Error)]
#[error("{self:?}")]
pub(crate) enum NameError {
    UnknownField(String, Names),
    UnknownVariant(String, Names),
    MissingField(&'static str),
    Other,
}

impl NameError {
    /// The first error in reading `data` as a `T`.
    pub(crate) fn find<T: DeserializeOwned>(data: Value) -> Option<Self> {
        T::deserialize(Data(data)).err()
    }
}

impl de::Error for NameError {
    fn custom<T: Display>(_: T) -> Self {
        Self::Other
    }

    fn unknown_field(name: &str, known: Names) -> Self {
        Self::UnknownField(name.into(), known)
    }

    fn unknown_variant(name: &str, known: Names) -> Self {
        Self::UnknownVariant(name.into(), known)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::MissingField(name)
    }
}

struct Data(Value);

fn map<'de>(table: toml::Table) -> impl de::MapAccess<'de, Error = NameError> {
    MapDeserializer::new(table.into_iter().map(|(key, value)| (Data(key.into()), Data(value))))
}

impl IntoDeserializer<'_, NameError> for Data {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Data {
    type Error = NameError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, NameError> {
        match self.0 {
            Value::String(text) => visitor.visit_string(text),
            Value::Integer(number) => visitor.visit_i64(number),
            Value::Float(number) => visitor.visit_f64(number),
            Value::Boolean(flag) => visitor.visit_bool(flag),
            Value::Datetime(_) => Err(NameError::Other),
            Value::Array(all) => visitor.visit_seq(SeqDeserializer::new(all.into_iter().map(Self))),
            Value::Table(table) => visitor.visit_map(map(table)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, NameError> {
        visitor.visit_some(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, NameError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: Names,
        visitor: V,
    ) -> Result<V::Value, NameError> {
        match self.0 {
            Value::String(name) => visitor.visit_enum(name.into_deserializer()),
            Value::Table(table) => visitor.visit_enum(MapAccessDeserializer::new(map(table))),
            _ => Err(NameError::Other),
        }
    }

    /// `toml` takes `{ variant = {} }` for a variant without fields.
    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, NameError> {
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
