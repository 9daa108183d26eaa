//! Which files look like secrets.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::read_up_to;

const NAMES: [&str; 21] = [
    ".aws",
    ".azure",
    ".dockercfg",
    ".env",
    ".envrc",
    ".git-credentials",
    ".gnupg",
    ".htpasswd",
    ".kube",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".pgpass",
    ".pypirc",
    ".Renviron",
    ".s3cfg",
    ".ssh",
    ".vault-token",
    "_netrc",
    "kaggle.json",
    "rclone.conf",
];
/// The endings of such a name as `.env.local` that mark it as a file for others to fill in.
const EXAMPLES: [&str; 5] = ["dist", "example", "sample", "template", "tmpl"];
const SETTINGS: [&str; 7] = ["cfg", "conf", "ini", "json", "toml", "yaml", "yml"];
const KEY_STORES: [&str; 5] = ["jks", "keytab", "kdbx", "p12", "pfx"];
/// A file that only its owner can read is a secret if one of these is its name or its extension.
const WORDS: [&str; 7] =
    ["credentials", "key", "password", "passwords", "secret", "secrets", "token"];
/// A file is searched for a private key if its name has one of these in it.
const KEY_NAMES: [&str; 9] =
    [".asc", ".p8", ".pem", ".ppk", "account", "credential", "id_", "key", "secret"];
const KEY_MARKS: [&str; 3] = ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----", "PuTTY-User-Key-File-"];
const MAX_KEY_BYTES: u64 = 64 << 10;

pub(super) fn is_secret(path: &Path, found: &Metadata) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    if found.is_dir() {
        // A venv is often called `.env`. A node's directory holds its keys and all its jobs.
        let is_listed = NAMES.contains(&&*name) && name != ".env";
        return is_listed || path.join("node.key").exists();
    }
    let is_private = found.mode() & 0o077 == 0;
    let is_variables = (name.starts_with(".env.") || extension == "env")
        && !name.split('.').any(|it| EXAMPLES.contains(&it));
    let is_setting = SETTINGS.contains(&extension);
    let may_be_key = (is_private && extension.is_empty()
        || KEY_NAMES.iter().any(|it| name.contains(it)))
        && found.is_file()
        && found.len() <= MAX_KEY_BYTES;
    NAMES.contains(&&*name)
        || is_variables
        || path.ends_with(".docker/config.json")
        || is_setting && ["credentials", "secrets"].contains(&stem)
        || KEY_STORES.contains(&extension)
        || is_private
            && (WORDS.contains(&extension)
                || (is_setting || extension.is_empty()) && WORDS.contains(&stem))
        || may_be_key && holds_private_key(path, extension)
}

/// Whether something is there that looks like a secret, or a link to that.
pub fn leads_to_secret(path: &Path) -> bool {
    let Ok(found) = path.metadata() else { return false };
    let is_linked = |real: PathBuf| is_secret(&real, &found) || is_in_secret_directory(&real);
    is_secret(path, &found) || path.is_symlink() && path.canonicalize().is_ok_and(is_linked)
}

/// Whether a file lies below a directory such as `.ssh`.
fn is_in_secret_directory(path: &Path) -> bool {
    path.iter().any(|name| name != ".env" && NAMES.iter().any(|it| name == *it))
}

/// Source code that handles keys mentions their marks too, but not at the start of a line.
fn holds_private_key(path: &Path, extension: &str) -> bool {
    let bytes = read_up_to(path, MAX_KEY_BYTES as usize).unwrap_or_default();
    String::from_utf8_lossy(&bytes).lines().any(|line| {
        (extension == "json" || line.starts_with("-----BEGIN ") || line.starts_with("PuTTY"))
            && KEY_MARKS.iter().any(|mark| line.contains(mark))
    })
}
