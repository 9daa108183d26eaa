//! How a record grows: by extensions, which are fields that carry their names.
//!
//! A record is encoded as its fixed fields, by position, and then the extensions whose values are
//! not the default. A reader keeps those that it does not know, and writes them out again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_bytes::ByteBuf;

use super::{DecodeError, decode, encode};

/// Encoded extensions, by name. As a record's field `unknown`, those of a later release.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Extensions(BTreeMap<String, Extension>);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Extension {
    /// Whether a node that ignored it would run the job wrongly.
    is_required: bool,
    value: ByteBuf,
}

impl Extensions {
    /// Adds one, unless it has its default value.
    pub fn put<T: Serialize + Default + PartialEq>(
        &mut self,
        name: &str,
        is_required: bool,
        value: &T,
    ) {
        if *value != T::default() {
            self.0.insert(name.into(), Extension { is_required, value: encode(value).into() });
        }
    }

    /// Takes one out, or gives its default value.
    pub fn take<T: DeserializeOwned + Default>(&mut self, name: &str) -> Result<T, DecodeError> {
        self.0.remove(name).map_or_else(|| Ok(T::default()), |it| decode(&it.value))
    }

    /// The names of all.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The names of those that are required.
    pub fn required(self) -> impl Iterator<Item = String> {
        self.0.into_iter().filter(|(_, it)| it.is_required).map(|(name, _)| name)
    }
}

/// A struct whose encoding is declared with [`record!`](crate::record).
pub trait Record {
    /// The required extensions that this release knows.
    const REQUIRED: &[&str];
    /// The optional ones.
    const OPTIONAL: &[&str];

    /// Those that this value has, known or not.
    fn extensions(&self) -> Extensions;
}

/// Declares the binary encoding of a struct that has a field `unknown` for [`Extensions`].
///
/// Every other field must be listed. The `fixed` list, and the name and type of an extension, never
/// change after a release. With `json`, text formats use what the struct derives under
/// `#[serde(remote = "…")]`.
#[macro_export]
macro_rules! record {
    (json $name:ident $lists:tt) => {
        $crate::record!($name $lists, Self);
    };
    (
        $name:ident {
            fixed: [$($fixed:ident),+ $(,)?]
            $(, required: [$($required:ident),+ $(,)?])?
            $(, optional: [$($optional:ident),+ $(,)?])?
            $(,)?
        }
        $(, $derived:ident)?
    ) => {
        const _: () = {
            use serde::{Deserialize, Deserializer, Serialize, Serializer};
            use $crate::codec::{Extensions, Record};

            /// Each field's type is a parameter of the same name.
            #[allow(non_camel_case_types)]
            mod encoded {
                #[derive(serde::Serialize, serde::Deserialize)]
                pub(super) struct $name<$($fixed),+> {
                    $(pub(super) $fixed: $fixed,)+
                    pub(super) unknown: $crate::codec::Extensions,
                }
            }

            impl Record for $name {
                const REQUIRED: &[&str] = &[$($(stringify!($required)),+)?];
                const OPTIONAL: &[&str] = &[$($(stringify!($optional)),+)?];

                fn extensions(&self) -> Extensions {
                    #[allow(unused_mut)]
                    let mut all = self.unknown.clone();
                    $($(all.put(stringify!($required), true, &self.$required);)+)?
                    $($(all.put(stringify!($optional), false, &self.$optional);)+)?
                    all
                }
            }

            impl Serialize for $name {
                fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                    $(if to.is_human_readable() {
                        return $derived::serialize(self, to);
                    })?
                    let unknown = self.extensions();
                    encoded::$name { $($fixed: &self.$fixed,)+ unknown }.serialize(to)
                }
            }

            impl<'de> Deserialize<'de> for $name {
                fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                    $(if from.is_human_readable() {
                        return $derived::deserialize(from);
                    })?
                    #[allow(unused_mut)]
                    let encoded::$name { $($fixed,)+ mut unknown } = Deserialize::deserialize(from)?;
                    Ok(Self {
                        $($fixed,)+
                        $($($required: unknown.take(stringify!($required)).map_err(serde::de::Error::custom)?,)+)?
                        $($($optional: unknown.take(stringify!($optional)).map_err(serde::de::Error::custom)?,)+)?
                        unknown,
                    })
                }
            }
        };
    };
}
