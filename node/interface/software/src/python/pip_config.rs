//! The indexes in pip's own settings, which uv does not read. Without them, the name of a private
//! package would be looked up in the public index.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Submitter, files};

/// As variables for uv. None if uv has settings of its own.
pub(super) fn indexes(submitter: &Submitter) -> Vec<(&'static str, String)> {
    let config = submitter.path_or("XDG_CONFIG_HOME", ".config");
    let own = ["UV_INDEX", "UV_INDEX_URL", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL"];
    let own_file = config.as_ref().and_then(|it| files::read_toml(&it.join("uv/uv.toml")).ok());
    if own.iter().any(|name| submitter.variable(name).is_some())
        || own_file.is_some_and(|it| it.get("index").or(it.get("index-url")).is_some())
    {
        return Vec::new();
    }
    let paths = [
        Some(PathBuf::from("/etc/pip.conf")),
        submitter.path("HOME").map(|it| it.join(".pip/pip.conf")),
        config.map(|it| it.join("pip/pip.conf")),
        submitter.path("VIRTUAL_ENV").map(|it| it.join("pip.conf")),
        submitter.path("PIP_CONFIG_FILE"),
    ];
    let mut settings = BTreeMap::new();
    if submitter.variable("PIP_CONFIG_FILE") != Some("/dev/null") {
        let texts = paths.iter().flatten().filter_map(|path| files::read_text(path).ok());
        texts.for_each(|text| settings.extend(parse(&text)));
    }
    let names = [
        ("index-url", "PIP_INDEX_URL", "UV_INDEX_URL"),
        ("extra-index-url", "PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"),
    ];
    let value = |key: &str, variable| {
        let written =
            ["install", "global"].iter().find_map(|it| settings.get(&format!("{it}.{key}")));
        let value = submitter.variable(variable).or(written.map(String::as_str))?;
        Some(value.split_whitespace().collect::<Vec<_>>().join(" ")).filter(|it| !it.is_empty())
    };
    names.into_iter().filter_map(|(key, pip, uv)| Some((uv, value(key, pip)?))).collect()
}

/// The values by `section.key`. An indented line continues a value.
fn parse(text: &str) -> BTreeMap<String, String> {
    let mut settings = BTreeMap::<_, String>::new();
    let (mut section, mut key) = ("", None);
    for line in text.lines().filter(|it| !it.trim_start().starts_with(['#', ';'])) {
        if let Some(name) = line.trim().strip_prefix('[') {
            (section, key) = (name.trim_end_matches(']'), None);
        } else if let Some(key) = key.clone().filter(|_| line.starts_with([' ', '\t'])) {
            settings.entry(key).or_default().push_str(line);
        } else if let Some((name, value)) = line.split_once(['=', ':']) {
            let name = format!("{section}.{}", name.trim().replace('_', "-"));
            settings.insert(name.clone(), value.trim().into());
            key = Some(name);
        }
    }
    settings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pips_indexes_count_unless_uv_has_its_own() {
        let home = tempfile::tempdir().unwrap();
        let text = "[global]\r\nindex_url = https://a/\r\n; no\r\n[install]\r\nextra-index-url =\r\n  https://b/\r\n  https://c/\r\n";
        std::fs::write(home.path().join("pip.conf"), text).unwrap();
        let variables = [("PIP_CONFIG_FILE".into(), "pip.conf".into())].into();
        let mut submitter = Submitter { directory: home.path().into(), variables };
        assert_eq!(
            indexes(&submitter),
            [
                ("UV_INDEX_URL", "https://a/".into()),
                ("UV_EXTRA_INDEX_URL", "https://b/ https://c/".into())
            ]
        );
        submitter.variables.insert("UV_DEFAULT_INDEX".into(), "https://d/".into());
        assert_eq!(indexes(&submitter), []);
    }
}
