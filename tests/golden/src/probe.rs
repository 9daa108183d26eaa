//! A deserializer that has no data, and finds out what a type asks for.
//!
//! It follows a path of fields, variants and elements into the type, and stops there with an
//! error that says what it met. So it needs no valid value of any type on the way.

use std::fmt;
use std::iter::{empty, once, repeat_n};

use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{
    self, DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, IntoDeserializer,
    VariantAccess, Visitor,
};

/// What a type asks for at one place.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    Plain(&'static str),
    Option,
    List,
    Map,
    Tuple(usize),
    /// The fields of a variant have no name in common.
    Struct(Option<&'static str>, &'static [&'static str]),
    Enum(&'static str, &'static [&'static str]),
}

impl Kind {
    pub(crate) fn parts(self) -> usize {
        match self {
            Self::Plain(_) => 0,
            Self::Option | Self::List => 1,
            Self::Map => 2,
            Self::Tuple(length) => length,
            Self::Struct(_, names) | Self::Enum(_, names) => names.len(),
        }
    }

    /// What lies at the end of a path, each step of which is the number of a part.
    pub(crate) fn at<T: DeserializeOwned>(path: &[usize]) -> Self {
        match T::deserialize(Probe(Some(path))) {
            Err(Stop::Met(kind)) => kind,
            // An earlier element of its tuple cannot be made up, as is so with a signed one.
            Err(Stop::Refused) => Self::Plain("_"),
            Ok(_) => unreachable!("every path has an end"),
        }
    }
}

#[derive(Debug)]
enum Stop {
    Met(Kind),
    Refused,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Stop {}

impl de::Error for Stop {
    fn custom<T: fmt::Display>(_: T) -> Self {
        Self::Refused
    }
}

/// The rest of the path.
#[derive(Clone, Copy)]
struct Probe<'a>(Option<&'a [usize]>);

/// Makes up a value that lies in the way: a map's key, or a tuple's earlier element.
const FILLER: Probe = Probe(None);

impl Probe<'_> {
    /// Which part the path goes on in, and how. A filler has no path.
    fn enter(self, kind: Kind) -> Result<Option<(usize, Self)>, Stop> {
        let Some(path) = self.0 else { return Ok(None) };
        let (&part, rest) = path.split_first().ok_or(Stop::Met(kind))?;
        Ok(Some((part, Self(Some(rest)))))
    }

    fn fields<'de, V: Visitor<'de>>(
        self,
        name: Option<&'static str>,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        match self.enter(Kind::Struct(name, fields))? {
            Some((at, rest)) => visitor.visit_map(MapDeserializer::new(once((fields[at], rest)))),
            None => FILLER.deserialize_tuple(fields.len(), visitor),
        }
    }
}

impl IntoDeserializer<'_, Stop> for Probe<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! plain {
    ($($method:ident $name:literal => $visit:ident($($filler:expr)?);)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            self.enter(Kind::Plain($name))?;
            visitor.$visit($($filler)?)
        }
    )+};
}

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Stop;

    plain! {
        deserialize_any "any" => visit_unit();
        deserialize_unit "()" => visit_unit();
        deserialize_bool "bool" => visit_bool(true);
        deserialize_u8 "u8" => visit_u8(1);
        deserialize_u16 "u16" => visit_u8(1);
        deserialize_u32 "u32" => visit_u8(1);
        deserialize_u64 "u64" => visit_u8(1);
        deserialize_u128 "u128" => visit_u8(1);
        deserialize_i8 "i8" => visit_u8(1);
        deserialize_i16 "i16" => visit_u8(1);
        deserialize_i32 "i32" => visit_u8(1);
        deserialize_i64 "i64" => visit_u8(1);
        deserialize_f32 "f32" => visit_u8(1);
        deserialize_f64 "f64" => visit_u8(1);
        deserialize_char "char" => visit_char('a');
        deserialize_str "text" => visit_str("a");
        deserialize_string "text" => visit_str("a");
        deserialize_bytes "bytes" => visit_bytes(&[]);
        deserialize_byte_buf "bytes" => visit_bytes(&[]);
    }

    serde::forward_to_deserialize_any!(unit_struct identifier ignored_any);

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.enter(Kind::Option)? {
            Some((_, rest)) => visitor.visit_some(rest),
            None => visitor.visit_none(),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let element = self.enter(Kind::List)?.map(|(_, rest)| rest);
        visitor.visit_seq(SeqDeserializer::new(element.into_iter()))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        match self.enter(Kind::Map)? {
            Some((0, key)) => visitor.visit_map(MapDeserializer::new(once((key, FILLER)))),
            Some((_, value)) => visitor.visit_map(MapDeserializer::new(once((FILLER, value)))),
            None => visitor.visit_map(MapDeserializer::new(empty::<(Self, Self)>())),
        }
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let (earlier, last) = self.enter(Kind::Tuple(length))?.unwrap_or((length, FILLER));
        visitor.visit_seq(SeqDeserializer::new(repeat_n(FILLER, earlier).chain([last])))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        length: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.fields(Some(name), fields, visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        let (at, rest) = self.enter(Kind::Enum(name, variants))?.unwrap_or((0, FILLER));
        visitor.visit_enum(Variant(variants[at], rest))
    }
}

struct Variant<'a>(&'static str, Probe<'a>);

impl<'de, 'a> EnumAccess<'de> for Variant<'a> {
    type Error = Stop;
    type Variant = Probe<'a>;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Probe<'a>), Stop> {
        seed.deserialize(self.0.into_deserializer()).map(|name| (name, self.1))
    }
}

impl<'de> VariantAccess<'de> for Probe<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        self.enter(Kind::Plain("()")).map(drop)
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self)
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(length, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.fields(None, fields, visitor)
    }
}
