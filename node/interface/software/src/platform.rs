//! Which machines a bundle runs on.

use std::fmt;
use std::fs::File;
use std::path::Path;

use elf::ElfStream;
use elf::endian::AnyEndian;
use serde::{Deserialize, Serialize};

/// What a site must be to run a bundle. Its system is Linux.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Platform {
    /// As in a site's `arch` label, such as `x86_64`.
    pub arch: String,
    /// The oldest C library that will do.
    pub glibc: Glibc,
}

impl Platform {
    /// The labels for a task to `require`. A site with a later `glibc` matches too.
    pub fn labels(&self) -> [(String, String); 3] {
        [("os", "linux".into()), ("arch", self.arch.clone()), ("glibc", self.glibc.to_string())]
            .map(|(key, value)| (key.into(), value))
    }
}

/// A version of the GNU C library: major, then minor.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Glibc(pub u16, pub u16);

impl fmt::Display for Glibc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl Glibc {
    /// What conda-forge's packages and uv's interpreters need when they do not say.
    pub(crate) const BASELINE: Self = Self(2, 17);

    /// Reads the first two numbers of `2.17,<3` or `2_28_x86_64`.
    fn parse(text: &str) -> Option<Self> {
        let mut numbers = text.split(|it: char| !it.is_ascii_digit()).map(str::parse);
        Some(Self(numbers.next()?.ok()?, numbers.next()?.ok()?))
    }

    /// Of a wheel's tag, such as `cp312-cp312-manylinux_2_28_x86_64`.
    pub(crate) fn of_tag(tag: &str) -> Option<Self> {
        let versions = tag.split("manylinux").skip(1).map(|rest| rest.strip_prefix('_'));
        versions.filter_map(|it| it.map_or(Some(Self::BASELINE), Self::parse)).min()
    }

    /// Of a conda dependency, such as `__glibc >=2.28,<3.0.a0`.
    pub(crate) fn of_dependency(dependency: &str) -> Option<Self> {
        Self::parse(dependency.strip_prefix("__glibc")?.split_once(">=")?.1)
    }

    /// The newest version whose symbols a program or a library uses.
    pub(crate) fn of_binary(path: &Path) -> Option<Self> {
        let mut elf = open(path)?;
        let count = elf.dynamic_symbol_table().ok()??.0.len();
        let versions = elf.symbol_version_table().ok()??;
        let needed = (0..count).filter_map(|symbol| versions.get_requirement(symbol).ok()?);
        needed.filter_map(|it| Self::parse(it.name.strip_prefix("GLIBC_")?)).max()
    }
}

/// The libraries that a program is linked with, if it is a binary.
pub(crate) fn libraries(program: &Path) -> Option<Vec<String>> {
    let mut elf = open(program)?;
    let entries = elf.dynamic().ok()?.into_iter().flatten();
    let needed: Vec<_> = entries.filter(|it| it.d_tag == elf::abi::DT_NEEDED).collect();
    let Some((_, strings)) = elf.dynamic_symbol_table().ok()? else { return Some(Vec::new()) };
    needed.iter().map(|it| Some(strings.get(it.d_val() as usize).ok()?.to_owned())).collect()
}

fn open(path: &Path) -> Option<ElfStream<AnyEndian, File>> {
    ElfStream::open_stream(File::open(path).ok()?).ok()
}

/// The newest C library that any part needs, and the first part that needs it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Floor {
    pub glibc: Glibc,
    pub cause: Option<String>,
}

impl Default for Floor {
    fn default() -> Self {
        Self { glibc: Glibc::BASELINE, cause: None }
    }
}

impl Floor {
    pub(crate) fn raise(&mut self, glibc: Option<Glibc>, cause: &str) {
        if let Some(glibc) = glibc.filter(|it| *it > self.glibc) {
            *self = Self { glibc, cause: Some(cause.into()) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_and_dependencies_give_the_oldest_version_that_will_do() {
        let tag = "cp312-cp312-manylinux_2_28_x86_64.manylinux_2_27_x86_64";
        assert_eq!(Glibc::of_tag(tag), Some(Glibc(2, 27)));
        assert_eq!(Glibc::of_tag("cp38-abi3-manylinux2014_aarch64"), Some(Glibc(2, 17)));
        assert_eq!(Glibc::of_tag("cp312-cp312-linux_x86_64"), None);
        assert_eq!(Glibc::of_dependency("__glibc >=2.28,<3.0.a0"), Some(Glibc(2, 28)));
        assert_eq!(Glibc::of_dependency("libgcc >=14.1"), None);
    }

    #[test]
    #[cfg(target_env = "gnu")]
    fn a_binary_says_what_it_needs() {
        let program = std::env::current_exe().unwrap();
        assert!(Glibc::of_binary(&program).unwrap() >= Glibc::BASELINE);
        assert!(libraries(&program).unwrap().contains(&"libc.so.6".into()));
        assert_eq!(libraries(Path::new("Cargo.toml")), None);
    }
}
